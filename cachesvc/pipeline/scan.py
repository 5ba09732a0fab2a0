"""Scan: the checkout as a Tree."""

import os
from functools import cache

from analyzers.magic import HEAD, is_compiled
from cachesvc.pipeline.context import Context
from cachesvc.project import Project
from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.view import shows
from cachesvc.source.scanner import Scanner
from cachesvc.source.selection import Selection
from cachesvc.source.tree import Folder
from cachesvc.store import ledger

_LOCKFILES = frozenset(
    {"Cargo.lock", "go.sum", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "uv.lock"}
)


def scan(
    context: Context, project: Project, mounts: tuple[str, ...], *, remember: bool = True
) -> Folder:
    stamps = context.stamps
    with ledger.lock(context.store, project.root).held(shared=True):
        placed = ledger.load(context.store, project.root)
        selection = _selection(context, project, mounts, placed)
        scanner = Scanner(selection, lambda folder: stamps.recall("folder", folder))
        tree = scanner.scan()
    if remember:
        for folder, record in scanner.learned.items():
            stamps.learn("folder", folder, b"", record)
    return tree


def _selection(
    context: Context, project: Project, mounts: tuple[str, ...], placed: ledger.Ledger
) -> Selection:
    restored: dict[str, set[str]] = {}
    for path in placed.files:
        folder, _, name = path.rpartition("/")
        if name not in _LOCKFILES:
            restored.setdefault(folder, set()).add(name)

    def is_still_output(path: str) -> bool:
        absolute = f"{project.root}/{path}"
        if looks_compiled(absolute):
            return True
        node = context.stamps.node(absolute)
        return node is None or placed.placed(path, node)

    shown = tuple(Mount(path, path) for path in mounts)
    return Selection(
        root=project.root,
        include=project.include,
        exclude=project.exclude,
        tracked=cache(context.stamps.tracked),
        restored=restored,
        is_still_output=is_still_output,
        made_folders=frozenset(placed.folders),
        reaches=lambda path: shows(path, shown, context.hidden),
    )


def looks_compiled(path: str) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            return is_compiled(os.read(descriptor, HEAD))
        finally:
            os.close(descriptor)
    except OSError:
        return False
