"""Look up: find an Entry whose Observations hold, or say why there is none."""

from typing import NamedTuple

from cachesvc.pipeline import observe
from cachesvc.pipeline.context import Context, Plan
from cachesvc.store import entries
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Product


class Miss(NamedTuple):
    reason: str
    changed: tuple[str, ...] = ()


def look_up(context: Context, plan: Plan) -> Product | Miss:
    witness = observe.Witness(context, plan)
    for entry in filter(None, entries.listed(context.store, entries.by_key(plan.key)).values()):
        try:
            if not witness.changed_outside(observe.get(context, entry.outside)):
                return Product(entry, entries.get_details(context.store, entry.details))
        except Damaged:
            entries.remove(context.store, [entry.name])
            return Miss("damaged")
    return Miss("new")
