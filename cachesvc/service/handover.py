"""Build for a caller on another machine, and gather what goes back to it."""

import os

from cachesvc.cluster.messages import Reply
from cachesvc.model.request import Pushing
from cachesvc.pipeline import flow
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.lineage import Lineage
from cachesvc.pipeline.plan import Plan
from cachesvc.store import history, steps


def build(context: Context, call: Call, pushing: Pushing | None, mark: str) -> Reply:
    call = call._replace(lineage=Lineage(context.store, mark) if mark else None)
    context = context._replace(rights=context.rights._replace(pushing=pushing))
    return flow.with_steady_sources(context, call, _build)


def _build(context: Context, call: Call, plan: Plan) -> Reply:
    # Smoke tests and budgets are the caller's business.
    result, product, is_cached, used = flow.answer_plan(
        context, call, plan._replace(smoke=(), budgets=())
    )
    store, reply = context.store, Reply(result, tools=plan.action.tools)
    # An Entry does not say what it rests on, so that is known only of a build that has just run.
    if call.lineage and call.lineage.marks and result.cache.outcome != "hit":
        reply = reply._replace(lineage=sorted(call.lineage.marks))
    for record in history.with_id(store, call.build_id):
        log = record.build.log or store.blobs.put(b"")
        digests = {log}
        if product:
            reply = reply._replace(entry=product.entry, is_cached=is_cached)
            digests |= product.blobs()
        if record.step_reports and store.blobs.is_sound(record.step_reports):
            reply = reply._replace(step_reports=record.step_reports)
            digests.add(record.step_reports)
        if product and context.rights.pushing:
            reply = reply._replace(used=used)
            for _, _, name in used.steps:
                step = steps.get(store, name)
                digests |= {name, step.outside, *step.contents()}
        store.blobs.require(digests)
        sizes = {digest: os.path.getsize(store.blobs.path(digest)) for digest in digests}
        reply = reply._replace(log=log, sizes=sizes)
    return reply
