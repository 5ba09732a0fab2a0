"""The way of a request, from its arguments to its Result."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import Cache, CacheOutcome, Result, Tier
from cachesvc.pipeline.context import Call, Cancelled, Context, Plan, SourceChanged, Unfetched
from cachesvc.pipeline.deliver import analyze, budgets, record
from cachesvc.pipeline.deliver.restore import placement_of, restore
from cachesvc.pipeline.lookup.search import Miss, look_up
from cachesvc.pipeline.notes import hidden_files, leftovers, repeats, wording
from cachesvc.pipeline.resolve import planning
from cachesvc.pipeline.resolve.scan import confirm, scan
from cachesvc.store import entries, garbage, history
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Entry, Product

T = TypeVar("T")

_ATTEMPTS = 5
_MOST_CHANGED = 50


def answer(context: Context, call: Call) -> Result:
    return with_steady_sources(context, call, _predict if call.request.dry_run else answer_plan)


def answer_plan(context: Context, call: Call, plan: Plan) -> Result:
    """look up -> (miss: stage -> run -> collect -> store) -> analyze -> restore -> record"""
    plan = budgets.with_bases(context, call, plan, answer)
    found = Miss("clean") if call.request.clean else _try_cache(context, call, plan)
    if isinstance(found, Miss) and _may_pull(context, plan, found):
        plan, pulled = _pull(context, call, plan, found)
        found = pulled if isinstance(pulled, Miss) else _hit(context, call, plan, pulled, "remote")
    return found if isinstance(found, Result) else _build(context, call, plan, found)


def with_steady_sources(
    context: Context, call: Call, work: Callable[[Context, Call, Plan], T]
) -> T:
    """resolve -> scan -> `work`, and all of it again if a source changes before it is copied."""
    for _ in range(_ATTEMPTS):
        try:
            return work(context, call, _plan(context, call))
        except SourceChanged as error:
            restless = str(error)
        except Unfetched as error:
            without = call._replace(unfetched={**call.unfetched, **error.why})
            return with_steady_sources(context, without, work)
    raise CachesvcError(
        "sources_changing",
        f"{restless} keeps changing, so no build can be given the bytes that were hashed.",
        hint="Wait for whatever writes it, or name it in .gitignore or `exclude`.",
    )


def look_up_whole(context: Context, plan: Plan) -> Product | Miss:
    """A look-up that also reads every output, as a restore would."""
    found = look_up(context, plan)
    if isinstance(found, Product) and not all(map(context.store.blobs.is_sound, found.blobs())):
        return Miss("damaged")
    return found


def _plan(context: Context, call: Call) -> Plan:
    project = planning.find_project(context, call.request.directory, call.origin)
    mounts = planning.mounts_of(context, call.request, project.root)
    tree = scan(context, project, mounts, remember=not call.origin)
    return planning.make_plan(context, call, project, tree, mounts)


def _predict(context: Context, call: Call, plan: Plan) -> Result:
    found = Miss("clean") if call.request.clean else look_up_whole(context, plan)
    tier: Tier = "local"
    if isinstance(found, Miss) and _may_pull(context, plan, found):
        tier, (plan, found) = "remote", _pull(context, call, plan, found)
    if isinstance(found, Miss):
        cache, summary = _verdict(plan, found), f"Would build ({wording.cause(*found)})."
    else:
        cache, summary = hit_on(plan, found.entry, tier), "Would come from the cache."
    return Result("success", summary, None, 0, call.elapsed_ms(), cache, notes=plan.notes)


def _may_pull(context: Context, plan: Plan, miss: Miss) -> bool:
    is_shareable = plan.action.sandbox != "none" and miss.reason != "clean"
    settings = context.settings
    is_only_for_jobs = settings.temporal and not settings.remote.trusted_keys
    return is_shareable and settings.remote.url is not None and not is_only_for_jobs


def _pull(context: Context, call: Call, plan: Plan, miss: Miss) -> tuple[Plan, Product | Miss]:
    from cachesvc.pipeline.sharing import pause

    if paused := pause.note(context):
        return plan._replace(notes=(*plan.notes, paused)), miss
    from cachesvc.pipeline.sharing.pull import pull

    notes = list(plan.notes)
    found = pull(context, call, plan, miss, notes)
    return plan._replace(notes=tuple(notes)), found


def hit_on(plan: Plan, entry: Entry, tier: Tier) -> Cache:
    producer, commit = entry.producer[:2] if entry.producer else (None, None)
    return Cache("hit", key=plan.key, tier=tier, producer=producer, commit=commit)


def _verdict(plan: Plan, miss: Miss) -> Cache:
    outcome: CacheOutcome = "bypass" if miss.reason == "clean" else "miss"
    return Cache(outcome, miss.reason, miss.changed[:_MOST_CHANGED], plan.key)


def _try_cache(context: Context, call: Call, plan: Plan) -> Result | Miss:
    found = look_up(context, plan)
    return found if isinstance(found, Miss) else _hit(context, call, plan, found, "local")


def _hit(context: Context, call: Call, plan: Plan, found: Product, tier: Tier) -> Result | Miss:
    try:
        context.store.blobs.require(found.blobs())
        if not confirm(context, plan, found.entry):
            raise SourceChanged("A source")
        hit = Result("success", "", cache=hit_on(plan, found.entry, tier))
        return _deliver(context, call, plan, found, hit)
    except Damaged:
        entries.remove(context.store, [found.entry.name])
        return Miss("damaged")


def _build(context: Context, call: Call, plan: Plan, miss: Miss) -> Result:
    # A hit does not pay for loading the sandbox.
    from cachesvc.sandbox.runner import warm_up

    is_here = not planning.is_for_worker(context, call.request)
    if is_here:
        from cachesvc.pipeline.miss import build
    else:
        from cachesvc.cluster import require_temporal

        require_temporal()
        from cachesvc.pipeline.sharing.dispatch import build  # type: ignore[assignment]

    store, cache = context.store, _verdict(plan, miss)
    garbage.reclaim(store)
    with (
        history.job(store, call.build_id, record.running(call, plan, cache)),
        _turn(context, call, plan),
        contextlib.ExitStack() as stack,
    ):
        if not call.request.clean and (shared := _finished_meanwhile(context, call, plan)):
            return shared
        writers = store.writers()
        stack.callback(writers.release)
        log_path = history.live_log_path(store, call.build_id)
        with context.turn(call):
            built = build(context, call, plan, log_path, writers)
        if context.resident and is_here:
            stack.callback(warm_up)
        worker, toolchain = built.worker
        cache = cache._replace(workspace=built.workspace, worker=worker, toolchain=toolchain)
        if built.product is None:
            return record.failure(context, call, plan, built, cache)
        confirm(context, plan, built.product.entry)  # for the next scan; this Entry fits its Key
        call.observer.progress("analyze", "Analyzing the outputs")
        result = Result(
            "success", "", cache=cache, notes=tuple(built.notes), limits=built.outcome.enforced
        )
        try:
            return _deliver(context, call, plan, built.product, result)
        except Damaged as error:  # an unchanged output's Blob had gone bad, and is now removed
            entries.remove(store, [built.product.entry.name])
            raise SourceChanged("A file in the store") from error


def _finished_meanwhile(context: Context, call: Call, plan: Plan) -> Result | None:
    """The outcome of an equal request that ended after the first look-up."""
    if any(entries.listed(context.store, entries.by_key(plan.key)).values()):
        found = _try_cache(context, call, plan)
        if isinstance(found, Result):
            return found
    failure = repeats.earlier(context, plan)
    if failure and failure.finished > call.started:
        for first in history.with_id(context.store, failure.build_id):
            return record.shared_failure(context, call, plan, first.build)
    return None


def _deliver(context: Context, call: Call, plan: Plan, product: Product, result: Result) -> Result:
    """analyze -> restore -> record: the same for a hit and a miss."""
    reports = analyze.analyze(context, product.details.outputs)
    restores = call.request.restore and not context.upload
    placed = restore(context, placement_of(plan, product)) if restores else []
    notes = (
        *placed,
        *result.notes,
        *hidden_files.in_checkout(context, plan, product.details.sought),
        *leftovers.notes(context, plan, product.details.prebuilt),
        *product.details.notes,
        *analyze.notes(reports),
        *plan.notes,
    )
    if plan.smoke and not call.origin:
        from cachesvc.pipeline.deliver import smoke

        outcome = smoke.run(context, call, plan, product.details.outputs, plan.smoke)
        result = result._replace(smoke=outcome)
    return record.success(context, call, plan, product, reports, result._replace(notes=notes))


@contextlib.contextmanager
def _turn(context: Context, call: Call, plan: Plan) -> Iterator[None]:
    """Equal requests take turns, across processes, so only the first one builds."""
    lock = context.store.lock(f"key-{plan.key}")
    try:
        if not lock.acquire(wait=False):
            call.observer.progress("wait", "Waiting for an equal build that is running")
            while not lock.acquire(wait=False):
                if call.cancel.wait(0.01):
                    raise Cancelled
        yield
    finally:
        lock.release(remove=True)
