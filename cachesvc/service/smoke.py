"""Smoke-test a Build that has ended."""

from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import Smoke
from cachesvc.pipeline import flow
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.deliver import smoke
from cachesvc.pipeline.plan import Plan
from cachesvc.service.reports.files.subjects import outputs_of
from cachesvc.store.history import Record


def test(context: Context, call: Call, record: Record) -> Smoke:
    """`call` repeats the Build's request, with the command or page if that is not the target's."""
    outputs = outputs_of(context, record)

    def run(context: Context, call: Call, plan: Plan) -> Smoke:
        if not (plan.smoke or plan.smoke_page):
            raise CachesvcError(
                "no_smoke",
                "No command or page was given, and the build's target has no smoke test.",
                field="command",
                hint="Name an output and its arguments, such as `app --version`, or a page.",
            )
        for name, owner, is_there in (
            ("stdin", "command", plan.smoke),
            ("click", "page", plan.smoke_page),
            ("expect_text", "page", plan.smoke_page),
        ):
            if getattr(call.request, name) and not is_there:
                message, hint = f"`{name}` is for a {owner}, and there is none.", f"Give `{owner}`."
                raise CachesvcError("bad_argument", message, field=name, hint=hint)
        return smoke.run(context, call, plan, outputs, flow.answer_whole)

    return flow.with_steady_sources(context, call, run)
