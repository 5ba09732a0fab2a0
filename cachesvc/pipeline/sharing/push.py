"""Push: see that the remote has a signed Entry for a request, building it if it has none.

That build is clean but for the Steps that the same key has signed.
"""

import contextlib
import os
from collections.abc import Callable

from cachesvc.config.settings import user_name
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Pushing
from cachesvc.model.result import Cache, Result
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.lookup.search import hit_on
from cachesvc.pipeline.plan import Answer, Plan
from cachesvc.pipeline.resolve import refs
from cachesvc.pipeline.rights import Rights
from cachesvc.pipeline.sharing import pull, push_steps
from cachesvc.remote import blobs, keys
from cachesvc.remote import entries as shared_entries
from cachesvc.remote.bucket import Bucket, Unreachable
from cachesvc.sandbox.spec import ENGINES
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Product

WRITE_SECONDS = 60  # for each request; a choice: one part of a Blob over a slow uplink


def signing_key(context: Context) -> str:
    remote = context.settings.remote
    if not (remote.url and remote.signing_key):
        lacking = "SIGNING_KEY" if remote.url else "REMOTE"
        raise CachesvcError(
            "cannot_push",
            f"Pushing needs CACHESVC_{lacking}, or `{lacking.lower()}` in the user's config.",
            hint="Leave --push out to fill only this machine's store.",
            fixable=False,
        )
    keys.public_key_of(remote.signing_key)
    return remote.signing_key


def rights_for(context: Context, call: Call, is_trusted: bool) -> Rights:
    pushing = Pushing(keys.public_key_of(signing_key(context)), not call.request.clean, is_trusted)
    return context.rights._replace(sees_branches=False, pushing=pushing)


def ensure_shared(
    context: Context,
    call: Call,
    plan: Plan,
    build: Callable[[Context, Call, Plan], Answer],
    commit: str | None,
) -> Result:
    """A hit means that the remote has it already. With `clean`, it is replaced all the same."""
    remote, secret, action = context.settings.remote, signing_key(context), plan.action
    if action.sandbox == "none" or (plan.runs_in in ENGINES and action.mounts):
        raise _unshared("It has no sandbox, or shows mounts to an image that an engine runs.")
    bucket = Bucket(
        remote.url or "",
        max(WRITE_SECONDS, remote.timeout),
        call.cancel,
        writes=True,
        token=remote.token,
    )
    result = Result("error", "")
    try:
        if not call.request.clean and (present := _present(context, call, plan, bucket, secret)):
            if not plan.budgets:
                return Result("success", "The remote has it.", None, 0, call.elapsed_ms(), present)
            # It takes the outputs to judge them. Else a job that failed would pass when run again.
            return build(context, call, plan).result._replace(cache=present)
        clean = call._replace(request=call.request._replace(clean=True))
        result, product, is_cached, used = build(context, clean, plan)
        if product and result.has_outputs:
            if not is_cached:
                raise _unshared(
                    "A file changed while it ran, or its worker's tools are not this machine's."
                )
            call.observer.progress("push", "Pushing")
            bucket = Bucket(
                remote.url or "", WRITE_SECONDS, call.cancel, writes=True, token=remote.token
            )
            with pull.counted(context, plan, bucket):
                _push(context, call, plan, product, bucket, commit)
                if context.rights.trusts_build:
                    again = call.request.clean
                    push_steps.push(
                        context.store, bucket, plan, product, used, secret, overwrite=again
                    )
            result = _pushed(context, result, len(used.steps))
        return result
    except (Unreachable, Damaged) as error:
        hint = "Check the remote's URL, and that your credentials may write to it."
        failure = CachesvcError("push_failed", f"Cannot push: {error}.", hint=hint, fixable=False)
        return result._replace(
            status="error", summary=str(failure), exit_code=None, error=failure.problem
        )


def _pushed(context: Context, result: Result, steps: int) -> Result:
    if not context.rights.trusts_build:
        note = "Its Steps were not pushed, since no trusted ref points at exactly these sources."
        result = result._replace(notes=(*result.notes, f"{note} --trust-ref names those refs."))
    with_steps = f", with {steps:,} Step{'s' * (steps > 1)}" if steps else ""
    return result._replace(summary=f"{result.summary} Pushed{with_steps}.")


def _present(context: Context, call: Call, plan: Plan, bucket: Bucket, secret: str) -> Cache | None:
    """Only this key's Entries count, so that a new key signs everything anew."""
    plan = plan._replace(engine_action="")  # an engine's Entry serves only one model of CPU
    signer = keys.public_key_of(secret)
    with pull.counted(context, plan, bucket), contextlib.suppress(Damaged):
        shared = pull.Search(context, plan, bucket, (signer,)).match()
        if shared is None:
            return None
        # It may have been pushed from a stranger's branch, which has been merged since.
        name = shared.entry.name
        if context.rights.trusts_build and not push_steps.are_present(bucket, name, signer):
            return None
        product = pull.read_product(context, bucket, shared)
        if blobs.are_present(bucket, shared.sizes | pull.output_sizes(product)):
            shared_entries.renew(bucket, shared)
            shared_entries.enlist(bucket, name, pull.lists_of(plan))
            return hit_on(plan, shared.entry, "remote")
    return None


def _push(
    context: Context, call: Call, plan: Plan, product: Product, bucket: Bucket, commit: str | None
) -> None:
    store, entry = context.store, product.entry
    if not (entry.traced or (plan.action.image and not plan.action.mounts)):
        raise _unshared("It was not traced.")
    if ignored := sorted(plan.given.ignored):
        raise _unshared(f"It reads {ignored[0]}, which git ignores and no `include` names.")
    own = (*entry.blobs, store.blobs.put(plan.action.encoded()))
    sizes = {digest: os.path.getsize(store.blobs.path(digest)) for digest in own}
    everything = pull.output_sizes(product) | sizes
    blobs.upload(bucket, store.blobs.path, everything, overwrite=call.request.clean)
    commit = commit or refs.head_of(context, plan.project.root)
    by = user_name(context.settings)
    shared_entries.put(bucket, entry, sizes, by, commit, signing_key(context))
    shared_entries.enlist(bucket, entry.name, pull.lists_of(plan))


def _unshared(why: str) -> CachesvcError:
    hint = "Only a build that is known to rest on nothing else can be trusted on another machine."
    return CachesvcError("not_shareable", f"This build cannot be shared. {why}", hint=hint)
