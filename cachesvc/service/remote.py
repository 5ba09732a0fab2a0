"""Look after the remote: prune it, withdraw a build, and check it."""

import contextlib
import threading
from collections.abc import Iterator

from cachesvc.model.errors import CachesvcError, Check
from cachesvc.model.result import Freed
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.sharing import pause
from cachesvc.pipeline.sharing.push import WRITE_SECONDS
from cachesvc.remote import entries, garbage, keys, steps
from cachesvc.remote.bucket import Bucket, Misconfigured, Unreachable


def gc(context: Context, max_age: float | None, max_size: int | None) -> Freed:
    with _writing(context) as bucket:
        return garbage.collect(bucket, max_age, max_size)


def withdraw(context: Context, name: str) -> bool:
    with _writing(context) as bucket:
        had_steps = steps.withdraw(bucket, name)
        return entries.withdraw(bucket, name) or had_steps


def check(context: Context) -> Check:
    remote = context.settings.remote
    try:
        keys.check_trusted(remote.trusted_keys)
        if remote.signing_key:
            keys.public_key_of(remote.signing_key)
        bucket = Bucket(
            remote.url or "", remote.timeout, threading.Event(), writes=False, token=remote.token
        )
        if entries.answers_anything(bucket):
            raise Misconfigured("it answers even for an object that it cannot have")
    except CachesvcError as error:
        return Check("remote", "fault", str(error), error.problem.hint)
    except Misconfigured as error:
        cure = "Correct its URL or your credentials, or create what the URL names."
        return Check("remote", "fault", f"It cannot be used: {error}.", cure)
    except Unreachable as error:
        cure = "Check its URL and your credentials. `remote_timeout` allows a slow one more time."
        return Check("remote", "warning", f"It cannot be read: {error}.", cure)
    with contextlib.suppress(CachesvcError, OSError):  # the store has a check of its own
        pause.end(context)
    return Check("remote", "ok", f"It answers. Trusted keys: {len(remote.trusted_keys)}.")


@contextlib.contextmanager
def _writing(context: Context) -> Iterator[Bucket]:
    remote = context.settings.remote
    if not remote.url:
        hint = "Set CACHESVC_REMOTE, or `remote` in the user's config."
        raise CachesvcError("no_remote", "No remote is set.", hint=hint, fixable=False)
    try:
        seconds = max(WRITE_SECONDS, remote.timeout)
        yield Bucket(remote.url, seconds, threading.Event(), writes=True, token=remote.token)
    except Unreachable as error:
        hint = "Check its URL, and that your credentials may list and delete."
        message = f"The remote failed: {error}."
        raise CachesvcError("remote_failed", message, hint=hint, fixable=False) from error
