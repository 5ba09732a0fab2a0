"""Build git refs into the cache, without touching the checkout or its repository."""

from collections.abc import Callable, Iterator, Sequence

from cachesvc.model.answers import Prewarmed
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Request
from cachesvc.model.result import Result, refusal
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.resolve import refs as git_refs
from cachesvc.service.batch import Batch


def prewarm(
    context: Context,
    request: Request,
    refs: Sequence[str],
    targets: Sequence[str],
    batch: Batch,
    build: Callable[[Context, Request, str | None], Result],
) -> Iterator[Prewarmed]:
    """With no ref, the checkout as it is. With no target, the default one, else all.

    `build` is also told the commit.
    """
    project = context.project(request.directory)
    named: list[str] = []
    for pattern in refs:
        try:
            named += git_refs.matching(context, request.directory, pattern)
        except CachesvcError as error:
            yield Prewarmed(pattern, None, None, refusal(error.problem))

    def of_ref(ref: str | None) -> list[Prewarmed]:
        batch.progress("ref", ref or "the checkout")
        done: list[Prewarmed] = []
        try:
            commit = ref and git_refs.commit_of(context, request.directory, ref)
            with git_refs.checked_out(context, project, request.directory, commit, ref) as (
                at,
                directory,
            ):
                each = request._replace(directory=directory, restore=False)
                for target in targets or all_targets(at, each):
                    result = build(at, each._replace(target=target), commit)
                    done.append(Prewarmed(ref, commit, target, result))
                    if result.status == "cancelled":
                        break
        except CachesvcError as error:
            done.append(Prewarmed(ref, None, None, refusal(error.problem)))
        return done

    chosen: list[str | None] = [*dict.fromkeys(named)] if refs else [None]
    for done in batch.each(of_ref, chosen):
        yield from done
        if done[-1].result.status == "cancelled":
            return


def trusting(
    context: Context, directory: str, patterns: Sequence[str], *, push: bool
) -> set[str | None]:
    """The commits whose Steps are pushed, and None if the checkout's are."""
    if not push:
        if patterns:
            message = "--trust-ref says whose Steps are pushed, so it needs --push."
            raise CachesvcError("bad_argument", message)
        return set()
    from cachesvc.pipeline.resolve import trust
    from cachesvc.pipeline.sharing.push import signing_key

    signing_key(context)
    return trust.commits(context, directory, patterns)


def all_targets(context: Context, request: Request) -> list[str | None]:
    project = context.project(request.directory)
    if request.steps or project.default_target or not project.targets:
        return [None]
    return list(project.targets)
