"""Scan: the checkout as a Tree."""

import os
import sys
from functools import cache, partial

from analyzers.magic import HEAD, is_compiled
from cachesvc.config.project import Project
from cachesvc.pipeline.context import Context, Plan
from cachesvc.pipeline.lookup import observations
from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.view import shows
from cachesvc.source.digest import READ_FLAGS
from cachesvc.source.scanner import Scanner
from cachesvc.source.selection import Selection
from cachesvc.source.tree import Folder
from cachesvc.store import ledger
from cachesvc.store.entries import Entry

_MOST_WATCHED = 8
_LOCKFILES = frozenset(
    {"Cargo.lock", "go.sum", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "uv.lock"}
)


def scan(
    context: Context, project: Project, mounts: tuple[str, ...], *, remember: bool = True
) -> Folder:
    if context.upload:
        return context.upload.tree
    stamps, root = context.stamps, project.root
    watcher = context.watchers.get(root) if remember else None
    with ledger.lock(context.store, root).held(shared=True):
        selection = _selection(context, project, mounts, ledger.load(context.store, root))
        recall = partial(stamps.recall, "folder")
        if watcher:
            tree, learned = watcher.scan(selection, recall)
        else:
            scanner = Scanner(selection, recall)
            tree, learned = scanner.scan()[0], scanner.learned
    if remember:
        for folder, record in learned.items():
            stamps.learn("folder", folder, b"", record)
        if context.resident and not watcher and sys.platform == "linux":
            _begin_watching(context, root, tree)
    return tree


def confirm(context: Context, plan: Plan, entry: Entry) -> bool:
    """Whether the files that an Entry read are as the Tree says, where only events vouch for it."""
    watcher = context.watchers.get(plan.project.root)
    if watcher is None or not watcher.is_watching:
        return True
    questions = observations.get(context, entry.inside)
    paths = (question[1:] for question in questions if question[0] == observations.CONTENT)
    return watcher.confirm(p for p in paths if (node := plan.tree.find(p)) and node.is_file)


def _begin_watching(context: Context, root: str, tree: Folder) -> None:
    from cachesvc.source import watch

    if tree.file_count >= watch.MIN_FILES:
        context.watchers.setdefault(root, watch.Watcher(root))
        for oldest in list(context.watchers)[:-_MOST_WATCHED]:
            if watcher := context.watchers.pop(oldest, None):
                watcher.close()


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
        ledger_version=placed,
        reaches=lambda path: bool(context.tenancy) or shows(path, shown, context.hidden),
    )


def looks_compiled(path: str) -> bool:
    try:
        descriptor = os.open(path, READ_FLAGS)
        try:
            return is_compiled(os.read(descriptor, HEAD))
        finally:
            os.close(descriptor)
    except OSError:
        return False
