"""Stage: give a workspace exactly the bytes that were hashed."""

import os
from collections.abc import Iterable

from cachesvc.pipeline.context import Call, Cancelled, SourceChanged
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.environment import SOURCE_TIME
from cachesvc.sandbox.view import build_owner
from cachesvc.source.digest import read_file
from cachesvc.source.tree import EXECUTABLE, FOLDER, LINK, Change, Node
from cachesvc.store import disk

# Compiled files are older than the sources, so that a leftover main.o is never up to date.
_COMPILED_TIME = SOURCE_TIME - 86400


def staged_time_ns(node: Node) -> int:
    return (_COMPILED_TIME if node.compiled else SOURCE_TIME) * 1_000_000_000


def staged_mode(node: Node) -> int:
    return 0o755 if node.kind in (EXECUTABLE, FOLDER) else 0o644


def stage(call: Call, plan: Plan, sources: str, changes: Iterable[Change]) -> None:
    """Apply changes to the folder `sources`, copying from the checkout."""
    owner = build_owner(plan.runs_in)
    folders = []
    for path, old, new in changes:
        if call.cancel.is_set():
            raise Cancelled
        place = os.path.join(sources, path) if path else sources
        if old:
            disk.remove(place)
        if new is None:
            continue
        if new.kind == FOLDER:
            os.mkdir(place)
            folders.append((place, new))
        elif new.kind == LINK:
            os.symlink(new.content, place)
            _finish(place, new, owner)
        else:
            _copy(plan.file(path, new.content), place, new, path)
            _finish(place, new, owner)
    for place, node in folders:
        _finish(place, node, owner)


def _copy(source: str, place: str, node: Node, path: str) -> None:
    with open(place, "xb") as file:
        try:
            digest = read_file(source, file.write).digest
        except OSError as error:
            if error.filename != source:
                raise
            raise SourceChanged(path) from error
    if digest != node.content:
        raise SourceChanged(path)


def _finish(place: str, node: Node, owner: tuple[int, int] | None) -> None:
    if owner:
        os.lchown(place, *owner)
    if node.kind != LINK:
        os.chmod(place, staged_mode(node))
    os.utime(place, ns=(staged_time_ns(node),) * 2, follow_symlinks=False)
