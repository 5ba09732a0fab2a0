"""Ask git which files of ignore patterns apply to a repository, and how it matches them.

Only git can say what its config comes to, with conditional includes and a system file whose place
is compiled in. `git config --list` runs nothing that a config names, but it reads whatever one
includes, so it gets a limit of time and of output.

The Answer names every file that could change it. While those keep their Stamps, nobody needs to
ask again or to import this module.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.source import git

# Choices. Git needs a few milliseconds, unless a config includes a FIFO or something endless.
TIMEOUT_SECONDS = 5.0
_MOST_OUTPUT_BYTES = 1 << 24
_STRICT_STARS = (2, 52)  # the release whose notes say that `foo**/bar` no longer matches `foobar`
_FALSE = r"(?i)false|no|off|[+-]?(0x)?0+[kmg]?|"
_OPTIONAL = ":(optional)"


class Answer(NamedTuple):
    files: list[str]  # of patterns, the weakest first
    ignores_case: bool
    loose_stars: bool
    read: list[str]  # the files that had a say
    could_matter: list[str]  # those that would have one if they changed or appeared
    search_path: str | None  # the PATH, if it led to no git


class _Setting(NamedTuple):
    file: str | None  # None if it comes from the environment
    key: str
    value: str | None  # None for a key without `=`


def ask(top: str, variables: Mapping[str, str]) -> Answer:
    """Where git is not installed, its defaults hold."""
    own, common = git.git_folder(top), git.common_folder(top)
    home = variables.get("HOME", os.path.expanduser("~") if os.name == "nt" else None)
    xdg = variables.get("XDG_CONFIG_HOME") or (home and f"{home}/.config")
    candidates = _programs()
    program = next(filter(shutil.which, candidates), None)
    prefixes = [_prefix(os.path.realpath(program)), _prefix(program)] if program else []
    could_matter = [
        *([program] if program else candidates),
        *(f"{prefix}/etc/gitconfig" for prefix in ("", *prefixes)),
        *(variables.get(name) for name in ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL")),
        *(home and f"{home}/.gitconfig", xdg and f"{xdg}/git/config", f"{common}/config"),
        *(".git", f"{own}/commondir", f"{own}/config", f"{own}/config.worktree"),
    ]
    excludes_file, ignores_case = xdg and f"{xdg}/git/ignore", False
    settings = _settings(program, top, variables) if program else []
    for file, key, value in settings:
        if key == "core.ignorecase":
            ignores_case = value is None or not re.fullmatch(_FALSE, value)
        elif key == "core.excludesfile" and value is not None:
            path = _expanded(value.removeprefix(_OPTIONAL), home, prefixes[0])
            if value.startswith(_OPTIONAL):
                could_matter.append(path)
            if not value.startswith(_OPTIONAL) or os.path.exists(os.path.join(top, path)):
                excludes_file = path
        elif value and re.fullmatch(r"include(if\..*)?\.path", key):
            folder = os.path.dirname(file or "")
            could_matter.append(os.path.join(folder, _expanded(value, home, prefixes[0])))
            if key.startswith("includeif.onbranch:"):
                could_matter += (f"{own}/HEAD", f"{own}/reftable/tables.list")

    def absolute(*paths: str | None) -> list[str]:
        return list(dict.fromkeys(os.path.join(top, path) for path in paths if path))

    return Answer(
        files=absolute(excludes_file, f"{common}/info/exclude"),
        ignores_case=ignores_case,
        loose_stars=program is not None and _has_loose_stars(program, top, variables),
        read=absolute(*(setting.file for setting in settings)),
        could_matter=absolute(*could_matter),
        search_path=None if program else os.environ.get("PATH", ""),
    )


def _programs() -> list[str]:
    """A relative folder of the PATH could lead to a program of the checkout."""
    name = "git.exe" if os.name == "nt" else "git"
    return [os.path.join(folder, name) for folder in os.get_exec_path() if os.path.isabs(folder)]


def _prefix(program: str) -> str:
    return os.path.dirname(os.path.dirname(program))


def _expanded(path: str, home: str | None, prefix: str) -> str:
    first, slash, rest = path.partition("/")
    if first == "%(prefix)" and slash:
        return os.path.join(prefix, rest)
    return home + slash + rest if first == "~" and home else os.path.expanduser(path)


def _settings(program: str, top: str, variables: Mapping[str, str]) -> list[_Setting]:
    """In the order that git reads them, so the last of a key holds."""
    # With --git-dir, git reads the config of another user's repository too, and looks no further
    # up if the folder is no repository.
    listing = (f"--git-dir={git.git_folder(top)}", "config", "--list", "--show-origin", "-z")
    fields = _output(program, listing, top, variables).split("\0")
    settings = []
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        key, has_value, value = setting.partition("\n")
        file = origin.removeprefix("file:") if origin.startswith("file:") else None
        settings.append(_Setting(file, key, value if has_value else None))
    return settings


def _has_loose_stars(program: str, top: str, variables: Mapping[str, str]) -> bool:
    found = re.search(r"(\d+)\.(\d+)", _output(program, ("version",), top, variables))
    return found is not None and (int(found[1]), int(found[2])) < _STRICT_STARS


def _output(
    program: str, arguments: tuple[str, ...], top: str, variables: Mapping[str, str]
) -> str:
    # Inside a git hook, git's other variables point at another repository.
    environment = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
    try:
        process = subprocess.Popen(
            [program, "--no-pager", *arguments],
            cwd=top,
            env={**environment, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # so that it has no terminal to include, and can be ended whole
        )
    except OSError as error:
        raise _unreadable(top, f"{error.filename}: {error.strerror}") from error
    late = threading.Event()

    def give_up() -> None:
        late.set()
        _end(process)

    timer = threading.Timer(TIMEOUT_SECONDS, give_up)
    with process:
        assert process.stdout
        assert process.stderr
        timer.start()
        try:
            output = process.stdout.read(_MOST_OUTPUT_BYTES + 1)
            if len(output) > _MOST_OUTPUT_BYTES:
                raise _unreadable(top, f"it comes to more than {_MOST_OUTPUT_BYTES >> 20} MiB")
            complaint = os.fsdecode(process.stderr.read(_MOST_OUTPUT_BYTES)).strip()
            process.wait()
        finally:
            timer.cancel()
            _end(process)
    if process.returncode and late.is_set():
        raise _unreadable(top, f"git was still reading it after {TIMEOUT_SECONDS:g} s")
    if process.returncode:
        raise _unreadable(top, complaint[:500] or f"git ended with {process.returncode}")
    return os.fsdecode(output)


def _end(process: subprocess.Popen[bytes]) -> None:
    """With its children, for `git` may be a wrapper, and they would keep the pipes open."""
    if process.returncode is None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)


def _unreadable(top: str, why: str) -> CachesvcError:
    return CachesvcError(
        "bad_git_config",
        f"Cannot read git's config for {top}, which says what is ignored: {why.rstrip('.')}.",
        hint="Mend the config and the files that it includes, until `git config --list` works.",
    )
