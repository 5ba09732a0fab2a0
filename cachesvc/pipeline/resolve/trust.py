"""Which commits a pusher trusts: those that its trusted refs point at.

It goes by the commit, since CI often builds a detached HEAD, and since a stranger's branch that
points at a trusted commit holds nothing of the stranger's.
"""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from cachesvc.pipeline.context import Context
from cachesvc.pipeline.resolve import refs
from cachesvc.pipeline.resolve.repository import Repository
from cachesvc.source import git

_LOCAL, _ORIGIN = "refs/heads/", "refs/remotes/origin/"
_REMOTES, _TAGS = "refs/remotes/", "refs/tags/"
_COMMIT = "[0-9a-f]{40}|[0-9a-f]{64}"
_USUAL_DEFAULTS = ("main", "master")  # many CI clones do not say which branch is the default


def commits(context: Context, directory: str, patterns: Sequence[str]) -> set[str | None]:
    """None stands for the checkout. The pattern HEAD names that even with edits, or with no git."""
    tips, head = _tips(context, directory, patterns), refs.head_of(context, directory)
    if any(fnmatchcase("HEAD", pattern) for pattern in patterns):
        return {*tips, None, head and head.removesuffix("-dirty")}
    return {*tips, None} if head in tips else {*tips}


def _tips(context: Context, directory: str, patterns: Sequence[str]) -> set[str]:
    """With no pattern, those of the default branch, here and on origin."""
    top = git.find_top(directory)
    if top is None:
        return set()
    fields = "--format=%(refname) %(symref) %(objectname) %(*objectname)"
    repository = Repository(context, top)
    rows = [row.split(" ") for row in repository.git("for-each-ref", fields).splitlines()]
    tips = {name: peeled or tip for name, alias, tip, peeled in rows if not alias}
    if patterns:
        return {tip for pattern in patterns for tip in _named(tips, pattern)}
    named = [alias.removeprefix(_ORIGIN) for name, alias, _, _ in rows if name == _ORIGIN + "HEAD"]
    present = [b for b in named or _USUAL_DEFAULTS if _LOCAL + b in tips or _ORIGIN + b in tips]
    if len(present) > 1:  # either may be a stranger's, but hardly the one that is checked out
        own = repository.git("symbolic-ref", "--quiet", "HEAD", may_fail=True).strip()
        present = [branch for branch in present if own == _LOCAL + branch]
    return {tips[at + b] for b in present for at in (_LOCAL, _ORIGIN) if at + b in tips}


def _named(tips: Mapping[str, str], pattern: str) -> set[str]:
    """`main` is that branch, here or on origin.

    Neither a tag that somebody has called `main` passes for it, nor a branch called `origin/main`.
    """

    def below(*folders: str) -> set[str]:
        globs = [folder + pattern for folder in folders]
        return {tip for name, tip in tips.items() if any(fnmatchcase(name, g) for g in globs)}

    if pattern.startswith(("refs/", "origin/")):
        return below("", _REMOTES)
    branches = below(_LOCAL, _ORIGIN, _REMOTES)
    if branches and not any(sign in pattern for sign in "*?["):
        return branches
    return branches | below(_TAGS) | ({pattern} if re.fullmatch(_COMMIT, pattern) else set())
