"""Build the git refs that growth is measured from, once for each commit."""

import time
from collections.abc import Callable

from analyzers.report import VERSION
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import new_build_id
from cachesvc.pipeline.context import Call, Cancelled, Context
from cachesvc.pipeline.deliver.analyze import analyze
from cachesvc.pipeline.deliver.budgets.measuring import compressing, measured
from cachesvc.pipeline.plan import Answer, Base, Plan
from cachesvc.pipeline.resolve.choose import NeedInput
from cachesvc.source.digest import encode, name_for
from cachesvc.store.blobs import Damaged
from cachesvc.store.garbage import NOTES

Build = Callable[[Context, Call], Answer]

_KEY = f"{NOTES}measures/1/{VERSION}/"  # by path, the fields of Measures


def with_bases(context: Context, call: Call, plan: Plan, build: Build) -> Plan:
    """It comes before the build itself, while no lock is held."""
    refs = dict.fromkeys(budget.against for budget in plan.budgets if budget.against)
    if not context.origin.has_git:
        why = "a server has no git data of an uploaded checkout"
    elif call.is_aside:  # a ref is not measured against another, or there would be no end
        why = "only `cachesvc build` and `cachesvc test` build the ref to measure it from"
    else:
        return plan._replace(bases={ref: _at(context, call, plan, ref, build) for ref in refs})
    return plan._replace(bases=dict.fromkeys(refs, why))


def _at(context: Context, call: Call, plan: Plan, ref: str, build: Build) -> Base:
    from cachesvc.pipeline.resolve import refs

    directory = call.request.directory
    commit = refs.commit_of(context, directory, ref)
    globs = (budget.glob for budget in compressing(plan.budgets))
    ask = commit, plan.project.identity, plan.target or "", plan.action_digest, *globs
    key = _KEY + name_for(*ask)
    known: Base | None = context.store.index.get_json(key)
    if known is not None:
        return known
    call.observer.progress("aside", f"{ref}, to measure growth from")
    try:
        with refs.checked_out(context, plan.project, directory, commit, ref) as (at_ref, place):
            request = call.request._replace(directory=place, restore=False, clean=False)
            moment = time.time(), time.monotonic()
            aside = Call(new_build_id(), request, call.observer, call.cancel, *moment, True)
            result, product, *_ = build(at_ref, aside)
        if result.status == "cancelled":
            raise Cancelled
        if product is None or not result.artifacts:
            return f"{ref} does not build"
        outputs = product.details.outputs
        sizes = measured(context, plan.budgets, outputs, analyze(context, outputs))
    except (CachesvcError, NeedInput, Damaged):
        return f"{ref} does not build"
    context.store.index.remember({key: encode(sizes)})
    return sizes
