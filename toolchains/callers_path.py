"""Gives a build the programs that it asks for by name, as the caller's PATH has them.

`location.py` finds the tools that a command is known to need. This is for all others, which only a
trace reveals.
"""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

from toolchains.ecosystems import ECOSYSTEMS
from toolchains.path_search import PathSearch, first_in, is_program, is_system, venv_of
from toolchains.records import Tool, Toolchain
from toolchains.tool_mounts import MountCollector


class _Found(NamedTuple):
    rank: float  # of its folder on the caller's PATH
    path: str


def in_venv(program: str) -> bool:
    return os.path.isfile(f"{os.path.dirname(os.path.dirname(program))}/pyvenv.cfg")


class CallersPath:
    """One look at the caller's PATH, beside the folders that a container's PATH has anyway."""

    def __init__(
        self,
        search: PathSearch,
        usual: tuple[str, ...],
        home: str,
        in_workspace: Callable[[str], str | None],
    ) -> None:
        """`in_workspace` gives a container's path for a file of the checkout, but for a venv's."""
        self._search, self._usual, self._home = search, usual, home
        self._in_workspace = in_workspace
        self._found: dict[str, _Found | None] = {}

    def other_program(self, name: str) -> str | None:
        """The caller's program of this name, unless a container finds that one by itself."""
        found = self._find(name)
        if found is None or self._leads_to(self._usual, name, found):
            return None
        return self._in_workspace(found.path) or found.path

    def is_misled(self, name: str, folders: Iterable[str]) -> bool:
        """Whether one of these folders, put first, hides the caller's program."""
        found = self._find(name)
        return found is not None and not self._leads_to((*folders, *self._usual), name, found)

    def providing(self, names: Iterable[str]) -> Toolchain:
        """Its `folders` are the host's, in the caller's order."""
        asked = {name: found for name in names if (found := self._find(name))}
        chosen = {name: found for name, found in asked.items() if self.other_program(name)}
        while True:
            ranked = sorted(chosen.values())
            folders = tuple(dict.fromkeys(os.path.dirname(each.path) for each in ranked))
            misled = {
                n: f for n, f in asked.items() if n not in chosen and self.is_misled(n, folders)
            }
            if not misled:
                break
            chosen |= misled
        collector = MountCollector(self._search, self._home, with_data=True)
        for name, (_, path) in chosen.items():
            if not self._search.in_root(path):
                self._show(collector, Tool(name, path))
            elif not self._in_workspace(path):
                collector.add_venv_of_checkout(os.path.dirname(os.path.dirname(path)))
        return Toolchain((), folders, collector.mounts(), collector.environment)

    def _show(self, collector: MountCollector, tool: Tool) -> None:
        collector.add(tool.path)
        for each in ECOSYSTEMS:
            if each.commands.matches(tool.name):
                collector.include(each.tools.mounts(tool, self._search.real(tool.path)))

    def _leads_to(self, folders: Iterable[str], name: str, found: _Found) -> bool:
        path = first_in(folders, name)
        return path is not None and (path == found.path or self._search.is_same(path, found.path))

    def _find(self, name: str) -> _Found | None:
        if name not in self._found:
            candidates = filter(None, (self._outside(name), self._in_checkout(name)))
            self._found[name] = min(candidates, default=None)
        return self._found[name]

    def _outside(self, name: str) -> _Found | None:
        search = self._search
        rank, path = search.find(name) or (0, "")
        if not path:
            return None
        # It may find its data by its own path, so a link such as ~/bin/cmake is followed.
        hops = () if is_system(path) or venv_of(path) else search.chain(path)
        real = next((hop for hop in reversed(hops) if os.path.basename(hop) == name), path)
        # What a shim stands for comes before the shims beside it.
        is_shim = os.path.dirname(path) != search.folders[rank]
        return _Found(rank - 0.25 * is_shim, real)

    def _in_checkout(self, name: str) -> _Found | None:
        """It is never run on the host."""
        for rank, folder in self._search.folders_in_root:
            if is_program(path := f"{folder}/{name}"):
                return _Found(rank - 0.5, path)
        return None
