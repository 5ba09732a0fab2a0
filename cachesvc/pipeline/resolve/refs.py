"""Git refs as temporary checkouts. The user's own checkout and repository stay untouched."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from typing import IO

from cachesvc.config.project import Project
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import new_build_id
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.resolve.origins import GitRef
from cachesvc.sandbox.view import within
from cachesvc.source import git
from cachesvc.store import history

_GITLINK = "160000 "
# Inside a git hook these point at another repository.
_FOREIGN = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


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
        commits = _export(context, top, commit, copy)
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


def _export(context: Context, top: str, commit: str, place: str) -> dict[str, tuple[str, str]]:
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
            if os.path.exists(f"{top}/{path}/.git"):  # else it stays empty, as in a clone
                commits |= _export(context, f"{top}/{path}", details.split()[1], f"{place}/{path}")
    return commits


class Repository:
    """An agent can edit .git/config, so for an agent git runs no program that it names."""

    def __init__(self, context: Context, top: str) -> None:
        self.top = top
        self.is_trusted = context.rights.trusts_git_config
        self._settings = {"core.fsmonitor": "false", "core.hooksPath": os.devnull}
        self._environment = {k: v for k, v in os.environ.items() if k not in _FOREIGN}
        if not self.is_trusted:
            self._environment["GIT_ALLOW_PROTOCOL"] = "none"  # a partial clone would fetch

    def run_no_filters(self) -> None:
        """For an agent, before git reads or writes a file of the work tree."""
        if not self.is_trusted:
            fields = self.git("config", "--list", "--show-scope", "--name-only", "-z").split("\0")
            for scope, key in zip(fields[::2], fields[1::2], strict=False):
                if key.startswith("filter.") and scope in ("local", "worktree"):
                    self._settings[key] = ""

    def aim_at(self, place: str) -> None:
        """Use another work tree and index from now on."""
        self.run_no_filters()
        self._settings |= {"core.sparseCheckout": "false", "core.splitIndex": "false"}
        self._environment |= {"GIT_WORK_TREE": place, "GIT_INDEX_FILE": f"{place}/.git/index"}

    def write_objects_to(self, folder: str, own: str) -> None:
        """From now on git reads those in `own`, and puts not even a temporary file there."""
        for name in ("info", "pack"):
            os.makedirs(f"{folder}/{name}")
        with open(f"{folder}/info/alternates", "wb") as file:
            file.write(os.fsencode(f"{own}\n"))
        self._environment["GIT_OBJECT_DIRECTORY"] = folder

    def git(
        self,
        *arguments: str,
        may_fail: bool = False,
        files: tuple[IO[bytes], IO[bytes]] | None = None,
    ) -> str:
        """`files` are its input and output, for more than should be held in memory."""
        stdin, stdout = files or (subprocess.DEVNULL, subprocess.PIPE)
        # These go after any that the caller has set. -c could not carry a key that holds "=".
        environment = dict(self._environment)
        count = int(environment.get("GIT_CONFIG_COUNT") or 0)
        for number, (key, value) in enumerate(self._settings.items(), count):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        environment["GIT_CONFIG_COUNT"] = str(count + len(self._settings))
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.top,
                env=environment,
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
            )
        except FileNotFoundError as error:
            raise CachesvcError("tool_missing", "git is not installed.", fixable=False) from error
        if done.returncode and not may_fail:
            raise CachesvcError("git_failed", f"git says: {os.fsdecode(done.stderr).strip()}")
        return os.fsdecode(done.stdout or b"")
