"""The tool evict_cache, which acts only on a plan that it has shown."""

import asyncio
import os
import time
from typing import Literal, NamedTuple

from cachesvc.mcp.builds import Builds
from cachesvc.model.errors import CachesvcError
from cachesvc.model.units import format_duration, format_size

_PLAN_SECONDS = 600  # a choice: time for an agent to ask its user
_MOST_PLANS = 20  # a choice that bounds memory; an agent acts on its latest plan


class Eviction(NamedTuple):
    status: Literal["planned", "evicted"]
    summary: str
    plan_id: str
    entries: int


async def evict(builds: Builds, build_id: str | None, plan_id: str | None) -> Eviction:
    if plan_id is None:
        plan = await asyncio.to_thread(builds.service.plan_eviction, build_id)
        plan_id, count = os.urandom(8).hex(), len(plan.names)
        builds.plans[plan_id] = time.monotonic(), plan
        for old in list(builds.plans)[:-_MOST_PLANS]:
            del builds.plans[old]
        summary = (
            f"Entries that would go: {count}, which took {format_duration(plan.rebuild_ms)} to "
            "build. Nothing has changed yet. To go ahead, call again with the plan_id."
        )
        return Eviction("planned", summary, plan_id, count)
    planned = builds.plans.pop(plan_id, None)
    if planned is None or time.monotonic() - planned[0] > _PLAN_SECONDS:
        message = "There is no such plan. Each works once, within 10 minutes."
        hint = "Call without plan_id for a new one."
        raise CachesvcError("unknown_plan", message, field="plan_id", hint=hint)
    freed = await asyncio.to_thread(builds.service.evict_planned, planned[1])
    return Eviction("evicted", f"Freed {format_size(freed)}.", plan_id, len(planned[1].names))
