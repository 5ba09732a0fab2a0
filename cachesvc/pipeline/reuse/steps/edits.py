"""Apply a Tree's changes to the Record, and find the Steps that saw them."""

from collections import defaultdict
from collections.abc import Iterable
from stat import S_IFDIR, S_IFLNK, S_IFREG

from cachesvc.pipeline.execute.stage import staged_mode, staged_time_ns
from cachesvc.pipeline.reuse import StartEmpty
from cachesvc.pipeline.reuse.steps.footprint import is_folder, shown
from cachesvc.pipeline.reuse.steps.record import Record
from cachesvc.pipeline.reuse.steps.splice import stale_users
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.steps.states import CONTENT, FRESH, NOTHING, State
from cachesvc.source.tree import FOLDER, LINK, Change, Node


def staged_state(node: Node | None) -> State:
    if node is None:
        return NOTHING
    if node.kind == LINK:
        return S_IFLNK | 0o777, 0, node.content, FRESH
    if node.kind == FOLDER:
        return S_IFDIR | staged_mode(node), 0, "", staged_time_ns(node)
    return S_IFREG | staged_mode(node), node.size, node.content, staged_time_ns(node)


def apply_edits(record: Record, changes: Iterable[Change]) -> dict[int, set[str]]:
    """Gives the Steps that must run again, each with the changed paths that it saw."""
    stale, states, gone = defaultdict(set), {}, []
    for inner, old, new in changes:
        path = f"{WORKSPACE}/{inner}"
        states[path] = staged_state(new)
        if old and old.kind == FOLDER:
            gone.append(path + "/")
        if not (old and new and old.is_file and new.is_file):
            for version in record.chains.get(path.rpartition("/")[0], ()):
                for user, aspect in version.users.items():
                    if aspect == CONTENT and is_folder(version):
                        stale[user].add(path)
    if below := tuple(gone):
        states = {path: NOTHING for path in record.chains if path.startswith(below)} | states
    for path, state in states.items():
        if path in record.chains:
            source, *later = record.chains[path]
            if later:
                raise StartEmpty(f"the build itself changes {shown(path)}")
            for user in stale_users(source, state):
                stale[user].add(path)
            record.chains[path] = [source._replace(state=state)]
    return stale
