"""Build git refs into the cache, without touching the checkout or its repository."""

import contextlib
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence

from cachesvc.errors import CachesvcError
from cachesvc.pipeline import resolve
from cachesvc.pipeline.context import Context
from cachesvc.project import Project
from cachesvc.request import Observer, Request, new_build_id
from cachesvc.result import Prewarmed, Result, refusal
from cachesvc.source import git
from cachesvc.store import history

_GITLINK = "160000 "


def prewarm(
    context: Context,
    request: Request,
    refs: Sequence[str],
    targets: Sequence[str],
    observer: Observer,
    build: Callable[[Request, Project], Result],
) -> Iterator[Prewarmed]:
    """With no ref, the checkout as it is. With no target, the default one, else all."""
    origin = resolve.find_project(context, request.directory)
    for ref in dict.fromkeys(refs) or [None]:
        observer.progress("ref", ref or "the checkout")
        try:
            with checked_out(context, request.directory, ref) as (commit, directory):
                each = request._replace(directory=directory, restore=False)
                for target in targets or _all_targets(context, each):
                    result = build(each._replace(target=target), origin)
                    yield Prewarmed(ref, commit, target, result)
                    if result.status == "cancelled":
                        return
        except CachesvcError as error:
            yield Prewarmed(ref, None, None, refusal(error.problem))


@contextlib.contextmanager
def checked_out(
    context: Context, directory: str, ref: str | None
) -> Iterator[tuple[str | None, str]]:
    """Yields the ref's commit, and the place of `directory` in a temporary checkout of it."""
    if ref is None:
        yield None, directory
        return
    top = git.find_top(directory)
    if top is None:
        raise CachesvcError("not_git", f"{directory} is not in a git repository.", field="ref")
    try:
        commit = _git(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    except CachesvcError as error:
        hint = "A shallow clone may lack it; fetch it first."
        message = f"Cannot find the git ref {ref}. {error}"
        raise CachesvcError("unknown_ref", message, field="ref", hint=hint) from error
    with history.job(context.store, new_build_id()) as folder:
        _export(top, commit, f"{folder}/checkout")
        place = os.path.realpath(f"{folder}/checkout{directory[len(top) :]}")
        if not (place + "/").startswith(f"{folder}/checkout/") or not os.path.isdir(place):
            raise CachesvcError("no_such_folder", f"{ref} has no {directory[len(top) + 1 :]}.")
        yield commit, place


def _all_targets(context: Context, request: Request) -> list[str | None]:
    project = resolve.find_project(context, request.directory)
    if request.steps or project.default_target or not project.targets:
        return [None]
    return list(project.targets)


def _export(repository: str, commit: str, place: str) -> None:
    """As `git checkout` would write it, with an index that says what is tracked."""
    os.makedirs(f"{place}/.git")
    with open(f"{place}/.git/config", "w") as config:
        config.write(f"objectformat = {'sha256' if len(commit) == 64 else 'sha1'}\n")
    own = (f"--work-tree={place}", "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
    index = f"{place}/.git/index"
    _git(repository, *own, "read-tree", "--no-recurse-submodules", commit, index=index)
    _git(repository, *own, "checkout-index", "--all", index=index)
    for line in _git(repository, *own, "ls-files", "--stage", "-z", index=index).split("\0"):
        if line.startswith(_GITLINK):
            details, _, path = line.partition("\t")
            if os.path.exists(f"{repository}/{path}/.git"):  # else it stays empty, as in a clone
                _export(f"{repository}/{path}", details.split()[1], f"{place}/{path}")


def _git(repository: str, *arguments: str, index: str | None = None) -> str:
    # Inside a git hook these point at another repository.
    foreign = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
    environment = {name: value for name, value in os.environ.items() if name not in foreign}
    try:
        done = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", *arguments],
            cwd=repository,
            env=environment | ({"GIT_INDEX_FILE": index} if index else {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError as error:
        raise CachesvcError("tool_missing", "git is not installed.", fixable=False) from error
    if done.returncode:
        raise CachesvcError("git_failed", f"git says: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)
