"""Verify: build again from empty, and compare with the Entry."""

import contextlib

from analyzers.client import AnalysisFailed
from cachesvc.model.answers import Difference, Verification
from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import Cache, Result
from cachesvc.pipeline import flow
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.deliver import record
from cachesvc.pipeline.lookup.reasons import Miss
from cachesvc.pipeline.lookup.search import look_up_whole
from cachesvc.pipeline.miss import build
from cachesvc.pipeline.notes import landlock, wording
from cachesvc.pipeline.plan import Plan
from cachesvc.source.tree import Node
from cachesvc.store import garbage, history


def verify(context: Context, call: Call) -> Verification:
    """The Entry stays as it is, so that it can be examined and then evicted."""
    return flow.with_steady_sources(context, call, _verify)


def _verify(context: Context, call: Call, plan: Plan) -> Verification:
    store, cached = context.store, look_up_whole(context, plan)
    if isinstance(cached, Miss):
        raise CachesvcError(
            "no_entry",
            f"There is no Entry to verify: {wording.cause(cached.reason, cached.changed)}.",
            hint="Run `cachesvc build` with the same arguments first.",
        )
    cache = Cache("bypass", "clean", key=plan.key, workspace="empty")
    with (
        history.job(store, call.build_id, record.running(call, plan, cache)),
        contextlib.ExitStack() as stack,
    ):
        writers = store.writers()
        stack.callback(writers.release)
        log_path = history.live_log_path(store, call.build_id)
        built = build(context, call, plan, log_path, writers, publish=False)
        cache = record.ran(plan, cache, built)
        if built.product is None:
            return Verification(record.failure(context, call, plan, built, cache, cached.entry), ())
        old, new = cached.details.outputs, built.product.details.outputs
        differences = tuple(
            _difference(context, path, old.get(path), new.get(path))
            for path in sorted({*old, *new})
            if old.get(path) != new.get(path)
        )
        same = "output" if len(old) == 1 else f"{len(old)} outputs"
        result = Result("success", f"Verified: a clean build gives the same {same}.")
        if differences:
            # Whatever spoiled the Entry may still lie in a workspace or a stored Step.
            garbage.forget_work(store, plan.project.identity)
            names = wording.some([each.path for each in differences], 3)
            note = (
                f"`cachesvc evict {call.build_id}` removes the Entry. If the next one differs too, "
                "the build is not reproducible: look for a clock or a random number."
            )
            is_moved = cached.details.steady != built.product.details.steady
            notes = (landlock.OTHER_FOLDER if is_moved else note,)
            result = Result(
                "failed", f"A clean build differs from the Entry: {names}.", notes=notes
            )
        result = result._replace(
            exit_code=int(bool(differences)), cache=cache, limits=built.outcome.enforced
        )
        return Verification(
            record.verified(context, call, plan, result, built, cached.entry), differences
        )


def _difference(context: Context, path: str, old: Node | None, new: Node | None) -> Difference:
    if old is None or new is None:
        return Difference(path, "only_cached" if old else "only_rebuilt", ())
    if old.content == new.content:
        return Difference(path, "mode", ())
    sections: tuple[str, ...] = ()
    if old.compiled and new.compiled:
        with contextlib.suppress(AnalysisFailed):
            a, b = (
                context.analyzer.fingerprints(context.store.blobs.path(n.content))
                for n in (old, new)
            )
            sections = tuple(sorted(name for name in {*a, *b} if a.get(name) != b.get(name)))
    return Difference(path, "content", sections)
