"""Where an output may go. Checked when it is collected, and again when it is looked up."""

import os
import re
from collections.abc import Mapping
from itertools import dropwhile

from cachesvc.config.project import CONFIG_NAME
from cachesvc.source.selection import RESTORE_PREFIX
from cachesvc.source.tree import LINK, Node

_FORBIDDEN = frozenset({"", ".", "..", ".git", CONFIG_NAME})
# The folder of a build as a path in a text. The group is a flag or a scheme that comes before it.
FOLDER_IN_TEXT = rb"((?<![\w./-])(?:-[A-Za-z]+|/{2})?)/workspace(?![\w-]|\.\w)"
_MOST_LINKS = 40  # as Linux follows in one path


def is_safe_path(path: str) -> bool:
    return "\0" not in path and not any(
        name in _FORBIDDEN or name.startswith(RESTORE_PREFIX) for name in path.lower().split("/")
    )


def is_safe_link(path: str, target: str) -> bool:
    """`..` may only lead the target: after another name, which may be a link, it could escape."""
    if not target or target.startswith("/") or "\0" in target:
        return False
    names = [name for name in target.split("/") if name not in ("", ".")]
    rest = list(dropwhile("..".__eq__, names))
    return ".." not in rest and len(names) - len(rest) <= path.count("/")


def is_plain(path: str) -> bool:
    """Whether a path can stand in a script or in JSON with no quoting."""
    return bool(re.fullmatch(r"[\w@%+=,./-]+", path))


def is_database(path: str) -> bool:
    return os.path.basename(path) == "compile_commands.json"


def behind_links(outputs: Mapping[str, Node], path: str) -> str:
    """Where a path leads, through the links among the outputs."""
    for _ in range(_MOST_LINKS):
        if path in outputs and outputs[path].kind == LINK:
            path = os.path.normpath(os.path.join(os.path.dirname(path), outputs[path].content))
    return path
