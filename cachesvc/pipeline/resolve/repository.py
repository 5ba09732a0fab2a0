"""Run git in a repository."""

import os
import subprocess
from collections.abc import Iterable
from typing import IO

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context

# Inside a git hook these point at another repository.
_FOREIGN = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class Repository:
    """An agent can edit .git/config, so for an agent git runs no program that it names."""

    def __init__(self, context: Context, top: str) -> None:
        self.top = top
        self.is_trusted = context.rights.trusts_git_config
        self._settings = [("core.fsmonitor", "false"), ("core.hooksPath", os.devnull)]
        self._environment = {k: v for k, v in os.environ.items() if k not in _FOREIGN}
        if not self.is_trusted:
            self._environment["GIT_ALLOW_PROTOCOL"] = "none"  # a partial clone would fetch

    def run_no_filters(self) -> None:
        """For an agent, before git reads or writes a file of the work tree."""
        if not self.is_trusted:
            fields = self.git("config", "--list", "--show-scope", "--name-only", "-z").split("\0")
            for scope, key in zip(fields[::2], fields[1::2], strict=False):
                if key.startswith("filter.") and scope in ("local", "worktree"):
                    self._settings.append((key, ""))

    def aim_at(self, place: str) -> None:
        """Use another work tree and index from now on."""
        self.run_no_filters()
        self._settings += [("core.sparseCheckout", "false"), ("core.splitIndex", "false")]
        self._environment |= {"GIT_WORK_TREE": place, "GIT_INDEX_FILE": f"{place}/.git/index"}

    def settings(self, pattern: str, *source: str) -> list[tuple[str, str]]:
        """Those whose keys match, from git's own config unless `source` names another."""
        rows = self.git("config", *source, "-z", "--get-regexp", pattern, may_fail=True).split("\0")
        return [(row.partition("\n")[0], row.partition("\n")[2]) for row in rows if row]

    def fetch_as_for_a_submodule(self, settings: Iterable[tuple[str, str]]) -> None:
        """The URL comes from a commit and not from the user, so git allows it fewer protocols."""
        self._settings += settings
        self._environment |= {"GIT_PROTOCOL_FROM_USER": "0", "GIT_TERMINAL_PROMPT": "0"}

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
        for number, (key, value) in enumerate(self._settings, count):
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
