"""Remember failures, to tell a caller who retries one that nothing has changed."""

import time
from typing import NamedTuple

from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.plan import Plan
from cachesvc.source.digest import encode
from cachesvc.store.blobs import Damaged
from cachesvc.store.garbage import FAILURES


class Failure(NamedTuple):
    build_id: str
    finished: float
    outside: str  # a Blob of Observations


def remember(context: Context, call: Call, plan: Plan, outside: observations.Observations) -> None:
    failure = Failure(call.build_id, time.time(), observations.put(context.store, outside))
    context.store.index.remember({_key(plan): encode(failure)})


def forget(context: Context, plan: Plan) -> None:
    context.store.index.update(lambda txn: txn.delete(_key(plan)))


def earlier(context: Context, plan: Plan) -> Failure | None:
    """The last failure of this Key, if the host is still as that build saw it."""
    fields = context.store.index.get_json(_key(plan))
    if not fields:
        return None
    failure = Failure(*fields)
    try:
        outside = observations.get(context.store, failure.outside)
    except Damaged:
        return None
    return None if Checker(context, plan).changed_outside(outside) else failure


def note(failure: Failure) -> str:
    return (
        f"Nothing has changed since build {failure.build_id} failed. "
        "Change the sources or the command before you try again."
    )


def _key(plan: Plan) -> str:
    return FAILURES + plan.key
