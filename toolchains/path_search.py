"""Finds programs as the caller's PATH does, leaving out what a checkout could have planted."""

import os
from collections.abc import Callable, Iterable

from toolchains.host_files import read_start, read_version_file

SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
# Programs that run a compiler for the build, and can stand in for it under its name.
LAUNCHERS = frozenset({"ccache", "sccache", "distcc", "icecc"})

_SYSTEM_FOLDERS = ("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/", "/etc/alternatives/")
_MAX_LINKS = 40  # Linux's MAXSYMLINKS


def is_system(path: str) -> bool:
    """Whether every container shows this normalised path already."""
    return path.startswith(_SYSTEM_FOLDERS)


def is_program(path: str) -> bool:
    return "\0" not in path and os.access(path, os.X_OK) and os.path.isfile(path)


def first_in(folders: Iterable[str], name: str) -> str | None:
    return next((path for folder in folders if is_program(path := f"{folder}/{name}")), None)


def venv_of(program: str) -> str | None:
    """A virtual environment's Python is a link, but has other packages than what it links to."""
    folder, name = os.path.split(program)
    prefix = os.path.dirname(folder)
    return prefix if name.startswith("python") and os.path.isfile(f"{prefix}/pyvenv.cfg") else None


class PathSearch:
    """One look at the caller's PATH. It remembers folders, so it must not outlive a request."""

    def __init__(
        self, search_path: str, root: str, resolve_shim: Callable[[str, str], str | None]
    ) -> None:
        self._resolve_other_shim = resolve_shim
        self._real_folders = {"/": "/"}
        self._chains: dict[str, tuple[str, ...]] = {}
        self.root = self.real_folder(root)
        self._spellings = tuple(each.rstrip("/") + "/" for each in (root, self.root))
        self.entries = [
            os.path.normpath(entry) for entry in search_path.split(os.pathsep) if entry[:1] == "/"
        ]
        self.folders: list[str] = []
        self.folders_in_root: list[tuple[int, str]] = []  # each with how many others come before
        for entry in self.entries:
            if self.in_root(folder := self.real_folder(entry)):
                self.folders_in_root.append((len(self.folders), folder))
            elif not self.in_root(entry) and folder not in self.folders:
                self.folders.append(folder)

    def in_root(self, path: str) -> bool:
        return (path + "/").startswith(self._spellings)

    def real_folder(self, folder: str) -> str:
        """`realpath`, sharing the work among folders that have ancestors in common."""
        if folder not in self._real_folders:
            parent, _, name = folder.rpartition("/")
            path = f"{self.real_folder(parent or '/').rstrip('/')}/{name}"
            plain = name not in ("", ".", "..") and not os.path.islink(path)
            self._real_folders[folder] = path if plain else os.path.realpath(path)
        return self._real_folders[folder]

    def chain(self, path: str) -> tuple[str, ...]:
        """Every path on the way from this one through its links; the last is the real file."""
        if path not in self._chains:
            hops = [path]
            for _ in range(_MAX_LINKS):
                parent, _, name = hops[-1].rpartition("/")
                folder = self.real_folder(parent or "/")
                hops.append(os.path.join(folder, name))
                if not os.path.islink(hops[-1]):
                    break
                hops.append(os.path.join(folder, os.readlink(hops[-1])))
            hops = [*map(os.path.normpath, hops)]
            self._chains[path] = (*dict.fromkeys(hop for hop in hops if hop != hops[-1]), hops[-1])
        return self._chains[path]

    def real(self, path: str) -> str:
        return self.chain(path)[-1]

    def is_same(self, one: str, other: str) -> bool:
        return self.real(one) == self.real(other) and venv_of(one) == venv_of(other)

    def is_outside_root(self, path: str) -> bool:
        return not any(self.in_root(hop) for hop in self.chain(path))

    def find(self, name: str) -> tuple[int, str] | None:
        """The program of this name, and the place on PATH of the folder that gave it."""
        for rank, folder in enumerate(self.folders):
            path: str | None = f"{folder}/{name}"
            if path and not is_program(path):
                continue
            pyenv = folder.removesuffix("/shims")
            if pyenv != folder and os.path.isdir(f"{pyenv}/versions"):
                path = self._resolve_pyenv_shim(pyenv, name)
            elif path:
                path = self._resolve_other_shim(path, self.root)
            if (
                path
                and self.is_outside_root(path)
                and not self._is_launcher_in_disguise(path, name)
            ):
                return rank, path
        return None

    def _is_launcher_in_disguise(self, path: str, name: str) -> bool:
        return name not in LAUNCHERS and os.path.basename(self.real(path)) in LAUNCHERS

    def _resolve_pyenv_shim(self, pyenv: str, name: str) -> str | None:
        """What pyenv would run. Its shims need the home folder, so they cannot run inside."""
        chosen = os.environ.get("PYENV_VERSION", "").replace(":", " ")
        folder = self.root
        while not chosen and folder != "/":
            chosen, folder = (
                read_version_file(folder, ".python-version", self.root),
                os.path.dirname(folder),
            )
        installed = sorted(os.listdir(f"{pyenv}/versions"), key=lambda v: (len(v), v), reverse=True)
        versions = (
            version
            for wanted in (chosen or read_start(f"{pyenv}/version")).split()
            for version in installed
            if version == wanted or version.startswith(f"{wanted}.")
        )
        return first_in((self.real_folder(f"{pyenv}/versions/{v}/bin") for v in versions), name)
