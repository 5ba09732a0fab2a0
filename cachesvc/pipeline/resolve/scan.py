"""Scan: the checkout as a Tree."""

import os
from collections.abc import Callable
from functools import cache, partial

from analyzers.magic import HEAD, is_compiled
from cachesvc.config.project import Project
from cachesvc.pipeline.context import Context
from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.view import shows
from cachesvc.source import git
from cachesvc.source.digest import READ_FLAGS
from cachesvc.source.patterns import parse
from cachesvc.source.scanner import PartScanner, Scanner
from cachesvc.source.selection import Selection, names_git
from cachesvc.source.tree import Folder
from cachesvc.store import ledger

_LOCKFILES = frozenset(
    {"Cargo.lock", "go.sum", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "uv.lock"}
)


def scan(context: Context, project: Project, mounts: tuple[str, ...], *, remember: bool) -> Folder:
    """With `remember`, what it learns of the folders makes the next scan quicker."""
    with ledger.lock(context.store, project.root).held(shared=True):
        placed = ledger.load(context.store, project.root)
        return scan_locked(context, project, mounts, placed, remember=remember)


def scan_locked(
    context: Context,
    project: Project,
    mounts: tuple[str, ...],
    placed: ledger.Ledger,
    *,
    remember: bool,
) -> Folder:
    """`scan`, for a caller that holds the ledger's lock."""
    stamps, root = context.stamps, project.root
    watcher = context.helpers.watchers.get(root) if remember else None
    selection = _selection(context, project, mounts, placed)
    recall = partial(stamps.recall, "folder")
    if watcher:
        tree, learned = watcher.scan(selection, recall)
    else:
        scanner = Scanner(selection, recall)
        tree, learned = scanner.scan()[0], scanner.learned
    if remember:
        for folder, record in learned.items():
            stamps.learn("folder", folder, b"", record)
        if not watcher:
            context.helpers.watch(root, tree)
    return tree


def scan_part(
    context: Context,
    project: Project,
    mounts: tuple[str, ...],
    placed: ledger.Ledger,
    earlier: Folder,
    wanted: Callable[[str], bool],
) -> Folder:
    """The `earlier` Tree, with the `wanted` folders as they are now. The lock is held, as above."""
    selection = _selection(context, project, mounts, placed)
    recall = partial(context.stamps.recall, "folder")
    return PartScanner(selection, recall, earlier, wanted).scan()[0]


def is_watched(context: Context, project: Project) -> bool:
    """Whether a scan looks only where something has happened."""
    watcher = context.helpers.watchers.get(project.root)
    return watcher is not None and watcher.is_watching


def lacks_git(context: Context, project: Project) -> bool:
    """Whether `include` names `.git`, and that may not be a source or is only a pointer."""
    if not (context.origin.has_git and names_git(parse(project.include))):
        return False
    is_allowed = context.rights.sees_all_of_git and context.origin.takes_outputs
    return not is_allowed or os.path.isfile(f"{project.root}/.git")


def _selection(
    context: Context, project: Project, mounts: tuple[str, ...], placed: ledger.Ledger
) -> Selection:
    restored: dict[str, dict[str, list[str]]] = {}
    for path, claim in placed.files.items():
        folder, _, name = path.rpartition("/")
        if name not in _LOCKFILES:
            restored.setdefault(folder, {})[name] = claim.marks

    def is_still_output(path: str) -> bool:
        absolute = f"{project.root}/{path}"
        if looks_compiled(absolute):
            return True
        node = context.stamps.node(absolute)
        return node is None or placed.placed(path, node)

    def ignores(repository: str) -> git.Ignores:
        # The export of a git ref holds only tracked files, so there is nothing to ask git.
        return context.stamps.ignores(repository) if context.origin.takes_outputs else git.Ignores()

    shown = tuple(Mount(path, path) for path in mounts)
    return Selection(
        root=project.root,
        include=project.include,
        exclude=(*project.exclude, ".git") if lacks_git(context, project) else project.exclude,
        tracked=cache(context.stamps.tracked),
        ignores=cache(ignores),
        restored=restored,
        is_still_output=is_still_output,
        made_folders=frozenset(placed.folders),
        reaches=lambda path: not context.rights.sees_host or shows(path, shown, context.hidden),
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
