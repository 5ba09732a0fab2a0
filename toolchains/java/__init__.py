"""Java: the JDK under Maven and Gradle."""

import os
import posixpath
from collections.abc import Callable, Collection

from toolchains.java import installs
from toolchains.records import Diagnostic, Ecosystem, Need, Origin, Recipe, Sources, Task, Use

_GRADLE_FILES = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
_COMMANDS = frozenset({"mvn", "gradle", "javac", "jar"})
# These would download the tool, so an installed one takes their place.
_WRAPPERS = {"mvnw": "mvn", "gradlew": "gradle"}
_PACKED = (".jar", ".war", ".ear", ".aar")
_LOOSE = ("classes", "test-classes", "resources", "generated-sources", "generated-test-sources")
_RECORDS = ("maven-status", "maven-archiver", "tmp", "kotlin", "generated", "scripts")


def _stands_for(step: tuple[str, ...]) -> str | None:
    return _WRAPPERS.get(posixpath.basename(step[0]))


def _recipes(
    names: Collection[str], _finds: Callable[[str], bool], _read: Callable[[str], bytes]
) -> list[Recipe]:
    found = []
    if "pom.xml" in names:
        found.append(Recipe("Maven", (("mvn", "--batch-mode", "-DskipTests", "package"),)))
    if any(name in names for name in _GRADLE_FILES):
        found.append(Recipe("Gradle", (("gradle", "assemble"),)))
    return found


def _is_fragment(folder: str, recipe: Recipe, sources: Sources) -> bool:
    """A module may need its siblings, which only a build from the top provides."""
    if recipe.system == "Maven":
        above, name = os.path.split(folder)
        parent = sources.read(os.path.join(above, "pom.xml")).replace(b"/</", b"</")
        return os.fsencode(f"{name}</module>") in parent
    return recipe.system == "Gradle" and {*_GRADLE_FILES[:2]}.isdisjoint(sources.names(folder))


def _use(task: Task) -> Use:
    steps = tuple((_stands_for(step) or step[0], *step[1:]) for step in task.steps)
    task = task._replace(steps=steps)
    programs = {posixpath.basename(step[0]) for step in steps}
    if not task.is_direct:
        names = {name for folder in task.folders for name in task.sources.names(folder)}
        programs = {"mvn" if "pom.xml" in names else "gradle"}
    parts = []
    if "mvn" in programs:
        from toolchains.java import maven

        parts.append(maven.use(task))
    if "gradle" in programs:
        from toolchains.java import gradle

        parts.append(gradle.use(task))
    return Use(
        needs=(Need("java"), Need("javac"), *(need for part in parts for need in part.needs)),
        environment={name: text for part in parts for name, text in part.environment.items()},
        fetches=tuple(fetch for part in parts for fetch in part.fetches),
        steps=steps if task.is_direct else (),
        path_first=(*installs.chosen_jdk(), *(each for part in parts for each in part.path_first)),
    )


def _intermediates(made: Collection[str], sources: Callable[[str], bool]) -> set[str]:
    """Loose classes are the product only of a build that packs none."""
    is_packed = any(path.endswith(_PACKED) for path in made)
    inner = (*_RECORDS, *(_LOOSE if is_packed else ()))

    def is_scratch(path: str) -> bool:
        parts = path.split("/")
        for depth, name in enumerate(parts[:-1]):
            if name in (".gradle", ".kotlin"):
                return True
            below = parts[depth + 1 :]
            if name in ("target", "build") and is_project(parts[:depth], name):
                is_report = below[:2] == ["reports", "problems"]
                return "buildSrc" in parts[:depth] or is_report or below[0] in inner
        return False

    def is_project(folders: list[str], work: str) -> bool:
        names = ("pom.xml",) if work == "target" else _GRADLE_FILES
        return any(sources("/".join((*folders, name))) for name in names)

    return set(filter(is_scratch, made))


def _diagnostics(text: str, origin: Origin) -> list[Diagnostic]:
    from toolchains.java.diagnostics import diagnostics

    return diagnostics(text, origin)


def _without_own(text: str) -> str:
    from toolchains.java.diagnostics import without_own

    return without_own(text)


ECOSYSTEM = Ecosystem(
    name="java",
    commands=_COMMANDS,
    flag_variables=frozenset({"JDK_JAVAC_OPTIONS"}),
    packages={"mvn": "maven", **dict.fromkeys(("java", "javac", "jar"), "default-jdk-headless")},
    is_command=_COMMANDS.__contains__,
    stands_for=_stands_for,
    recipes=_recipes,
    is_fragment=_is_fragment,
    manifests=("pom.xml", *_GRADLE_FILES),
    mention=rb"\b(?:mvn|gradle)\b",
    use=_use,
    links_c=False,
    identify=installs.identify,
    expose=installs.expose,
    intermediates=_intermediates,
    diagnostics=_diagnostics,
    without_own=_without_own,
)
