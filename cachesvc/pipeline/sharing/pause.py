"""Leave a remote alone for a while after it has failed, in every process that uses the store."""

import time

from cachesvc.pipeline.context import Context
from cachesvc.source.digest import name_for
from cachesvc.store.garbage import NOTES

_SECONDS = 300  # a choice: a dead remote then delays one build in five minutes, not each


def begin(context: Context, why: str) -> str:
    """Gives the note for this build."""
    context.store.index.update(lambda txn: txn.put_json(_key(context), [time.time(), why]))
    return f"The remote failed, and is skipped for {_SECONDS} s: {why}."


def end(context: Context) -> None:
    if note(context):
        context.store.index.update(lambda txn: txn.delete(_key(context)))


def note(context: Context) -> str | None:
    """None unless the remote is paused."""
    began, why = context.store.index.get_json(_key(context), [0, ""])
    left = began + _SECONDS - time.time()
    return f"The remote is skipped for {left:.0f} s more: {why}." if 0 < left <= _SECONDS else None


def _key(context: Context) -> str:
    return f"{NOTES}paused/{name_for(context.settings.remote.url or '')}"
