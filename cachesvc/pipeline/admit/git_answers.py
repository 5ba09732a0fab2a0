"""What is asked of the user's repository. The answers are kept by Stamp."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.plan import Plan, Scanned
from cachesvc.sandbox.view import within
from cachesvc.source import git
from cachesvc.source.digest import digest_of, encode, is_settled, stamp_of
from cachesvc.source.tree import parents
from toolchains.git_commands import ALL_REFS, ALL_TAGS

if TYPE_CHECKING:
    from cachesvc.pipeline.resolve.repository import Repository

_MOST_ALTERNATES = 6  # git follows no deeper


def edited(context: Context, plan: Plan, top: str) -> frozenset[str]:
    """The tracked paths that differ from HEAD."""
    return frozenset(remembered(context, plan, top, "edited", lambda r: [*status_of(r)]) or ())


def refs_named(context: Context, plan: Plan, missed: Iterable[str]) -> int:
    """The flags that show the repository's refs at or below these paths of a view."""
    names, flags = defaultdict[str, set[str]](set), 0
    for path in missed:
        view = git.dot_git_of(path)
        names[view].add(path[len(view) + 1 :])
    for view, sought in names.items():
        if top := git.find_top(os.path.dirname(f"{plan.project.root}/{view}")):
            ask = partial(_flags_by_ref, context, context.origin.commit(top))
            for ref, needed in (remembered(context, plan, top, "flags", ask) or {}).items():
                flags |= 0 if sought.isdisjoint((ref, *parents(ref))) else needed
    return flags


def _flags_by_ref(context: Context, commit: str | None, repository: "Repository") -> dict[str, int]:
    named = refs_of(repository)
    own = own_tags(context, repository, commit or head_of(repository), named)
    return {name: ALL_TAGS if is_tag(name) else ALL_REFS for name in named if name not in own}


def is_tag(name: str) -> bool:
    return name.startswith("refs/tags/")


def head_of(repository: "Repository") -> str:
    """Empty before the first commit."""
    return repository.git("rev-parse", "-q", "--verify", "HEAD", may_fail=True).strip()


def own_tags(
    context: Context, repository: "Repository", head: str, named: dict[str, str]
) -> set[str]:
    """Those in the history of `head`. Finding them walks it, so the answer outlasts an edit."""
    tags = {name: to for name, to in named.items() if is_tag(name)}
    if not (head and tags):
        return set()
    shallow = git.shallow_commits(git.common_folder(repository.top))
    state = digest_of(encode([head, tags, shallow]))
    known, *own = json.loads(context.stamps.recall("gittags", repository.top) or b"[0]")
    if known != state:
        listing = "for-each-ref", f"--merged={head}", "--format=%(refname)", "refs/tags"
        own = repository.git("--no-replace-objects", *listing).split("\n")[:-1]
        context.stamps.learn("gittags", repository.top, b"", encode([state, *own]))
    return {*own}


def untracked_above(context: Context, plan: Plan) -> list[str]:
    """What `git status` lists as untracked beyond the project's root."""
    top = git.find_top(plan.project.root) or plan.project.root
    if context.origin.commit(top):
        return []
    options = "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"
    outside = f":(exclude,literal){plan.project.root[len(top) + 1 :]}"

    def ask(repository: "Repository") -> list[str]:
        return repository.git("ls-files", *options, "--", outside).split("\0")[:-1]

    return remembered(context, plan, top, "untracked", ask) or []


def refs_of(repository: "Repository") -> dict[str, str]:
    wanted = "refs/heads", "refs/remotes", "refs/tags"
    rows = repository.git("for-each-ref", "--format=%(refname) %(objectname)", *wanted)
    return dict(row.split(" ") for row in rows.split("\n") if row)


def status_of(repository: "Repository") -> dict[str, bool]:
    """The paths that differ from HEAD, each with whether it differs from the index too."""
    repository.run_no_filters()
    nested = "untracked" if repository.is_trusted else "dirty"  # it would read their settings
    options = "-z", "--no-renames", "--untracked-files=no", f"--ignore-submodules={nested}"
    rows = repository.git("--no-optional-locks", "status", "--porcelain", *options).split("\0")
    return {row[3:]: row[1] != " " for row in rows if row}


def object_folders(context: Context, top: str) -> Iterator[str]:
    """A checkout can point anywhere, so for an agent only to a repository that points back."""
    own, is_trusted = os.path.realpath(git.git_folder(top)), context.rights.trusts_git_config
    if not (is_trusted or _is_own(top, own)):
        return
    folders = [f"{git.common_folder(top)}/objects"]
    if not is_trusted and os.path.lexists(f"{folders[0]}/info/alternates"):
        return
    for folder in folders:
        is_sound = os.path.isdir(f"{folder}/pack") and (is_trusted or not os.path.islink(folder))
        if is_sound and len(folders) <= _MOST_ALTERNATES:
            yield os.path.realpath(folder)
            if os.path.isfile(listed := f"{folder}/info/alternates"):
                with open(listed, errors="surrogateescape") as file:
                    folders += (os.path.join(folder, line.strip()) for line in file if line.strip())


def _is_own(top: str, folder: str) -> bool:
    common = git.common_folder(top)
    if folder == f"{top}/.git":
        return common == folder
    if (
        os.path.isfile(f"{folder}/gitdir")
        and folder == f"{common}/worktrees/{os.path.basename(folder)}"
    ):
        with open(f"{folder}/gitdir", errors="surrogateescape") as file:
            back = os.path.join(folder, file.readline(4096).strip())
        return not within(folder, top) and os.path.realpath(back) == f"{top}/.git"
    outer = git.find_top(os.path.dirname(top))
    if outer is None or common != folder:
        return False
    around = os.path.realpath(git.git_folder(outer))
    return within(folder, f"{around}/modules") and _is_own(outer, around)


def remembered(
    context: Context,
    plan: Plan | Scanned,
    top: str,
    what: str,
    ask: Callable[["Repository"], Any],
    is_usable: Callable[[Any], bool] = lambda _: True,
) -> Any:
    """git runs only if its files or the sources have changed. None if it fails."""
    own, moment = context.origin.repository(top) or top, time.time_ns()
    stamps = list(_stamps(own))
    # With tracked files outside the Tree, only git can tell whether they changed.
    is_covered = within(top, plan.project.root) and not plan.project.exclude
    sources = plan.scanned.digest, context.origin.commit(top), context.origin.branch(top)
    state = digest_of(b"".join(stamps) + encode(sources))
    subject = f"{own}\0{what}\0{context.rights.trusts_git_config}"
    known, _, text = (context.stamps.recall("gitview", subject) or b"").partition(b"\n")
    if is_covered and known == state.encode() and is_usable(answer := json.loads(text)):
        return answer
    from cachesvc.pipeline.resolve.repository import Repository

    try:
        answer = ask(Repository(context, own))
    except CachesvcError:
        return None
    if all(is_settled(stamp, moment) for stamp in stamps):
        context.stamps.learn("gitview", subject, b"", state.encode() + b"\n" + encode(answer))
    return answer


def _stamps(top: str) -> Iterator[bytes]:
    """git replaces a ref by a rename, which dates its folder."""
    own, common = git.git_folder(top), git.common_folder(top)
    paths = [f"{own}/{name}" for name in ("HEAD", "index", "config.worktree", "reftable")]
    paths += (f"{common}/{name}" for name in ("packed-refs", "config", "shallow", "reftable"))
    paths += f"{common}/info/exclude", f"{common}/objects/pack"
    paths += (folder for folder, _, _ in os.walk(f"{common}/refs"))
    for path in paths:
        if os.path.exists(path):
            yield stamp_of(os.stat(path))
