"""Whether a checkout still holds the sources that a build was given.

It is scanned again, under the same rules, and the two Trees are compared. A change counts if the
build looked at it, or if nobody knows what the build looked at. Times play no part, so a source
that was replaced by an older file counts too.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from cachesvc.config.project import CONFIG_NAME, Project
from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup.checker import in_tree
from cachesvc.pipeline.lookup.observations import CONTENT, SHAPE, WHOLE, Question
from cachesvc.pipeline.resolve import scan
from cachesvc.source.tree import FOLDER, Change, Folder, Node, changes, parents
from cachesvc.store.ledger import Ledger

# A choice: a smaller checkout is walked in less time than a build's Observations take to read.
_MOST_WALKED = 5000

LookedAt = Callable[[], Collection[Question] | None]  # gives None if that is not known


class Sources(NamedTuple):
    """What a build was given."""

    project: Project
    tree: Folder
    mounts: tuple[str, ...]
    looked_at: LookedAt
    outputs: Mapping[str, Node]  # what it made of them
    ignored: Mapping[str, Node] = {}  # the git-ignored files that it got besides


def changed(context: Context, sources: Sources, placed: Ledger) -> list[str]:
    """The paths that the build would now find otherwise. The caller holds the ledger's lock."""
    project, old = sources.project, sources.tree
    looks = cache(lambda: _Looks(sources.looked_at()))
    is_cheap = old.file_count <= _MOST_WALKED or scan.is_watched(context, project)
    try:
        context.stamps.save()  # or all that the first scan hashed would be hashed again
        if is_cheap:
            new = scan.scan_locked(context, project, sources.mounts, placed, remember=True)
        else:
            new = scan.scan_part(context, project, sources.mounts, placed, old, looks().enter)
    except CachesvcError:  # it could be scanned before
        return ["a source"]
    ignored = sources.ignored.items()
    edited = [p for p, node in ignored if context.stamps.node(f"{project.root}/{p}") != node]
    if new.digest == old.digest:
        return edited
    folders = {above for path in sources.outputs for above in parents(path)}
    return edited + [
        change.path
        for change in changes(old.digest, new, dict(_listings(old)).__getitem__)
        if looks().notice(change, old, new) and not _is_own(change, sources.outputs, folders)
    ]


class _Looks:
    """The Questions of a build, arranged by path."""

    def __init__(self, questions: Collection[Question] | None) -> None:
        asked = [Question(WHOLE, "")] if questions is None else questions
        # The project file is read for the build, not by it.
        self._asked = {*asked, Question(CONTENT, CONFIG_NAME)}
        inner = {path.rpartition("/")[0] for _, path in self._asked}
        self._above = {"", *inner, *(above for path in inner for above in parents(path))}

    def enter(self, folder: str) -> bool:
        """Whether what this folder holds can matter."""
        return folder in self._above or self._read(folder)

    def notice(self, change: Change, old: Folder, new: Folder) -> bool:
        path, before, after = change
        if path in self._above or self._read(path):
            return True
        if Question(SHAPE, path) in self._asked:
            return in_tree(old, SHAPE, path) != in_tree(new, SHAPE, path)
        is_new_name = not before or not after or before.is_file != after.is_file
        return is_new_name and Question(CONTENT, path.rpartition("/")[0]) in self._asked

    def _read(self, path: str) -> bool:
        return Question(CONTENT, path) in self._asked or any(
            Question(WHOLE, each) in self._asked for each in ("", *parents(path), path)
        )


def _is_own(change: Change, outputs: Mapping[str, Node], folders: set[str]) -> bool:
    """Whether it is only that the build's outputs came or went, by an equal build's doing."""
    path, before, after = change
    if path in folders:
        return before is None and after is not None and after.kind == FOLDER
    return path in outputs and all(
        node is None or node.compiled or node == outputs[path] for node in (before, after)
    )


def _listings(folder: Folder) -> Iterator[tuple[str, bytes]]:
    yield folder.digest, folder.listing
    for inner in folder.folders.values():
        yield from _listings(inner)
