"""Hold a build's artifacts against its target's budgets, on a hit as on a miss."""

import time
from collections.abc import Callable, Mapping

from analyzers.report import Report
from cachesvc.config.project import CONFIG_NAME, Budget
from cachesvc.model.errors import CachesvcError, Problem
from cachesvc.model.request import new_build_id
from cachesvc.model.result import OVER_BUDGET_EXIT, Result
from cachesvc.model.units import format_delta, format_size
from cachesvc.pipeline.context import Call, Cancelled, Context
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.choose import NeedInput
from cachesvc.source.digest import encode, name_for
from cachesvc.source.patterns import parse, rules
from cachesvc.store.garbage import NOTES

Answer = Callable[[Context, Call], Result]


def with_bases(context: Context, call: Call, plan: Plan, answer: Answer) -> Plan:
    """Build the refs that growth is measured from. It comes first, while no lock is held."""
    refs = {budget.against for budget in plan.budgets if budget.against}
    if refs and not context.origin.has_git:
        note = "Growth was not checked: a server has no git data of an uploaded checkout."
        plan = plan._replace(notes=(*plan.notes, note))
    # A ref is not measured against another, or there would be no end.
    if call.is_aside or not context.origin.has_git:
        return plan._replace(budgets=tuple(b._replace(against=None) for b in plan.budgets))
    return plan._replace(bases={ref: _sizes_at(context, call, plan, ref, answer) for ref in refs})


def judge(plan: Plan, reports: Mapping[str, Report], result: Result) -> Result:
    excesses, notes = [], []
    for budget in plan.budgets:
        paths = sorted(filter(rules(parse(["/" + budget.glob])).covers, reports))
        if not paths:
            message = (
                f"{CONFIG_NAME} has a budget for {budget.glob}, but the build made no such file."
            )
            problem = Problem("bad_budget", message, "budget", f"It made: {some([*reports], 8)}.")
            return result._replace(status="error", summary=message, exit_code=None, error=problem)
        base = plan.bases.get(budget.against) if budget.against else {}
        if base is None:
            notes.append(
                f"The growth of {budget.glob} was not checked: {budget.against} does not build."
            )
        for path in paths:
            excesses += _excesses(budget, path, reports[path].size, (base or {}).get(path))
    if not excesses:
        return result._replace(notes=(*notes, *result.notes))
    return result._replace(
        status="over_budget",
        summary=f"Over budget: {some(excesses, 3)}. {result.summary}",
        exit_code=OVER_BUDGET_EXIT,
        notes=(*notes, *result.notes),
    )


def _excesses(budget: Budget, path: str, size: int, base: int | None) -> list[str]:
    found = []
    if budget.size is not None and size > budget.size:
        over = format_size(size - budget.size)
        found.append(f"{path} is {over} over its {format_size(budget.size)}")
    if budget.growth is not None and base is not None:
        allowed = int(budget.growth * base if budget.is_share else budget.growth)
        if size - base > allowed:
            change = f"{format_delta(size - base)} from {budget.against}"
            found.append(f"{path} is {change}, where {format_size(allowed)} is allowed")
    return found


def _sizes_at(
    context: Context, call: Call, plan: Plan, ref: str, answer: Answer
) -> Mapping[str, int] | None:
    from cachesvc.pipeline.resolve import refs

    directory = call.request.directory
    commit = refs.commit_of(context, directory, ref)
    name = name_for(commit, plan.project.identity, plan.target or "", plan.action_digest)
    key = f"{NOTES}base/{name}"
    sizes: dict[str, int] | None = context.store.index.get_json(key)
    if sizes is not None:
        return sizes
    call.observer.progress("aside", f"{ref}, to measure growth from")
    try:
        with refs.checked_out(context, plan.project, directory, commit, ref) as (at_ref, place):
            request = call.request._replace(directory=place, restore=False, clean=False)
            moment = time.time(), time.monotonic()
            aside = Call(new_build_id(), request, call.observer, call.cancel, *moment, True)
            result = answer(at_ref, aside)
    except (CachesvcError, NeedInput):
        return None
    if result.status == "cancelled":
        raise Cancelled
    if not result.artifacts:
        return None
    sizes = {artifact.path: artifact.size for artifact in result.artifacts}
    context.store.index.remember({key: encode(sizes)})
    return sizes
