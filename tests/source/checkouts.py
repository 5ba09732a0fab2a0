"""Scan a folder that cachesvc has never restored to."""

from cachesvc.source import git
from cachesvc.source.scanner import Scanner
from cachesvc.source.selection import Selection
from cachesvc.source.tree import FOLDER, changes


def scan(root):
    selection = Selection(
        root=str(root),
        include=(),
        exclude=(),
        tracked=lambda top: git.Tracked(top, git.read_tracked(top)),
        restored={},
        is_still_output=lambda path: False,
        made_folders=frozenset(),
        reaches=lambda path: False,
    )
    return Scanner(selection, lambda folder: None).scan()[0]


def sources(root):
    return {path for path, _, node in changes(None, scan(root), str.encode) if node.kind != FOLDER}
