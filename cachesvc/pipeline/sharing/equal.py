"""Let the users of one server share a build, if their whole Key is equal.

They do not trust each other, and a hostile build can lie to the tracer, or spoil a workspace, a
Step or a tool's cache of its user's. So a build is shared only if it ran as `clean` does, reusing
none of those: then all that it ran is in the Key, which whoever takes it was about to run too.
A user who has a workspace of the project keeps the quicker rebuild, which is not shared.

Only the Entry passes, with its log and outputs, and only by its Key. It names no user or folder.
The look-up in a user's own store, and so every reason for a miss, knows nothing of the others.
"""

import contextlib
import time
from collections.abc import Callable, Iterable

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.built import Built
from cachesvc.pipeline.context import Call, Cancelled, Context
from cachesvc.pipeline.lookup import search
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.peers import Flight, Peers
from cachesvc.pipeline.plan import Answer, Given, Plan
from cachesvc.source.digest import encode
from cachesvc.store import entries, garbage
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Entry, Product
from cachesvc.store.kept import workspaces
from cachesvc.store.store import Store


def take(context: Context, peers: Peers, plan: Plan, *, is_dry: bool = False) -> Product | None:
    """The shared Entry that fits, which is now the user's own too, unless this `is_dry`."""
    shared, own = peers.store, context.store
    # A fault of the shared store costs only a build.
    with contextlib.suppress(CachesvcError, OSError):
        shared.prepare()
        for entry in _entries(shared, plan) if _is_shareable(plan) else ():
            with own.writers().held(shared=True), shared.writers().held(shared=True):
                try:
                    _lend(shared, own, [entry.outside])
                    if Checker(context, plan).changed_since(entry.outside):
                        continue
                    product = search.placeable(entries.product_of(shared, entry))
                    if is_dry:
                        return product
                    _lend(shared, own, product.blobs())
                except Damaged:
                    entries.remove(shared, [entry.name])
                    continue
                _publish(shared, plan, entry)  # as a use
                mine = entry._replace(project=plan.project.identity)
                _publish(own, plan, mine)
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
    turn, is_clean = context.rights.turn, call.request.clean
    is_warm = not is_clean and workspaces.of_project(context.store, plan.project.identity)
    if is_warm or not _is_shareable(plan):
        with turn(call.observer, call.cancel):
            return run(call)
    # The other build may have a longer limit than this one, or hang.
    deadline, is_alone = time.monotonic() + plan.limits.seconds, is_clean

    known: set[Entry] = set()

    def has_news() -> bool:
        return not is_clean and not known.issuperset(_entries(peers.store, plan))

    def is_moot() -> bool:
        return (not is_alone and plan.key in peers.flights) or has_news()

    while True:
        if not is_alone and (other := peers.flights.get(plan.key)):
            is_alone = not _wait(call, other, deadline) or other.is_final
        known = set(_entries(peers.store, plan))
        if known and not is_clean and (answer := hit()):
            return answer
        # Only a build that has its place leads, or one user's full queue would hold up the others.
        has_begun = False
        try:
            with turn(call.observer, call.cancel, is_moot), peers.leading(plan.key) as flight:
                if has_news() or not (flight or is_alone):
                    continue
                has_begun = True
                built = run(call._replace(request=call.request._replace(clean=True)))
                _offer(context, peers.store, plan, built)
                if flight and not call.cancel.is_set():
                    has_ended = built.outcome.ending in ("exited", "out_of_memory")
                    flight.is_final = has_ended and not _entries(peers.store, plan)
                return built
        except Cancelled:
            if has_begun or call.cancel.is_set():
                raise


def _is_shareable(plan: Plan) -> bool:
    """Not with a folder, ignored files or git's answers. An overlay is keyed in the Tree."""
    return not plan.action.place and plan.given._replace(overlay={}, copies={}) == Given()


def _wait(call: Call, flight: Flight, deadline: float) -> bool:
    call.observer.progress("wait", "Waiting for an equal build that is running")
    while not flight.ended.is_set() and time.monotonic() < deadline:
        call.pause()
    return flight.ended.is_set()


def _offer(context: Context, shared: Store, plan: Plan, built: Built) -> None:
    """It replaces the Key's Entries. Tests that have failed leave none."""
    product = built.product
    if product is None:
        return
    with contextlib.suppress(CachesvcError, OSError, Damaged):
        shared.prepare()
        entries.remove(shared, [entry.name for entry in _entries(shared, plan)])
        if built.is_cached:
            with shared.writers().held(shared=True):
                _lend(context.store, shared, product.blobs())
                _publish(shared, plan, product.entry._replace(project=""))
            garbage.keep_within_cap(shared)


def _entries(shared: Store, plan: Plan) -> list[Entry]:
    with contextlib.suppress(CachesvcError, OSError):
        listed = entries.listed(shared, entries.by_key(plan.key)).values()
        return [entry for entry in listed if entry and entry.key == plan.key]
    return []


def _lend(source: Store, target: Store, digests: Iterable[str]) -> None:
    for digest in digests:
        source.blobs.stream(digest, None)
        target.blobs.link(source.blobs.path(digest), digest)


def _publish(store: Store, plan: Plan, entry: Entry) -> None:
    entries.publish(store, entry, encode(plan.action._asdict()), plan.tree, plan.plain.key)
