"""Git refs as temporary checkouts. The user's own checkout and repository stay untouched."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from cachesvc.config.project import Project
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import new_build_id
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.resolve.origins import GitRef
from cachesvc.pipeline.resolve.repository import Repository
from cachesvc.pipeline.resolve.submodules import Submodules
from cachesvc.sandbox.view import within
from cachesvc.source import git
from cachesvc.store import history

_GITLINK = "160000 "


class Commit(NamedTuple):
    id: str
    subject: str
    parents: tuple[str, ...]


def commit_of(context: Context, directory: str, ref: str) -> str:
    rights = context.rights
    if not (
        context.origin.has_git and (rights.sees_host or within(_top(directory), rights.root or ""))
    ):
        raise CachesvcError("not_git", "The server has no git data of this project.", field="ref")
    repository = Repository(context, _top(directory))
    try:
        if "\0" in ref:
            raise CachesvcError("git_failed", "It holds a NUL.")
        commit = repository.git(
            "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"
        ).strip()
    except CachesvcError as error:
        hint = "A shallow clone may lack it; fetch it first."
        message = f"Cannot find the git ref {ref[:200]}. {error}"
        raise CachesvcError("unknown_ref", message, field="ref", hint=hint) from error
    shown = "--ignore-missing", "--not", "HEAD", "--branches", "--tags", "--remotes", "--"
    if not rights.sees_ignored and repository.git("rev-list", "-1", commit, *shown):
        message = f"{ref[:200]} is on no branch and has no tag, so it may hold ignored files."
        raise CachesvcError("unknown_ref", message, field="ref", hint="Name a branch or a tag.")
    return commit


def here_or_at_origin(context: Context, directory: str, ref: str) -> tuple[str, str]:
    """The name and commit of a ref. A clone for CI has `origin/main`, and no `main`."""
    try:
        return ref, commit_of(context, directory, ref)
    except CachesvcError:
        with contextlib.suppress(CachesvcError):
            return f"origin/{ref}", commit_of(context, directory, f"refs/remotes/origin/{ref}")
        raise


def contains(context: Context, directory: str, commit: str, earlier: str) -> bool:
    return not Repository(context, _top(directory)).git("rev-list", "-1", earlier, f"^{commit}")


def commits_in(context: Context, directory: str, revisions: str, most: int) -> list[Commit]:
    """Those of a range such as A..B, oldest first, following the first parent of each merge."""
    start, dots, end = revisions.strip().partition("..")
    if end.startswith(".") or not (start or dots):
        message = f"{revisions[:200] or 'An empty text'} is not one line of commits."
        raise CachesvcError("bad_range", message, hint="Give a range such as v1.0..main.")
    ends = [commit_of(context, directory, ref or "HEAD") for ref in (start, end)[: 1 + bool(dots)]]
    options = (
        "--first-parent",
        f"--max-count={most + 1}",
        "--encoding=UTF-8",
        "--format=%P%x00%s%x00",
    )
    listed = Repository(context, _top(directory)).git("rev-list", *options, "..".join(ends), "--")
    found = re.findall(r"commit (\w+)\n([^\0]*)\0([^\0]*)\0", listed)
    if not found:
        hint = "The older end comes first, as in HEAD~10..HEAD."
        raise CachesvcError("bad_range", f"{revisions[:200]} holds no commit.", hint=hint)
    if len(found) > most:
        message = f"{revisions[:200]} holds more than {most:,} commits, which is the limit."
        raise CachesvcError("bad_range", message, hint="Give a shorter one, as in HEAD~50..HEAD.")
    return [Commit(id, subject, tuple(parents.split())) for id, parents, subject in reversed(found)]


def matching(context: Context, directory: str, pattern: str) -> list[str]:
    """The branches and tags that a glob names. Anything else stands for itself."""
    if not any(character in pattern for character in "*?["):
        return [pattern]
    from fnmatch import fnmatchcase

    fields = "--format=%(refname) %(refname:short) %(symref)"
    rows = Repository(context, _top(directory)).git("for-each-ref", fields).splitlines()
    names = (row.split(" ") for row in rows)
    found = [
        short
        for full, short, alias in names
        if not alias and (fnmatchcase(short, pattern) or fnmatchcase(full, pattern))
    ]
    if not found:
        hint = "Remote branches start with origin/. A shallow clone may lack them."
        message = f"No git ref matches {pattern[:200]}."
        raise CachesvcError("unknown_ref", message, field="ref", hint=hint)
    return found


def head_of(context: Context, directory: str) -> str | None:
    """The commit that is checked out, with -dirty after it if a tracked file differs."""
    with contextlib.suppress(CachesvcError):
        status = ("--no-optional-locks", "status", "--porcelain", "--untracked-files=no")
        changes = Repository(context, _top(directory)).git(*status)
        return commit_of(context, directory, "HEAD") + ("-dirty" if changes else "")
    return None


@contextlib.contextmanager
def checked_out(
    context: Context, project: Project, directory: str, commit: str | None, ref: str | None
) -> Iterator[tuple[Context, str]]:
    """Yields a Context whose sources are the commit's, and the place of `directory` among them.

    `ref` is how the commit was named. With none, the sources are those of the checkout.
    """
    if commit is None or ref is None:
        yield context, directory
        return
    top = _top(directory)
    with history.job(context.store, new_build_id()) as folder:
        copy = f"{folder}/checkout"
        commits = _export(context, top, commit, copy, top, Submodules(context, top, folder))
        place = os.path.realpath(copy + directory[len(top) :])
        if not within(place, copy) or not os.path.isdir(place):
            message = f"Commit {commit[:10]} has no {directory[len(top) + 1 :]}."
            raise CachesvcError("no_such_folder", message)
        origin = GitRef(project, copy, commits, _branch_of(context, top, ref))
        yield context._replace(origin=origin), place


def _branch_of(context: Context, top: str, ref: str) -> str:
    """One who checks out a remote's branch gets a local one of that name."""
    options = "--symbolic-full-name", "--verify", "--end-of-options"
    name = Repository(context, top).git("rev-parse", *options, ref, may_fail=True).strip()
    found = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", name)
    return f"refs/heads/{found[1]}" if found else ""


def _top(directory: str) -> str:
    top = git.find_top(directory)
    if top is None:
        raise CachesvcError("not_git", f"{directory} is not in a git repository.", field="ref")
    return top


def _export(
    context: Context, top: str, commit: str, place: str, beside: str, finder: Submodules
) -> dict[str, tuple[str, str]]:
    """As `git checkout` would write it, with an index that says what is tracked."""
    os.makedirs(f"{place}/.git")
    with open(f"{place}/.git/config", "w") as config:
        config.write(f"objectformat = {'sha256' if len(commit) == 64 else 'sha1'}\n")
    repository = Repository(context, top)
    repository.aim_at(place)
    repository.git("read-tree", "--no-recurse-submodules", commit)
    repository.git("checkout-index", "--all")
    commits = {place: (top, commit)}
    for line in repository.git("ls-files", "--stage", "-z").split("\0"):
        if line.startswith(_GITLINK):
            details, _, path = line.partition("\t")
            pinned = details.split()[1]
            if holder := finder.holder(top, commit, beside, path, pinned):
                folders = f"{place}/{path}", f"{beside}/{path}"
                commits |= _export(context, holder, pinned, *folders, finder)
    return commits
