"""Tells a build backend's working files from the packages that it makes."""

import posixpath
from collections.abc import Callable, Collection

from toolchains.python import MANIFESTS

_PACKAGES = (".whl", ".tar.gz")
_WORK_FOLDERS = ("build", "target", ".eggs")


def intermediates(made: Collection[str], is_source: Callable[[str], bool]) -> set[str]:
    """A backend's work folders count only once they have been packed."""
    packed = {path for path in made if path.endswith(_PACKAGES)}
    has_wheel = any(path.endswith(".whl") for path in packed)

    def is_scratch(path: str) -> bool:
        *folders, _ = path.split("/")
        return any(
            name == "__pycache__"
            or (has_wheel and name.endswith(".egg-info"))
            or (has_wheel and name in _WORK_FOLDERS and is_package("/".join(folders[:depth])))
            for depth, name in enumerate(folders)
        )

    def is_package(folder: str) -> bool:
        return any(is_source(posixpath.join(folder, name)) for name in MANIFESTS)

    return {path for path in made if path not in packed and is_scratch(path)}
