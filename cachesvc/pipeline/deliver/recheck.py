"""Look at the sources again before a result is given. A quick hit does not load this module."""

from collections.abc import Iterable, Mapping
from functools import partial

from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.deliver.restore import Recheck
from cachesvc.pipeline.lookup import freshness, observations
from cachesvc.pipeline.lookup.freshness import LookedAt, Sources
from cachesvc.pipeline.lookup.observations import CONTENT, Observations, Question
from cachesvc.pipeline.notes.wording import outdated
from cachesvc.pipeline.plan import Plan
from cachesvc.source.tree import Node
from cachesvc.store import ledger
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Product


def of(context: Context, sources: Sources) -> Recheck:
    return partial(freshness.changed, context, sources)


def of_success(context: Context, call: Call, plan: Plan, product: Product) -> Recheck | None:
    entry, details = product
    looked_at = observed(context, entry.inside if entry.traced else None)
    return _of_plan(context, call, plan, looked_at, details.outputs)


def notes_on_failure(
    context: Context, call: Call, plan: Plan, files: Iterable[str | None]
) -> list[str]:
    recheck = _of_plan(context, call, plan, named(files), {})
    return notes(context, plan.project.root, recheck) if recheck else []


def notes(context: Context, root: str, recheck: Recheck) -> list[str]:
    """For a result that restores nothing."""
    with ledger.lock(context.store, root).held(shared=True):
        changed = recheck(ledger.load(context.store, root))
    return [outdated(changed)] if changed else []


def observed(context: Context, digest: str | None) -> LookedAt:
    """From a Blob of Observations, which is read only if it comes to that."""

    def read() -> Observations | None:
        try:
            return observations.get(context.store, digest) if digest else None
        except (Damaged, ValueError, LookupError, AttributeError, TypeError):  # a server sent it
            return None

    return read


def named(files: Iterable[str | None]) -> LookedAt:
    """A failure has no Entry, but it surely looked at the files that its messages name."""
    questions = {Question(CONTENT, file) for file in files if file}
    return lambda: questions


def _of_plan(
    context: Context, call: Call, plan: Plan, looked_at: LookedAt, outputs: Mapping[str, Node]
) -> Recheck | None:
    """None for an upload or a git ref, which cannot change, and for a matrix's cell or a trial."""
    if not context.origin.takes_outputs or (call.is_aside and not call.request.restore):
        return None
    sources = Sources(plan.project, plan.scanned, plan.action.mounts, looked_at, outputs)
    return of(context, sources._replace(ignored=plan.given.ignored))
