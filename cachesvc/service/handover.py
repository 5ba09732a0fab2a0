"""Build for a caller on another machine, and gather what goes back to it."""

import os
from functools import partial
from typing import Any

from cachesvc.model.result import Result, as_json
from cachesvc.pipeline import flow
from cachesvc.pipeline.context import Call, Context, Plan
from cachesvc.pipeline.lookup import observations
from cachesvc.store import entries, history
from cachesvc.store.entries import Entry


def reply_of(result: Result) -> dict[str, Any]:
    return {"result": as_json(result), "log": None, "entry": None, "sizes": {}, "tools": {}}


def build(context: Context, call: Call) -> dict[str, Any]:
    return flow.with_steady_sources(context, call, _build)


def _build(context: Context, call: Call, plan: Plan) -> dict[str, Any]:
    # Smoke tests and budgets are the caller's business.
    result = flow.answer_plan(context, call, plan._replace(smoke=(), budgets=()))
    store, reply = context.store, reply_of(result) | {"tools": plan.action.tools}
    for record in history.with_id(store, call.build_id):
        log = record.build.log or store.blobs.put(b"")
        digests = {log}
        if record.details:
            entry = store.index.read(partial(entries.get, name=record.entry or ""))
            if entry is None or (entry.details, entry.log) != (record.details, log):
                # As when a file changed while it ran: the outputs are delivered and not cached.
                unknown = observations.put(context, {})
                blobs = log, record.details, unknown, unknown
                entry = Entry(plan.key, plan.action_digest, "", "", 0, False, *blobs)
            reply |= {"entry": entry._asdict(), "is_cached": bool(entry.tree)}
            digests |= entries.product_of(store, entry).blobs()
        store.blobs.require(digests)
        sizes = {digest: os.path.getsize(store.blobs.path(digest)) for digest in digests}
        reply |= {"log": log, "sizes": sizes}
    return reply
