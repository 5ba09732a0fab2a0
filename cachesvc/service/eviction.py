"""Evict in two steps: say what would go, then remove exactly that."""

from typing import NamedTuple

from cachesvc.config.project import identity_of
from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context
from cachesvc.sandbox.view import within
from cachesvc.service.builds import entry_name, find
from cachesvc.store import entries, garbage
from cachesvc.store.index import Transaction


class EvictionPlan(NamedTuple):
    names: tuple[str, ...]  # of Entries
    projects: tuple[str, ...]  # whose workspaces and Steps go too
    rebuild_ms: int


def plan(context: Context, build_id: str | None) -> EvictionPlan:
    """With no Build, every Entry of the projects within the caller's root."""
    root = context.rights.root or "/"
    wanted = entry_name(find(context, build_id, root)) if build_id else None
    tops = root, identity_of(root)

    def read(txn: Transaction) -> list[entries.Entry]:
        every = (key.removeprefix(entries.ENTRY) for key in txn.keys(entries.ENTRY))
        found = filter(None, (entries.get(txn, name) for name in ([wanted] if wanted else every)))
        return [each for each in found if wanted or any(_is_of(each.project, t) for t in tops)]

    found = context.store.index.read(read)
    if not found:
        raise CachesvcError("no_entry", "There is no Entry to evict.", field="build_id")
    return EvictionPlan(
        tuple(each.name for each in found),
        tuple({each.project for each in found}),
        sum(each.build_ms for each in found),
    )


def _is_of(project: str, top: str) -> bool:
    """The project of a matrix's cell or a trial has a label in brackets after its folder."""
    return within(project, top) or project.startswith(f"{top} (")


def carry_out(context: Context, eviction: EvictionPlan) -> int:
    """Gives the bytes freed."""
    store = context.store
    before = garbage.size(store)
    if peers := context.rights.peers:  # or the next build would take them back
        from cachesvc.pipeline.sharing import equal

        found = store.index.read(lambda txn: [entries.get(txn, name) for name in eviction.names])
        equal.withdraw(context, peers, [entry.key for entry in found if entry])
    entries.remove(store, eviction.names)
    for project in eviction.projects:
        garbage.forget_work(store, project)
    return max(0, before - garbage.collect(store, store.max_size).size_bytes)
