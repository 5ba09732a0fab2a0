"""Works out the least that a container must be shown to run a tool from outside /usr."""

import os

from toolchains.host_files import is_within, read_start
from toolchains.interface import ToolMounts
from toolchains.path_search import PathSearch, is_program, is_system

# The parts of an install prefix. The prefix itself is never shown: anything may lie in it.
_PREFIX_PARTS = frozenset(
    {"bin", "lib", "lib32", "lib64", "libexec", "include", "sysroot", "pyvenv.cfg"}
)
# How the names start that build tools give their own folders under lib, libexec and share.
_TOOL_FOLDERS = (
    *("gcc", "c++", "clang", "cmake", "meson", "pkgconfig"),
    *("aclocal", "autoconf", "automake", "libtool"),
)
_SHEBANG_BYTES = 256  # all that Linux reads of a #! line (BINPRM_BUF_SIZE)
_SHARED_PREFIXES = ("/", "/tmp", "/var", "/var/tmp", "/opt", "/srv", "/mnt", "/home")


class MountCollector:
    """Gathers the mounts and variables for a set of tools."""

    def __init__(self, search: PathSearch, home: str, *, with_data: bool = False) -> None:
        """`with_data` is for tools of unknown kinds, whose data may be anywhere in `share`."""
        self._search, self._with_data = search, with_data
        homes = (os.path.normpath(home), search.real_folder(home))
        local = [f"{folder}/.local" for folder in homes]
        self._shared_prefixes = {*_SHARED_PREFIXES, *homes, *local}
        self._private = (*homes, *(f"{folder}/share" for folder in local), search.root)
        self._added: set[str] = set()
        self._paths: set[str] = set()
        self.environment: dict[str, str] = {}

    def mounts(self) -> tuple[str, ...]:
        """Sorted, and with none inside another."""
        kept: list[str] = []
        for path in sorted(self._paths, key=lambda path: path.split("/")):
            if not (kept and is_within(path, kept[-1])):
                kept.append(path)
        return tuple(kept)

    def add(self, program: str) -> list[str]:
        """Shows a program. Returns the interpreters that it will look for on PATH."""
        if program in self._added or not is_program(program):
            return []
        self._added.add(program)
        if not self._search.is_outside_root(program):
            return []
        *links, real = self._search.chain(program)
        for hop in (*links, real):
            if not is_system(hop):
                self._show(hop)
                self._add_prefix(hop, real)
        if is_system(real) and not real.startswith("/usr/local/"):
            return []
        return self._add_interpreter(real)

    def add_venv_of_checkout(self, prefix: str) -> None:
        """Its links are the checkout's, so one is followed only to an installed Python."""
        for part in (f"{prefix}/{name}" for name in (*_PREFIX_PARTS, "share")):
            if os.path.exists(part) and is_within(os.path.realpath(part), prefix):
                self._paths.add(part)
        *links, real = self._search.chain(f"{prefix}/bin/python")
        library = f"{os.path.dirname(os.path.dirname(real))}/lib"
        if os.path.basename(real).startswith("python") and any(
            os.path.isfile(f"{library}/{name}/os.py") for name in _names(library)
        ):
            self.add(next((hop for hop in links if not self._search.in_root(hop)), real))

    def include(self, needed: ToolMounts) -> None:
        for path in needed.mounts:
            if not is_system(path):
                self._show(path)
        self.environment |= needed.environment

    def _add_interpreter(self, script: str) -> list[str]:
        line = read_start(script, _SHEBANG_BYTES).partition("\n")[0]
        words = line[2:].split() if line.startswith("#!") else []
        if not words or not os.path.isabs(words[0]):
            return []
        if os.path.basename(words[0]) == "env":
            return [word for word in words[1:] if word[0] != "-" and "=" not in word][:1]
        return self.add(words[0])

    def _add_prefix(self, path: str, real: str) -> None:
        prefix, folder = os.path.split(os.path.dirname(path))
        if folder not in ("bin", "sbin"):
            return
        settings = read_start(f"{prefix}/pyvenv.cfg")
        if not settings and self._search.real_folder(f"{prefix}/{folder}") != os.path.dirname(real):
            return  # only a link lives here
        if prefix in self._shared_prefixes:
            self._add_from_shared_prefix(prefix, real)
            return
        for name in _names(prefix):
            if name in _PREFIX_PARTS or _is_target_folder(prefix, name):
                self._show(f"{prefix}/{name}")
        self._show_tool_folders(f"{prefix}/share")
        if self._with_data:
            self._show(f"{prefix}/share")
        if settings:
            self._add_base_python(prefix, settings)

    def _add_base_python(self, prefix: str, settings: str) -> None:
        self.add(f"{prefix}/bin/python")
        for line in settings.splitlines():
            key, _, value = line.partition("=")
            if key.strip() == "executable":  # what a venv of copies was copied from
                self.add(value.strip())

    def _add_from_shared_prefix(self, prefix: str, program: str) -> None:
        """From a folder such as ~/.local, takes only what is plainly the tool's."""
        start = read_start(program, _SHEBANG_BYTES)
        for part in ("lib", "libexec", "share") if self._with_data else ():
            self._show(os.path.join(prefix, part, os.path.basename(program)))
        if not start.startswith("#!") or "perl" in start.partition("\n")[0]:
            for part in ("lib", "lib64", "libexec", "include", "share"):
                self._show_tool_folders(os.path.join(prefix, part))
        elif "python" in start.partition("\n")[0]:
            for name in _names(os.path.join(prefix, "lib")):
                packages = os.path.join(prefix, "lib", name, "site-packages")
                if name.startswith("python") and os.path.isdir(packages):
                    self._show(packages)
                    # Python derives this from HOME, which is another folder inside.
                    self.environment["PYTHONUSERBASE"] = prefix

    def _show_tool_folders(self, folder: str) -> None:
        for name in _names(folder):
            if name.startswith(_TOOL_FOLDERS):
                self._show(f"{folder}/{name}")

    def _show(self, path: str) -> None:
        real = self._search.real(path)
        if not os.path.exists(real) or self._search.in_root(real) or real in self._shared_prefixes:
            return
        if not any(is_within(private, each) for private in self._private for each in (path, real)):
            self._paths.add(path)


def _is_target_folder(prefix: str, name: str) -> bool:
    """A cross compiler keeps its libraries under the name of its target, as in arm-none-eabi."""
    return os.path.isdir(f"{prefix}/{name}") and any(
        os.path.exists(f"{prefix}/bin/{name}-{tool}") for tool in ("gcc", "ld", "clang")
    )


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
