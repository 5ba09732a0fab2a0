"""Works out which wheels a package needs in order to be built, and has pip fetch them."""

import os
import posixpath
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from toolchains.host_files import read_settings
from toolchains.interface import Task
from toolchains.python import MANIFESTS, stands_for
from toolchains.records import (
    DEPENDENCIES,
    Additions,
    Fetch,
    Need,
    Sources,
    Steps,
    ToolchainError,
    Use,
)

_WHEELS = f"{DEPENDENCIES}/pip"
_OFFLINE = {
    "PIP_NO_INDEX": "1",
    "PIP_FIND_LINKS": _WHEELS,
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    # The backend is installed afresh for each build, which imports only a little of it.
    "PIP_COMPILE": "0",
    "PYTHONHASHSEED": "0",
}
_ONLINE = {
    "PIP_CONFIG_FILE": "",  # its settings are in the one file that `_user_files` makes
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_NO_INPUT": "1",
    "PYTHONPATH": "guard",
}
# An sdist has to run in order to say what it needs.
_DOWNLOAD = ("download", "--only-binary", ":all:", "--dest", "wheels", "--")
# --only-binary does not cover an sdist that a wheel's metadata names by URL. pip runs a package's
# code only in a second Python, so this ends a pip that is about to start one.
_GUARD = b"""import os, sys

def refuse(event, details):
    if event == "subprocess.Popen" and details[0] == sys.executable:
        os.write(2, b"A wheel requires source code by its URL. The fetch runs no package's code.")
        os._exit(1)

sys.addaudithook(refuse)
"""
_DEFAULT_REQUIRES = ["setuptools>=40.8.0"]  # PEP 518
# What backends ask for only once they run.
_DYNAMIC_REQUIRES = {"setuptools": ("wheel",), "meson-python": ("ninja", "patchelf")}
_NAMED_REQUIREMENT = r"([A-Za-z0-9][\w.-]*)[\w\s\[\](),.<>=!~*+-]*(;[^@]*)?"


def use(task: Task) -> Use:
    pip: tuple[str, ...] = ("python3", "-m", "pip")
    words: tuple[str, ...] = ()
    for step in task.steps:
        name = posixpath.basename(step[0])
        if stands_for(step) not in (None, "pytest"):
            pip, words = (step[0], "-m", "pip"), words + step[3:]
        elif name in ("pip", "pip3"):
            pip, words = step[:1], words + step[1:]
    named = (posixpath.normpath(posixpath.join(task.folders[0], word)) for word in words)
    folders = sorted({*task.folders, *(path for path in named if path != ".")})
    at_run_time = words[:1] in (("wheel",), ("install",)) and "--no-deps" not in words
    # Each package has a build environment of its own, so their versions may differ.
    groups = [group for each in folders for group in _groups(task.sources, each, at_run_time)]
    fetch = Fetch(
        name="pip",
        directory="",
        files=(),
        steps=tuple((*pip, *_DOWNLOAD, *group) for group in dict.fromkeys(groups) if group),
        shown=lambda _: {_WHEELS: "wheels"},
        tools=(posixpath.basename(pip[0]),),
        made_up=lambda _: {"guard/sitecustomize.py": _GUARD},
        environment=_ONLINE,
        variables=("PIP_",),
        user_files=_user_files,
        cure="Each requirement of the build must be there as a wheel for this Python.",
        chosen="wheels",
        additions=Additions(_missed, lambda names: _one_by_one(pip, names)),
    )
    is_isolated = not {"--no-build-isolation", "--no-isolation", "-n"}.intersection(words)
    # Debian's Python calls the compiler by its long name.
    needs = (Need(pip[0]), Need(f"{os.uname().machine}-linux-gnu-gcc"))
    return Use(needs, _OFFLINE, (fetch,) if fetch.steps and is_isolated else ())


def _missed(log: str) -> list[str]:
    from toolchains.python.diagnostics import missing_wheels

    return missing_wheels(log)


def _one_by_one(pip: tuple[str, ...], names: tuple[str, ...]) -> Steps:
    """The names come from a build, so they are held to the rule for those of a manifest."""
    named = (name for name in names if re.fullmatch(_NAMED_REQUIREMENT, name))
    return tuple((*pip, *_DOWNLOAD, name) for name in named if name.isprintable())


def _groups(sources: Sources, folder: str, at_run_time: bool) -> list[tuple[str, ...]]:
    if not set(MANIFESTS).intersection(sources.names(folder)):
        return []
    path = posixpath.join(folder, "pyproject.toml")
    try:
        tables = tomllib.loads(sources.read(path).decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ToolchainError("bad_manifest", f"{path} is not valid TOML: {error}.") from error
    building = _listed(path, tables, "build-system", "requires", _DEFAULT_REQUIRES)
    names = (_checked_name(path, each) for each in building)
    later = [extra for name in names for extra in _DYNAMIC_REQUIRES.get(name, ())]
    running = _listed(path, tables, "project", "dependencies", []) if at_run_time else []
    for each in running:
        _checked_name(path, each)
    return [tuple(sorted({*building, *later})), tuple(sorted(running))]


def _listed(path: str, tables: dict[str, Any], table: str, key: str, usual: list[str]) -> list[str]:
    found = tables.get(table, {})
    value = found.get(key, usual) if isinstance(found, dict) else None
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise ToolchainError("bad_manifest", f"In {path}, {table}.{key} must be a list of strings.")
    return [each.strip() for each in value]


def _checked_name(path: str, requirement: str) -> str:
    if not (match := re.fullmatch(_NAMED_REQUIREMENT, requirement)) or "\0" in requirement:
        raise ToolchainError(
            "bad_manifest",
            f"{path} has a requirement that is not a name with versions, such as a URL or a path.",
            "pip would have to run its code to fetch it. Require a wheel from your index by name.",
        )
    return match[1].lower().replace("_", "-")


def _user_files(home: str) -> Mapping[str, bytes]:
    """The machine's and the user's pip.conf as one, since the fetch does not see /etc."""
    import configparser
    import io

    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    own = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    paths = [*(f"{folder}/pip/pip.conf" for folder in shared), "/etc/pip.conf"]
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if not os.path.exists(named):
        paths += (f"{home}/.pip/pip.conf", f"{own}/pip/pip.conf")
    if venv := os.environ.get("VIRTUAL_ENV"):
        paths.append(f"{venv}/pip.conf")
    merged = configparser.RawConfigParser()
    merged.optionxform = lambda name: name.lower().replace("_", "-")  # type: ignore[method-assign,assignment]
    for path in () if named == os.devnull else (*paths, named):
        try:
            merged.read_string(read_settings(path).removeprefix("\ufeff"))
        except configparser.Error:
            # The parser's message quotes the line, which may hold a password.
            message = f"{path} is not in the form that pip reads."
            raise ToolchainError("bad_settings", message, "See `pip config list`.") from None
    merged.write(text := io.StringIO())
    netrc = read_settings(os.environ.get("NETRC") or f"{home}/.netrc")
    return {".config/pip/pip.conf": os.fsencode(text.getvalue()), ".netrc": os.fsencode(netrc)}
