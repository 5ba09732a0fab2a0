"""Which of a Linux server's outputs a checkout on another system can hold."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from cachesvc.pipeline.lookup.placement import is_safe_path
from cachesvc.source.tree import FILE, Folder, Node, join, parents

# Separators, drives and streams; endings that Windows drops; short names such as GIT~1; devices.
_NOT_ON_WINDOWS = re.compile(
    r'[\0-\x1f\\:*?"<>|]|[. ]\Z|\A[^.]{0,6}~\d{1,6}(\.[^.]{0,3})?\Z'
    r"|\A(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\.|\Z)",
    re.IGNORECASE,
)


def placeable(outputs: Mapping[str, Node], sources: Folder, platform: str) -> dict[str, Node]:
    """Less those whose names would mean another file there, or none."""
    if platform == "linux":
        return dict(outputs)
    spelled = {_folded(path): path for path in _paths(sources, "")}
    kept = {}
    for path, node in outputs.items():
        if platform == "win32":
            # A link needs a privilege there, and a file has no execute bit.
            if not node.is_file or any(map(_NOT_ON_WINDOWS.search, path.split("/"))):
                continue
            node = node._replace(kind=FILE)
        if is_safe_path(_folded(path)) and all(
            spelled.setdefault(_folded(each), each) == each for each in (*parents(path), path)
        ):
            kept[path] = node
    return kept


def _folded(path: str) -> str:
    """Equal for names that NTFS, APFS or HFS+ may take for the same."""
    letters = unicodedata.normalize("NFD", path.upper().casefold())
    return "".join(each for each in letters if unicodedata.category(each) != "Cf")


def _paths(folder: Folder, path: str) -> Iterator[str]:
    yield from (join(path, name) for name in folder.nodes)
    for name, inner in folder.folders.items():
        yield from _paths(inner, join(path, name))
