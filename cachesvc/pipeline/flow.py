"""The way of a request, from its arguments to its Result."""

import contextlib
from collections.abc import Iterator

from cachesvc.errors import CachesvcError
from cachesvc.pipeline import analyze, record, resolve
from cachesvc.pipeline.context import Call, Cancelled, Context, Plan, SourceChanged
from cachesvc.pipeline.lookup import Miss, look_up
from cachesvc.pipeline.restore import restore
from cachesvc.pipeline.scan import scan
from cachesvc.result import Cache, Result
from cachesvc.store import entries, garbage, history
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Product

_ATTEMPTS = 5
_MOST_CHANGED = 50


def answer(context: Context, call: Call) -> Result:
    """resolve -> scan -> look up -> (miss: stage -> run -> collect -> store) -> deliver"""
    for _ in range(_ATTEMPTS):
        plan = plan_for(context, call)
        found = Miss("clean") if call.request.clean else _try_cache(context, call, plan)
        if isinstance(found, Result):
            return found
        try:
            return _build(context, call, plan, found)
        except SourceChanged as error:
            restless = str(error)
    raise CachesvcError(
        "sources_changing",
        f"{restless} keeps changing, so no build can be given the bytes that were hashed.",
        hint="Wait for whatever writes it, or name it in .gitignore or `exclude`.",
    )


def plan_for(context: Context, call: Call) -> Plan:
    project = resolve.find_project(context, call.request.directory)
    if call.origin:
        project = project._replace(identity=call.origin.identity)
    mounts = resolve.mounts_of(context, call.request, project.root)
    tree = scan(context, project, mounts, remember=not call.origin)
    return resolve.make_plan(context, call.request, project, tree, mounts)


def _try_cache(context: Context, call: Call, plan: Plan) -> Result | Miss:
    found = look_up(context, plan)
    if isinstance(found, Miss):
        return found
    try:
        hit = Result("success", "", cache=Cache("hit", key=plan.key, tier="local"))
        return _deliver(context, call, plan, found, hit)
    except Damaged:
        entries.remove(context.store, [found.entry.name])
        return Miss("damaged")


def _build(context: Context, call: Call, plan: Plan, miss: Miss) -> Result:
    from cachesvc.pipeline.miss import build  # a hit does not pay for loading the sandbox

    store = context.store
    outcome = "bypass" if call.request.clean else "miss"
    cache = Cache(outcome, miss.reason, miss.changed[:_MOST_CHANGED], plan.key)
    garbage.reclaim(store)
    with (
        history.job(store, call.build_id, record.running(call, plan, cache)),
        _turn(context, call, plan),
        contextlib.ExitStack() as stack,
    ):
        # An equal request may have built it since the first look.
        if not call.request.clean and isinstance(found := _try_cache(context, call, plan), Result):
            return found
        writers = store.writers()
        stack.callback(writers.release)
        built = build(context, call, plan, history.live_log_path(store, call.build_id), writers)
        cache = cache._replace(workspace=built.workspace)
        if built.product is None:
            return record.failure(context, call, plan, built, cache)
        call.observer.progress("analyze", "Analyzing the outputs")
        result = Result(
            "success", "", cache=cache, notes=tuple(built.notes), limits=built.outcome.enforced
        )
        return _deliver(context, call, plan, built.product, result)


def _deliver(context: Context, call: Call, plan: Plan, product: Product, result: Result) -> Result:
    """analyze -> restore -> record: the same for a hit and a miss."""
    reports = analyze.analyze(context, product.details.outputs)
    placed = restore(context, plan, product) if call.request.restore else []
    notes = (*placed, *result.notes, *product.details.notes, *analyze.notes(reports), *plan.notes)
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
