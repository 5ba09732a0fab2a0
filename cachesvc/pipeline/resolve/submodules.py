"""Find the commits at which a git ref has its submodules, as a checkout of that ref would.

A submodule that the user has left empty stays empty. One that is checked out is used, and if it
lacks the commit, that is fetched. One that only the ref has is fetched if `submodule.active` is
`.`, which is how git records `clone --recurse-submodules`. Fetches go to a temporary clone.
"""

import os
import tempfile

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.resolve.repository import Repository

# How a checkout reaches its servers. CI leaves its credentials in these.
_TRANSPORT = r"^(http|url|credential|protocol)\.|^core\.sshcommand$"


class Submodules:
    def __init__(self, context: Context, top: str, scratch: str) -> None:
        self._context, self._checkout, self._scratch = context, Repository(context, top), scratch

    def holder(self, top: str, commit: str, beside: str, path: str, pinned: str) -> str | None:
        """A repository with `pinned`, which `commit` of `top` has at `path`. None leaves it empty.

        `beside` is the folder of the user's checkout that stands where `top` does.
        """
        own = f"{beside}/{path}"
        is_checked_out = os.path.exists(f"{own}/.git")
        if is_checked_out and self._has(own, pinned):
            return own
        parent = Repository(self._context, top)
        declared = parent.settings(r"^submodule\.", f"--blob={commit}:.gitmodules")
        names = (key[:-4] for key, value in declared if key.endswith(".path") and value == path)
        prefix = next(names, "?")
        users = Repository(self._context, beside) if os.path.exists(f"{beside}/.git") else parent
        configured = dict(users.settings(r"^submodule\."))
        settings = dict(declared) | configured
        wants_all = ("submodule.active", ".") in self._checkout.settings(r"^submodule\.active$")
        is_declined = (
            (os.path.isdir(own) and not os.listdir(own))
            or settings.get(f"{prefix}update") == "none"
            or configured.get(f"{prefix}active") == "false"
        )
        # A ref may have moved it to another URL, which only one who wants them all will follow.
        places = (dict(declared), configured) if wants_all else (configured,)
        urls = [url for each in places if (url := each.get(f"{prefix}url"))]
        may_fetch = bool(urls) and self._checkout.is_trusted
        if not is_checked_out and (is_declined or not (wants_all and may_fetch)):
            return None
        why = ""
        for url in dict.fromkeys(_absolute(parent, each) for each in urls) if may_fetch else ():
            try:
                return self._clone(url, pinned, own if is_checked_out else None)
            except CachesvcError as error:
                why = f" {error}"
        message = f"The submodule {path} lacks commit {pinned[:10]}, which this ref needs.{why}"
        hint = "See that the commit was pushed, and that `git fetch` in the submodule gets it."
        raise CachesvcError("git_failed", message, hint=hint)

    def _has(self, top: str, commit: str) -> bool:
        question = "rev-parse", "--quiet", "--verify", f"{commit}^{{commit}}"
        return bool(Repository(self._context, top).git(*question, may_fail=True))

    def _clone(self, url: str, commit: str, similar: str | None) -> str:
        """With its tags, since a build may ask for its version."""
        clone = Repository(self._context, tempfile.mkdtemp(dir=self._scratch))
        clone.fetch_as_for_a_submodule(self._checkout.settings(_TRANSPORT, "--local", "--includes"))
        borrowed = [f"--reference-if-able={similar}"] if similar else []
        clone.git(
            "clone",
            "--quiet",
            "--no-checkout",
            "--no-local",
            "--origin=origin",
            *borrowed,
            "--",
            url,
            ".",
        )
        if not self._has(
            clone.top, commit
        ):  # it is on no branch, as a merged pull request's may be
            clone.git("fetch", "--quiet", "--no-recurse-submodules", "origin", commit)
        return clone.top


def _absolute(parent: Repository, url: str) -> str:
    """One that starts with ./ or ../ is relative to the parent's own: see gitmodules(5)."""
    if not url.startswith(("./", "../")):
        return url
    remotes = dict(parent.settings(r"^remote\..*\.url$"))
    base = remotes.get("remote.origin.url") or next(iter(remotes.values()), parent.top)
    base, separator = base.rstrip("/"), "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            separator = "/" if "/" in base else ":"  # as in git@host:project
            base = base.rpartition(separator)[0]
    return base + separator + url
