"""Build the git refs that growth is measured from, once for each commit and state of the host."""

import contextlib
import time
from collections.abc import Callable

from analyzers.report import VERSION
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import new_build_id
from cachesvc.pipeline.context import Call, Cancelled, Context
from cachesvc.pipeline.deliver.analyze import analyze
from cachesvc.pipeline.deliver.budgets.measuring import compressing, measured
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.plan import Answer, Base, Plan
from cachesvc.pipeline.resolve.choose import NeedInput
from cachesvc.source import git
from cachesvc.source.digest import encode, name_for
from cachesvc.store.blobs import Damaged
from cachesvc.store.garbage import NOTES

Build = Callable[[Context, Call], Answer]

# The name of the Observations of the host that its build made, and by path the fields of Measures.
_KEY = f"{NOTES}measures/2/{VERSION}/"


def with_bases(context: Context, call: Call, plan: Plan, build: Build) -> Plan:
    """It comes before the build itself, while no lock is held."""
    refs = dict.fromkeys(budget.against for budget in plan.budgets if budget.against)
    if not context.origin.has_git:
        why = "a server has no git data of an uploaded checkout"
    elif call.is_aside and not call.is_gate:  # the ref's own build is one, or there would be no end
        why = "this build was made only to be compared or tried"
    else:
        return plan._replace(bases={ref: _at(context, call, plan, ref, build) for ref in refs})
    return plan._replace(bases=dict.fromkeys(refs, why))


def _at(context: Context, call: Call, plan: Plan, ref: str, build: Build) -> Base:
    from cachesvc.pipeline.resolve import refs

    # The build may itself be of a ref, whose temporary copy has no repository.
    own = context.origin.commit(git.find_top(plan.project.root) or "")
    project = plan.project._replace(root=plan.project.checkout) if own else plan.project
    directory = project.root + call.request.directory.removeprefix(plan.project.root)
    try:
        ref, commit = refs.here_or_at_origin(context, directory, ref)
    except CachesvcError as error:
        if not call.is_gate:
            raise
        return str(error).removesuffix(".")  # CI's shallow clones still warm the cache
    if own and not refs.contains(context, directory, own, commit):
        return f"this commit is not on top of {ref}"  # an old tag would answer for what went since
    globs = (budget.glob for budget in compressing(plan.budgets))
    ask = commit, project.identity, plan.target or "", plan.action_digest, *globs
    key = _KEY + name_for(*ask)
    if (known := _recalled(context, plan, key)) is not None:
        return known
    call.observer.progress("aside", f"{ref}, to measure growth from")
    context = context._replace(rights=context.rights._replace(pushing=None))
    try:
        with refs.checked_out(context, project, directory, commit, ref) as (at_ref, place):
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
    context.store.index.remember({key: encode([product.entry.outside, sizes])})
    return sizes


def _recalled(context: Context, plan: Plan, key: str) -> Base | None:
    """With another compiler, library or mounted file, the same commit has other sizes."""
    known: tuple[str, Base] | None = context.store.index.get_json(key)
    with contextlib.suppress(Damaged):
        if known and not Checker(context, plan).changed_since(known[0]):
            return known[1]
    return None
