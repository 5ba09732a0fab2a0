"""Rebuild a Tree from another and a list of changes that an untrusted client sent."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from cachesvc.source.scanner import MAX_DEPTH
from cachesvc.source.tree import EXECUTABLE, FILE, FOLDER, LINK, Folder, Node, encode_listing

_LONGEST_NAME = 255  # NAME_MAX of linux/limits.h
_LONGEST_PATH = 3500  # a choice: PATH_MAX is 4096, and the workspace's own path goes in front
EMPTY = Folder(b"", {})


class _Draft:
    """A folder that is being changed. Those below it stay Folders until a change reaches them."""

    def __init__(self, folder: Folder) -> None:
        self.files = {name: node for name, node in folder.nodes.items() if node.kind != FOLDER}
        self.folders: dict[str, Folder | _Draft] = dict(folder.folders)

    def inner(self, name: str) -> "_Draft":
        found = self.folders.get(name)
        if found is None:
            raise ValueError(f"{name!r} is not a folder")
        self.folders[name] = draft = found if isinstance(found, _Draft) else _Draft(found)
        return draft

    def finished(self) -> Folder:
        folders = {n: f if isinstance(f, Folder) else f.finished() for n, f in self.folders.items()}
        return Folder(encode_listing(sorted(self.files.items())), folders)


def parsed(rows: Iterable[Any]) -> list[tuple[str, Node | None]]:
    """From [path, Node or null]. Raises ValueError or TypeError."""
    return [(_path(path), fields and _node(Node(*fields))) for path, fields in rows]


def applied(base: Folder, changes: Iterable[tuple[str, Node | None]]) -> Folder:
    """A folder must come before what it holds, so no path can lead through a link."""
    top = _Draft(base)
    for path, node in changes:
        *above, name = path.split("/")
        draft = top
        for each in above:
            draft = draft.inner(each)
        draft.files.pop(name, None)
        draft.folders.pop(name, None)
        if node and node.kind == FOLDER:
            draft.folders[name] = EMPTY
        elif node:
            draft.files[name] = node
    return top.finished()


def files_in(tree: Folder) -> Iterator[Node]:
    yield from (node for node in tree.nodes.values() if node.is_file)
    for inner in tree.folders.values():
        yield from files_in(inner)


def _path(path: str) -> str:
    data = os.fsencode(path)
    names = data.split(b"/")
    is_plain = all(n not in (b"", b".", b"..") and len(n) <= _LONGEST_NAME for n in names)
    if not is_plain or b"\0" in data or len(names) > MAX_DEPTH or len(data) > _LONGEST_PATH:
        raise ValueError(f"{path[:200]!r} is not a plain relative path")
    return os.fsdecode(data)


def _node(node: Node) -> Node:
    if node.kind == FOLDER:
        return Node(FOLDER, "")
    if node.kind == LINK and re.fullmatch(rb"[^\0]{1,4095}", os.fsencode(node.content)):
        return Node(LINK, node.content)
    is_file = node.kind in (FILE, EXECUTABLE) and re.fullmatch("[0-9a-f]{64}", node.content)
    if is_file and type(node.size) is int and node.size >= 0:
        return node._replace(compiled=bool(node.compiled))
    raise ValueError(f"{str(node)[:200]} is not a file, link or folder")
