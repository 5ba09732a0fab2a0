"""The way of a request, from its arguments to its Result."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from cachesvc.config.project import labelled
from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import Cache, CacheOutcome, Result, Tier
from cachesvc.pipeline.admit import memory, review
from cachesvc.pipeline.context import Call, Cancelled, Context, Learned, SourceChanged, Unfetched
from cachesvc.pipeline.deliver import analyze, record
from cachesvc.pipeline.deliver.restore import placement_of, restore
from cachesvc.pipeline.lookup.checker import watcher_agrees
from cachesvc.pipeline.lookup.reasons import Miss
from cachesvc.pipeline.lookup.search import hit_on, is_outdated, look_up, look_up_whole
from cachesvc.pipeline.notes import wording
from cachesvc.pipeline.plan import Answer, Plan, Scan, keyed
from cachesvc.pipeline.resolve import gate, planning, tools
from cachesvc.pipeline.resolve.scan import lacks_git
from cachesvc.store import entries, garbage, history
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Entry, Product
from cachesvc.store.store import USE_A_LOCAL_DISK

if TYPE_CHECKING:
    from cachesvc.pipeline.built import Built

T = TypeVar("T")

_ATTEMPTS = 5  # a choice: an editor's save settles at once, and a file that is appended to never
_MOST_CHANGED = 50  # a choice: what fits an agent's reply beside the errors
_POLL_SECONDS = 0.01  # a choice: less than a hit takes


class _SpoiltOutput(SourceChanged):
    """The Blob of an output that the build did not make again had gone bad, and is removed."""


def answer(context: Context, call: Call) -> Result:
    if call.request.dry_run:
        return with_steady_sources(context, call, _predict)
    return answer_whole(context, call).result


def answer_whole(context: Context, call: Call) -> Answer:
    return with_steady_sources(context, call, answer_plan)


def push(context: Context, call: Call, commit: str | None, is_trusted: bool) -> Result:
    """`is_trusted` says whether its Steps are to be pushed too."""
    from cachesvc.pipeline.sharing.push import ensure_shared, rights_for

    work = partial(ensure_shared, build=answer_plan, commit=commit)
    context = context._replace(rights=rights_for(context, call, is_trusted))
    return with_steady_sources(context, call, work)


def answer_plan(context: Context, call: Call, plan: Plan) -> Answer:
    """look up -> (miss: stage -> run -> collect -> store) -> analyze -> restore -> record"""
    if any(budget.against for budget in plan.budgets):
        from cachesvc.pipeline.deliver.budgets.bases import with_bases

        plan = with_bases(context, call, plan, answer_whole)
    near: list[Entry] = []
    found = Miss("clean") if call.request.clean else _try_cache(context, call, plan, near)
    if isinstance(found, Miss) and _may_pull(context, plan, found):
        review.foresee(context, call, plan, near)
        plan, pulled = _pull(context, call, plan, found, near)
        found = pulled if isinstance(pulled, Miss) else _hit(context, call, plan, pulled, "remote")
    if isinstance(found, Answer):
        return found
    review.foresee(context, call, plan, near)
    try:
        return _build(context, call, plan, found)
    except _SpoiltOutput:
        return _build(context, call, plan, Miss("clean" if call.request.clean else "damaged"))


def with_steady_sources(
    context: Context, call: Call, work: Callable[[Context, Call, Plan], T]
) -> T:
    """resolve -> scan -> `work`, and all of it again if a source changes before it is copied."""
    for _ in range(_ATTEMPTS):
        try:
            return work(context, call, _plan(context, call))
        except SourceChanged as error:
            changing = str(error)
        except Learned as learned:
            call.observer.progress("again", f"Starting again, {learned}")
            return with_steady_sources(context, call._replace(asked=learned.asked), work)
        except Unfetched as error:
            without = call._replace(unfetched={**call.unfetched, **error.why})
            return with_steady_sources(context, without, work)
    raise CachesvcError(
        "sources_changing",
        f"{changing} keeps changing, so no build can be given the bytes that were hashed.",
        hint="Wait for whatever writes it, or name it in .gitignore or `exclude`.",
    )


def _plan(context: Context, call: Call) -> Plan:
    began_ns = time.time_ns()
    project = context.project(call.request.directory)
    project = project._replace(identity=labelled(project.identity, call.label))
    mounts = gate.mounts_of(context, call.request, project.root)
    tree = context.tree(project, mounts)
    scan = Scan(began_ns, time.time_ns())
    plan = planning.make_plan(context, call, project, tree, mounts)._replace(scan=scan)
    if context.rights.sees_host and (warning := context.store.network_warning):
        plan = plan._replace(notes=(*plan.notes, f"{warning} {USE_A_LOCAL_DISK}"))
    if not plan.is_local and lacks_git(context, project):
        plan = _with_git(context, call, plan)
    return memory.applied(context, call, plan)


def _with_git(context: Context, call: Call, plan: Plan) -> Plan:
    from cachesvc.pipeline.admit.provide import overlaid
    from cachesvc.pipeline.sharing import git_copy

    given = git_copy.of(context, plan.project, plan.scanned, call.observer)
    return keyed(plan._replace(given=given), plan.action, overlaid(plan.scanned, given.overlay))


def _predict(context: Context, call: Call, plan: Plan) -> Result:
    near: list[Entry] = []
    found = Miss("clean") if call.request.clean else look_up_whole(context, plan, near)
    tier: Tier = "local"
    if isinstance(found, Miss) and (theirs := _of_peers(context, call, plan)):
        found = theirs
    if isinstance(found, Miss) and _may_pull(context, plan, found):
        tier, (plan, found) = "remote", _pull(context, call, plan, found, near)
    if isinstance(found, Product) and is_outdated(context, plan, found):
        found = Miss("new")
    if isinstance(found, Miss):
        review.foresee(context, call, plan, near)
        cache, summary = _verdict(plan, found), f"Would build ({wording.cause(*found)})."
    else:
        review.review(context, call, plan, found.details)
        cache, summary = hit_on(plan, found.entry, tier), "Would come from the cache."
    return Result("success", summary, None, 0, call.elapsed_ms(), cache, notes=plan.notes)


def _may_pull(context: Context, plan: Plan, miss: Miss) -> bool:
    return miss.reason != "clean" and context.rights.pulls_entries and _has_remote(context, plan)


def _has_remote(context: Context, plan: Plan) -> bool:
    is_shareable = plan.action.sandbox != "none"
    settings = context.settings
    is_only_for_jobs = settings.temporal and not settings.remote.trusted_keys
    return is_shareable and settings.remote.url is not None and not is_only_for_jobs


def _pull(
    context: Context, call: Call, plan: Plan, miss: Miss, near: list[Entry]
) -> tuple[Plan, Product | Miss]:
    from cachesvc.pipeline.sharing import pause

    if paused := pause.note(context):
        return plan._replace(notes=(*plan.notes, paused)), miss
    from cachesvc.pipeline.sharing.pull import pull

    notes = list(plan.notes)
    found = pull(context, call, plan, miss, notes, near)
    return plan._replace(notes=tuple(notes)), found


def _verdict(plan: Plan, miss: Miss) -> Cache:
    outcome: CacheOutcome = "bypass" if miss.reason == "clean" else "miss"
    return Cache(outcome, miss.reason, miss.changed[:_MOST_CHANGED], plan.key)


def _try_cache(
    context: Context, call: Call, plan: Plan, near: list[Entry] | None = None
) -> Answer | Miss:
    found = look_up(context, plan, near)
    if isinstance(found, Miss):
        found = _of_peers(context, call, plan) or found
    return found if isinstance(found, Miss) else _hit(context, call, plan, found, "local")


def _of_peers(context: Context, call: Call, plan: Plan) -> Product | None:
    if context.rights.peers is None or call.request.clean:
        return None
    from cachesvc.pipeline.sharing import equal

    return equal.take(context, context.rights.peers, plan, is_dry=call.request.dry_run)


def _hit(context: Context, call: Call, plan: Plan, found: Product, tier: Tier) -> Answer | Miss:
    try:
        context.store.blobs.require(found.blobs())
        if is_outdated(context, plan, found):
            return Miss("new")
        if not watcher_agrees(context, plan, found.entry):
            raise SourceChanged("A source")
        hit = Result("success", "", cache=hit_on(plan, found.entry, tier))
        return Answer(_deliver(context, call, plan, found, hit), found, is_cached=True)
    except Damaged:
        entries.remove(context.store, [found.entry.name])
        return Miss("damaged")


def _build(context: Context, call: Call, plan: Plan, miss: Miss) -> Answer:
    # A hit does not pay for loading the sandbox.
    is_here, supply = not tools.is_for_worker(context, call.request), None
    if is_here:
        from cachesvc.sandbox.spares import warm_up

        warm_up()  # it starts while the rest is imported
        if plan.may_fall_back or plan.is_unpacked:
            from cachesvc.sandbox.choice import look_ahead

            look_ahead()
        if _has_remote(context, plan):
            from cachesvc.pipeline.sharing import pull_steps

            supply = pull_steps.begin(context, call, plan)
        from cachesvc.pipeline.miss import build

        build = partial(build, supply=supply)
    else:
        from cachesvc.cluster import require_temporal

        require_temporal()
        from cachesvc.pipeline.sharing.dispatch import build  # type: ignore[assignment]

    store, cache = context.store, _verdict(plan, miss)
    garbage.reclaim(store)
    with (
        contextlib.closing(supply) if supply else contextlib.nullcontext(),
        history.job(store, call.build_id, record.running(call, plan, cache)),
        _turn(context, call, plan),
        contextlib.ExitStack() as stack,
    ):
        if not call.request.clean and (shared := _finished_meanwhile(context, call, plan)):
            return shared
        writers = store.writers()
        stack.callback(writers.release)
        log_path = history.live_log_path(store, call.build_id)
        built = _in_turn(context, call, plan, lambda c: build(context, c, plan, log_path, writers))
        if isinstance(built, Answer):
            return built
        if supply:
            pull_steps.end(context, plan, supply, built.notes)
        if is_here:
            stack.callback(context.helpers.start_spare_supervisor)
        cache = record.ran(plan, cache, built)
        if built.product is None:
            late = _late_failure(context, call, plan, [each.file for each in built.diagnostics])
            built = built._replace(notes=[*late, *built.notes])
            return Answer(record.failure(context, call, plan, built, cache))
        # For the second look at the sources. This Entry fits its Key either way.
        watcher_agrees(context, plan, built.product.entry)
        call.observer.progress("analyze", "Analyzing the outputs")
        result = Result(
            "success", "", cache=cache, notes=tuple(built.notes), limits=built.outcome.enforced
        )
        try:
            result = _deliver(context, call, plan, built.product, result, built)
        except Damaged as error:
            entries.remove(store, [built.product.entry.name])
            for digest in built.product.blobs():
                store.blobs.is_sound(digest)  # which removes it if not
            raise _SpoiltOutput("A file in the store") from error
        return Answer(result, built.product, built.is_cached, built.used)


def _in_turn(
    context: Context, call: Call, plan: Plan, run: Callable[[Call], Built]
) -> Built | Answer:
    if peers := context.rights.peers:
        from cachesvc.pipeline.sharing import equal

        def hit() -> Answer | None:
            found = _try_cache(context, call, plan)
            return found if isinstance(found, Answer) else None

        return equal.build_once(context, peers, call, plan, run, hit)
    with context.rights.turn(call.observer, call.cancel):
        return run(call)


def _finished_meanwhile(context: Context, call: Call, plan: Plan) -> Answer | None:
    """The outcome of an equal request that ended after the first look-up."""
    from cachesvc.pipeline.notes import repeats

    if any(entries.listed(context.store, entries.by_key(plan.key)).values()):
        found = _try_cache(context, call, plan)
        if isinstance(found, Answer):
            return found
    failure = repeats.earlier(context, plan)
    if failure and failure.finished > call.started and failure.build_id != call.build_id:
        for first in history.with_id(context.store, failure.build_id):
            late = _late_failure(context, call, plan, [e.file for e in first.build.result.errors])
            return Answer(record.shared_failure(context, call, plan, first, late))
    return None


def _deliver(
    context: Context,
    call: Call,
    plan: Plan,
    product: Product,
    result: Result,
    built: Built | None = None,
) -> Result:
    """analyze -> restore -> record: the same for a hit and a miss."""
    if product.details.tested and product.details.tested.lacks_outputs:
        from cachesvc.pipeline.deliver import testing

        product = testing.with_outputs(context, call, product, answer_whole)
    details, delivered = product.details, product
    if details.located and context.origin.takes_outputs:
        from cachesvc.pipeline.lookup.locate import located

        outputs = located(context, plan.project.root, details.outputs, details.located)
        delivered = product._replace(details=details._replace(outputs=outputs))
    reviewed = (built and built.review) or review.review(context, call, plan, details)
    if context.rights.guest and not (context.origin.takes_outputs or call.is_aside):
        _require_room(context, product)
    reports = analyze.analyze(context, delivered.details.outputs)
    is_late = built is not None or not plan.scan.is_recent()
    placed = _restore(context, call, plan, delivered, reviewed.spared, is_late=is_late)
    notes = (
        *placed,
        *result.notes,
        *reviewed.notes,
        *product.details.notes,
        *analyze.notes(reports),
        *plan.notes,
    )
    if (plan.smoke or plan.smoke_page) and not call.is_aside:
        from cachesvc.pipeline.deliver import smoke

        outcome = smoke.run(context, call, plan, product.details.outputs, answer_whole)
        result = result._replace(smoke=outcome)
    return record.success(
        context, call, plan, delivered, reports, result._replace(notes=notes), built
    )


def _require_room(context: Context, product: Product) -> None:
    """A caller on another machine fetches the outputs from the store, so they must stay there."""
    if size := garbage.too_large(context.store, product):
        raise wording.over_quota(size, context.store.max_size)


def _restore(
    context: Context,
    call: Call,
    plan: Plan,
    product: Product,
    spared: frozenset[str],
    *,
    is_late: bool,
) -> list[str]:
    """Gives notes. A request that `is_late` first looks at the sources again."""
    restores, check = call.request.restore and context.origin.takes_outputs, None
    if is_late:
        from cachesvc.pipeline.deliver import recheck

        check = recheck.of_success(context, call, plan, product)
        if check and not restores:
            return recheck.notes(context, plan.project.root, check)
    return restore(context, placement_of(plan, product, check, spared)) if restores else []


def _late_failure(context: Context, call: Call, plan: Plan, files: list[str | None]) -> list[str]:
    from cachesvc.pipeline.deliver import recheck

    return recheck.notes_on_failure(context, call, plan, files)


@contextlib.contextmanager
def _turn(context: Context, call: Call, plan: Plan) -> Iterator[None]:
    """Equal requests take turns, across processes, so only the first one builds."""
    lock = context.store.lock(f"key-{plan.key}")
    try:
        if not lock.acquire(wait=False):
            call.observer.progress("wait", "Waiting for an equal build that is running")
            while not lock.acquire(wait=False):
                if call.cancel.wait(_POLL_SECONDS):
                    raise Cancelled
        yield
    finally:
        lock.release(remove=True)
