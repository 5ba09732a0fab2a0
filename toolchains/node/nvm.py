"""Finds the Node that nvm would choose, since an editor starts a server without nvm's PATH."""

import os
import posixpath
import re

from toolchains.host_files import read_start
from toolchains.interface import Task
from toolchains.path_search import first_in
from toolchains.project_paths import upwards

# A choice: default -> lts/* -> lts/iron -> v20 takes three, and the bound ends a cycle.
_MAX_ALIASES = 5


def nvm_folders(task: Task) -> tuple[str, ...]:
    """That of the project's version if nvm has it, or else of nvm's default if PATH has no node."""
    top = os.environ.get("NVM_DIR") or os.path.expanduser("~/.nvm")
    if not os.path.isabs(top) or not os.path.isdir(versions := f"{top}/versions/node"):
        return ()
    wanted = _pinned(task) or ("" if first_in(os.get_exec_path(), "node") else "default")
    for _ in range(_MAX_ALIASES):
        if ".." not in wanted and (meaning := read_start(f"{top}/alias/{wanted}").strip()):
            wanted = meaning
    start = "v" if wanted in ("node", "stable") else f"v{wanted.removeprefix('v')}."
    fitting = [name for name in os.listdir(versions) if f"{name}.".startswith(start)]
    fitting.sort(key=lambda name: [*map(int, re.findall(r"\d+", name))])
    return tuple(f"{versions}/{name}/bin" for name in fitting[-1:])


def _pinned(task: Task) -> str:
    for folder in upwards(task.folders[0]):
        for name in (".nvmrc", ".node-version"):
            text = task.sources.read(posixpath.join(folder, name)).decode("utf-8-sig", "replace")
            if version := re.search(r"(?m)^[ \t]*([\w./*-]+)[ \t\r]*(?:#.*)?$", text):
                return version[1].lower()
    return ""
