"""Let the users of one server share a build, if their whole Key is equal.

They do not trust each other, and a hostile build can lie to the tracer, or spoil a workspace, a
Step or a tool's cache of its user's. So a user gets another's build only if they have themselves
run or taken each build of its lineage: then all that had a hand in it could as well have had one in
their own. The shared store keeps an Entry for each lineage, listed under the Key.

Only the Entry passes, with its log and outputs, and only by its Key. It names no user or folder.
The look-up in a user's own store, and so every reason for a miss, knows nothing of the others.
"""

import contextlib
import mmap
import os
import time
from collections.abc import Callable, Iterable

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline import lineage
from cachesvc.pipeline.built import Built
from cachesvc.pipeline.context import Call, Cancelled, Context
from cachesvc.pipeline.lineage import Lineage, Marks
from cachesvc.pipeline.lookup import search
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.peers import Flight, Peers
from cachesvc.pipeline.plan import Answer, Given, Plan, keyed
from cachesvc.pipeline.resolve.tools import is_for_worker
from cachesvc.source.digest import encode, name_for
from cachesvc.store import entries, garbage
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Entry, Key, Product
from cachesvc.store.kept import workspaces
from cachesvc.store.store import Store


def take(context: Context, peers: Peers, plan: Plan, *, is_dry: bool = False) -> Product | None:
    """The shared Entry that fits, which is now the user's own too, unless this `is_dry`."""
    shared, own = peers.store, context.store
    # A fault of the shared store costs only a build.
    with contextlib.suppress(CachesvcError, OSError):
        shared.prepare()
        for entry in _trusted(context, shared, plan) if _is_shareable(plan) else ():
            with own.writers().held(shared=True), shared.writers().held(shared=True):
                try:
                    _lend(shared, own, [entry.outside])
                    if Checker(context, plan).changed_since(entry.outside):
                        continue
                    product = search.placeable(entries.product_of(shared, entry))
                    mine = entry._replace(key=plan.key, project=plan.project.identity)
                    if is_dry:
                        return product._replace(entry=mine)
                    _lend(shared, own, product.blobs())
                except Damaged:
                    entries.remove(shared, [entry.name])
                    continue
                _publish(shared, plan, entry)  # as a use
                _publish(own, plan, mine)
                lineage.trust(own, _mark(plan))
                return product._replace(entry=mine)
    return None


def build_once(
    context: Context,
    peers: Peers,
    call: Call,
    plan: Plan,
    run: Callable[[Call], Built],
    hit: Callable[[], Answer | None],
) -> Built | Answer:
    """Waits for an equal build, holding no place in the queue, or else is the one that runs."""
    store, turn, is_clean = context.store, context.rights.turn, call.request.clean
    if not _is_shareable(plan):
        with turn(call.observer, call.cancel):
            return run(call)
    mark = _mark(plan)
    found = Lineage(store, mark)
    own = _flight(context, call, plan, found)
    # The other build may have a longer limit than this one, or hang.
    deadline, is_alone = time.monotonic() + plan.limits.seconds, is_clean

    known: set[Entry] = set()

    def has_news() -> bool:
        return not is_clean and not known.issuperset(_trusted(context, peers.store, plan))

    def will_do(other: Flight) -> bool:
        """One that begins from elsewhere may have more to do than this user's own rebuild."""
        is_as_quick = own.start in (None, other.start)
        return not is_alone and is_as_quick and lineage.is_trusted(store, other.lineage.marks, mark)

    def is_moot() -> bool:
        return any(map(will_do, peers.flights(plan.key))) or has_news()

    while True:
        # Before the look at the Entries, as a build offers its own before its Flight ends.
        other = next(filter(will_do, peers.flights(plan.key)), None)
        known = set(_trusted(context, peers.store, plan))
        if known and not is_clean and (answer := hit()):
            return answer
        if other:
            call.observer.progress("wait", "Waiting for an equal build that is running")
            while other in peers.flights(plan.key) and will_do(other) and not has_news():
                call.pause()
                is_alone = time.monotonic() > deadline
            is_alone = is_alone or other.is_final
            continue
        # Only a build that has its place leads, or one user's full queue would hold up the others.
        has_begun = False
        try:
            with (
                turn(call.observer, call.cancel, is_moot),
                peers.leading(plan.key, own, will_do) as leads,
            ):
                if has_news() or not leads:
                    continue
                has_begun = True
                lineage.trust(store, mark)
                built = run(call._replace(lineage=found))
                if is_for_worker(context, call.request):  # nobody trusts a build's id
                    lineage.note(store, _on_worker(plan), found.marks or Marks([call.build_id]))
                _offer(context, peers.store, plan, built, found.marks, is_clean=is_clean)
                has_ended = built.outcome.ending in ("exited", "out_of_memory")
                own.is_final = has_ended and not call.cancel.is_set()
                return built
        except Cancelled:
            if has_begun or call.cancel.is_set():
                raise


def withdraw(context: Context, peers: Peers, keys: Iterable[Key]) -> None:
    """The user no longer trusts these builds, and so none that may rest on them."""
    peers.store.prepare()
    entries.remove(peers.store, [each.name for key in keys for each in _entries(peers.store, key)])
    lineage.withdraw_trust(context.store)


def _is_shareable(plan: Plan) -> bool:
    """Not with a folder, ignored files or git's answers. An overlay is keyed in the Tree."""
    return not plan.action.place and plan.given._replace(overlay={}, copies={}) == Given()


def _mark(plan: Plan) -> str:
    """The Key, less the dependencies: a fetch can change those, and has a lineage of its own."""
    return keyed(plan, plan.action._replace(dependencies={}), plan.tree).key[:32]


def _flight(context: Context, call: Call, plan: Plan, own: Lineage) -> Flight:
    store = context.store
    if call.request.clean:
        return Flight(own, None)
    if is_for_worker(context, call.request):
        # A worker tells the lineage only at the end, so those who may wait go by the last one.
        last, forecast = lineage.recall(store, _on_worker(plan)), Lineage(store, own.mark)
        forecast.inherit(last or ())
        return Flight(forecast, name_for(*sorted(last)) if last else None)
    pool = workspaces.of_project(store, plan.project.identity)
    pool.sort(key=lambda each: each.action != plan.setting)
    return Flight(own, name_for(pool[0].action, pool[0].tree) if pool else None)


def _on_worker(plan: Plan) -> str:
    return name_for("worker", plan.project.identity, plan.action_digest)


def _offer(
    context: Context,
    shared: Store,
    plan: Plan,
    built: Built,
    marks: Marks | None,
    *,
    is_clean: bool,
) -> None:
    """A clean build replaces the Key's Entries. If its tests have failed, it leaves none."""
    product = built.product
    if product is None:
        return
    with contextlib.suppress(CachesvcError, OSError, Damaged):
        shared.prepare()
        if is_clean:
            entries.remove(shared, [entry.name for entry in _entries(shared, plan.key)])
        if built.is_cached and marks and not _names_user(context.store, product):
            key = Key(name_for(plan.key, *sorted(marks)))
            with shared.writers().held(shared=True):
                _lend(context.store, shared, product.blobs())
                lineage.note(shared, key, marks)
                _publish(shared, plan, product.entry._replace(key=key, project=""))
            garbage.keep_within_cap(shared)


def _names_user(store: Store, product: Product) -> bool:
    """A container's table of mounts shows the path of its user's store."""
    sign = os.fsencode("/".join(store.folder.split("/")[-3:]))  # the start may be another mount's
    for path in filter(os.path.getsize, map(store.blobs.path, product.blobs())):
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if data.find(sign) >= 0:
                return True
    return False


def _trusted(context: Context, shared: Store, plan: Plan) -> list[Entry]:
    with contextlib.suppress(CachesvcError, OSError):
        return [
            entry
            for entry in _entries(shared, plan.key)
            if lineage.is_trusted(context.store, lineage.recall(shared, entry.key), _mark(plan))
        ]
    return []


def _entries(shared: Store, key: Key) -> list[Entry]:
    return [*filter(None, entries.listed(shared, entries.by_plain_key(key)).values())]


def _lend(source: Store, target: Store, digests: Iterable[str]) -> None:
    for digest in digests:
        source.blobs.stream(digest, None)
        target.blobs.link(source.blobs.path(digest), digest)


def _publish(store: Store, plan: Plan, entry: Entry) -> None:
    """A shared Entry's own key stands for the Key and a lineage."""
    listed_by = plan.plain.key if entry.key == plan.key else plan.key
    entries.publish(store, entry, encode(plan.action._asdict()), plan.tree, listed_by)
