"""Give a build on this machine the remote's Steps. A remote never fails a build."""

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.reuse.shared.supply import Supply
from cachesvc.pipeline.sharing import pause
from cachesvc.remote import keys
from cachesvc.store import counters


def begin(context: Context, call: Call, plan: Plan) -> Supply | None:
    """A pushed build takes only what its own key has signed, so a new key signs everything anew."""
    if pushing := context.rights.pushing:
        return Supply(context, call, plan, [pushing.signer]) if pushing.reuses else None
    trusted = context.settings.remote.trusted_keys
    if call.request.clean or pause.note(context):
        return None
    try:
        keys.check_trusted(trusted)
    except CachesvcError:
        return None  # the look-up has a note for that
    return Supply(context, call, plan, trusted)


def end(context: Context, plan: Plan, supply: Supply, notes: list[str]) -> None:
    downloads, moved = supply.downloads, {"pulled_bytes": supply.downloads.bucket.received}
    if downloads.bucket.received:
        context.store.index.update(lambda txn: counters.add(txn, plan.project.identity, moved))
    if downloads.failure:
        notes.append(pause.begin(context, downloads.failure))
    elif downloads.loss:
        notes.append(f"Some shared Steps were passed over: {downloads.loss}.")
