"""Smoke-test a Build that has ended."""

from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import Smoke
from cachesvc.pipeline import flow
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.deliver import smoke
from cachesvc.pipeline.plan import Plan
from cachesvc.service.reports.subjects import outputs_of
from cachesvc.store.history import Record


def test(context: Context, call: Call, record: Record) -> Smoke:
    """`call` repeats the Build's request, with the command to run if that is not the target's."""
    outputs = outputs_of(context, record)

    def run(context: Context, call: Call, plan: Plan) -> Smoke:
        if not plan.smoke:
            raise CachesvcError(
                "no_smoke",
                "No command was given, and the build's target has no `smoke`.",
                field="command",
                hint="Name an output and its arguments, such as `build/app --version`.",
            )
        return smoke.run(context, call, plan, outputs, plan.smoke)

    return flow.with_steady_sources(context, call, run)
