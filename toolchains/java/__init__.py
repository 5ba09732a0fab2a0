"""Java: the JDK under Maven and Gradle."""

import posixpath
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from toolchains.interface import (
    Ask,
    Commands,
    Detection,
    Ecosystem,
    Lockfiles,
    Setup,
    Task,
    ToolMounts,
    Tools,
)
from toolchains.records import Identity, Recipe, Sources, Tool, Use

if TYPE_CHECKING:
    from toolchains.log_parser import LogParser
    from toolchains.testing.records import Testing

_GRADLE_SETTINGS = ("settings.gradle", "settings.gradle.kts")
GRADLE_FILES = (*_GRADLE_SETTINGS, "build.gradle", "build.gradle.kts")
# What follows a filter of Maven's tests, since a module may have no test of that name.
AFTER_FILTER = ("-DfailIfNoTests=false", "-Dsurefire.failIfNoSpecifiedTests=false")
_COMMANDS = frozenset({"mvn", "gradle", "javac", "jar"})
_DEBIAN_PACKAGES = {
    "mvn": "maven",
    **dict.fromkeys(("java", "javac", "jar"), "default-jdk-headless"),
}
# These would download the tool, so an installed one takes their place.
_WRAPPERS = {"mvnw": "mvn", "gradlew": "gradle"}


def stands_for(step: tuple[str, ...]) -> str | None:
    return _WRAPPERS.get(posixpath.basename(step[0]))


def _recipes(
    names: Collection[str], _finds: Callable[[str], bool], _read: Callable[[str], bytes]
) -> list[Recipe]:
    found = []
    if "pom.xml" in names:
        found.append(Recipe("Maven", (("mvn", "--batch-mode", "-DskipTests", "package"),)))
    if any(name in names for name in GRADLE_FILES):
        found.append(Recipe("Gradle", (("gradle", "assemble"),)))
    return found


def _is_fragment(folder: str, recipe: Recipe, sources: Sources) -> bool:
    """A module may need its siblings, which only a build from the top provides."""
    if recipe.system == "Maven":
        from toolchains.java.poms import is_module

        return is_module(sources, folder)
    return recipe.system == "Gradle" and {*_GRADLE_SETTINGS}.isdisjoint(sources.names(folder))


def _identify(tool: Tool, ask: Ask) -> Identity | None:
    from toolchains.java.tools import identify

    return identify(tool, ask)


def _mounts(tool: Tool, real: str) -> ToolMounts:
    from toolchains.java.tools import mounts

    return mounts(tool, real)


def _use(task: Task) -> Use:
    from toolchains.java.use import use

    return use(task)


def _intermediates(made: Collection[str], is_source: Callable[[str], bool]) -> set[str]:
    from toolchains.java.intermediates import intermediates

    return intermediates(made, is_source)


def _log_parser() -> "LogParser":
    from toolchains.java.diagnostics import PARSER

    return PARSER


def _testing() -> "Testing":
    from toolchains.java.tests import TESTING

    return TESTING


ECOSYSTEM = Ecosystem(
    name="java",
    commands=Commands(_COMMANDS, _COMMANDS.__contains__, stands_for),
    detection=Detection(
        _recipes,
        manifests=("pom.xml", *GRADLE_FILES),
        script_pattern=rb"\b(?:mvn|gradle)\b",
        is_fragment=_is_fragment,
    ),
    tools=Tools(_DEBIAN_PACKAGES, _identify, _mounts, links_c=False),
    setup=Setup(frozenset({"JDK_JAVAC_OPTIONS"}), _use),
    log_parser=_log_parser,
    testing=_testing,
    intermediates=_intermediates,
    lockfiles=Lockfiles(("gradle.lockfile",)),
)
