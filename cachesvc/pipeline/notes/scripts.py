"""What a build's own scripts would take from the caller's variables and home folder.

No trace shows that a variable was read, nor whether a look into the home folder was the project's
or a tool's for its own settings. So the scripts are searched. This only ever leads to a note.
"""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cachesvc.pipeline.notes.logs import read_clean
from cachesvc.pipeline.plan import Plan
from cachesvc.source.tree import EXECUTABLE

_LARGEST = 100_000  # a choice: a longer script is generated, as autoconf's and libtool's are
_MOST_VARIABLES = 500  # a choice: every hit looks for each
# A build that reads one of these runs it.
_BUILD_FILE = re.compile(
    r"(?:^|/)(?:(?:GNU)?[Mm]akefile|CMakeLists\.txt|meson\.build|setup\.py|build\.rs|configure"
    r"|[\w.-]+\.config\.[cm]?[jt]s|[^/]+\.(?:mk|cmake|gradle|gradle\.kts))$|^package\.json$"
)
# One of these may as well be what is compiled or packed, unless a script or the command names it.
_PROGRAMS = (".sh", ".bash", ".py", ".pl", ".rb", ".js", ".mjs", ".cjs")
_SHELLS = (".sh", ".bash", "package.json")
_NAME = r"([A-Z][A-Z0-9_]*)\b"
# In CMake and Perl, JavaScript, Python, Ruby, Rust and Gradle.
_READ = (
    rf"""(?:ENV[{{\[]|process\.env[.\[]|environ(?:\[|\.get\()|getenv\(|env::var\w*\()["']?{_NAME}"""
)
_WITH_DEFAULT = rf"\$\{{{_NAME}:?[-=?+]"
_SET_IN_SHELL = rf"(?:\b(?:for|read)\s+(?:-r\s+)?|\b(?=\w+=)){_NAME}"
_HOME = r"""(?:\$[({]?HOME\b[)}]?|ENV\{HOME\}|(?<![\w/%*)])~(?=/))"?((?:/[\w.+-]+)*)"""
_IMPORT = r"(?m)(?:^\s*(?:import|from)|\s-m)\s+(\w+)"
_USER_SITE = r"/\.local/lib/python[^/]*/site-packages"


class Scripts(NamedTuple):
    variables: tuple[str, ...]
    home_paths: frozenset[str]  # what follows the home folder where they name it
    modules: frozenset[str]  # that they may import into Python

    def would_use(self, home: str, path: str) -> bool:
        """For a path below the user's `home`, from its first slash on."""
        if re.fullmatch(_USER_SITE, path):
            names = (name + ending for name in self.modules for ending in ("", ".py"))
            return any(os.path.exists(f"{home}{path}/{name}") for name in names)
        is_named = any(each and f"{path}/".startswith(f"{each}/") for each in self.home_paths)
        return is_named and not path.startswith("/.cache")


def among(plan: Plan, read: Iterable[str]) -> Scripts:
    """`read` has the paths of the Tree that the build has read."""
    texts = dict(_scripts(plan, read))
    variables = {name for text in texts.values() for name in re.findall(_READ, text)}
    for path, text in texts.items():
        if path.endswith(_SHELLS) or re.match(r"#!.*sh\b", text) or not path:
            variables |= _open_in_shell(text, r"\$")
        elif re.search(r"(?:[Mm]akefile|\.mk)$", path):
            variables |= _open_in_shell(text, r"\$\$")
    return Scripts(
        tuple(sorted(variables)[:_MOST_VARIABLES]),
        frozenset(path for text in texts.values() for path in re.findall(_HOME, text)),
        frozenset(name for text in texts.values() for name in re.findall(_IMPORT, text)),
    )


def _scripts(plan: Plan, read: Iterable[str]) -> Iterator[tuple[str, str]]:
    """With their texts. The command comes first, and has no path."""
    found: list[str] = []
    by_name: dict[str, list[str]] = {}
    for path in read:
        name = path.rpartition("/")[2]
        if name.endswith(_PROGRAMS) and ".config." not in name and name != "setup.py":
            by_name.setdefault(name, []).append(path)
        elif _BUILD_FILE.search(path) or ("." not in name and _is_executable(plan, path)):
            found.append(path)
    path, text = "", " ".join(word for step in plan.action.steps for word in step)
    while True:
        yield path, text
        for word in by_name.keys() & re.findall(r"[\w.+-]+", text) if by_name else ():
            found += by_name.pop(word)
        if not found:
            return
        node = plan.tree.find(path := found.pop())
        is_script = node and node.is_file and not node.compiled and node.size <= _LARGEST
        text = read_clean(plan.file(path, node.content)) if node and is_script else ""


def _is_executable(plan: Plan, path: str) -> bool:
    node = plan.tree.find(path)
    return node is not None and node.kind == EXECUTABLE


def _open_in_shell(text: str, dollar: str) -> set[str]:
    used = {*re.findall(rf"{dollar}\{{?{_NAME}", text)}
    return used.difference(re.findall(_SET_IN_SHELL, text)).union(re.findall(_WITH_DEFAULT, text))
