"""Tells Maven's and Gradle's working files from their outputs."""

from collections.abc import Callable, Collection

from toolchains.java import GRADLE_FILES

_ARCHIVES = (".jar", ".war", ".ear", ".aar")
_UNPACKED_FOLDERS = (
    "classes",
    "test-classes",
    "resources",
    "generated-sources",
    "generated-test-sources",
)
_WORK_FOLDERS = ("maven-status", "maven-archiver", "tmp", "kotlin", "generated", "scripts")


def intermediates(made: Collection[str], is_source: Callable[[str], bool]) -> set[str]:
    """Loose classes are the product only of a build that packs none."""
    is_packed = any(path.endswith(_ARCHIVES) for path in made)
    inner = (*_WORK_FOLDERS, *(_UNPACKED_FOLDERS if is_packed else ()))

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
        names = ("pom.xml",) if work == "target" else GRADLE_FILES
        return any(is_source("/".join((*folders, name))) for name in names)

    return set(filter(is_scratch, made))
