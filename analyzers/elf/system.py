"""Know where the loaders of glibc and musl look when a file's own search paths fail."""

import os
import re
import sys
from typing import Literal, NamedTuple

from analyzers.elf import loader_tables
from analyzers.elf.links import Links
from analyzers.reading.binary import Binary, Damage, c_string
from analyzers.reading.files import Files

CACHE = "/etc/ld.so.cache"
_CACHE_MARK = b"glibc-ld.so.cache1.1"
_LONGEST_FOLDER_LIST = 1 << 16  # a choice: musl's list is a few lines
_GLIBC_LOADERS = ("ld-linux", "ld.so.", "ld64.so.")
_IN_MUSL = re.compile(r"lib(c|pthread|rt|m|dl|util|xnet)\.|ld-musl-")
_RUNTIME = re.compile(
    r"(lib(c|m|dl|rt|pthread|util|resolv|gcc_s|stdc\+\+|atomic)|ld|ld64|ld-linux.*)\.so(\.|$)"
)
# A library names no loader, but these give it away. musl has no libm.so, and glibc no libc.so.7.
_FOREIGN = re.compile(r"lib(m|dl|log|android|stdc\+\+)\.so|libc\.so\.(?!6\b)[0-9.]+")
_SHIPPED_ON_ANDROID = "libc++_shared.so"
_TRIPLES = {
    "x86": "i686-linux-gnu",
    "arm": "arm-linux-gnueabihf",
    "ppc": "powerpc-linux-gnu",
    "ppc64": "powerpc64-linux-gnu",
    "ppc64le": "powerpc64le-linux-gnu",
}


class System(NamedTuple):
    """The system that a file was linked for, as far as this machine has it."""

    libc: Literal["glibc", "musl", "other"]
    arch: str
    is_native: bool
    loader: str | None
    default_folders: tuple[str, ...]
    toolchain_folders: tuple[str, ...]
    is_unseen: bool = False  # it is another machine, so none of this one's libraries count

    def without_libraries(self, *folders: str) -> "System":
        """Only what ships with the file is found: through its search path, or in `folders`."""
        return self._replace(default_folders=(), toolchain_folders=folders, is_unseen=True)

    def is_the_loader(self, name: str) -> bool:
        if self.libc == "musl":  # which is its C library too
            return bool(_IN_MUSL.match(name))
        return name == os.path.basename(self.loader or "")

    def may_have(self, name: str) -> bool:
        """Tell whether a library that is not here can be taken to come with the target."""
        if self.libc == "musl":
            return self.is_the_loader(name)
        if self.libc == "other":
            return name != _SHIPPED_ON_ANDROID
        return not self.is_native and bool(_RUNTIME.match(name))


def linked_for(links: Links, arch: str, files: Files) -> System:
    loader = os.path.basename(links.loader or "")
    python = files.find(sys.executable)
    host = python and python.parsed(_target)
    is_native, known = host == links.target, files.toolchain_folders
    if (
        not loader
        and "libc.so.6" not in links.needed
        and any(map(_FOREIGN.fullmatch, links.needed))
    ):
        return System("other", arch, False, None, (), known)
    needs_musl = any(name == "libc.so" or name.startswith("libc.musl-") for name in links.needed)
    if loader.startswith("ld-musl-") or (
        needs_musl and not loader and "libc.so.6" not in links.needed
    ):
        path = links.loader or f"/lib/ld-musl-{'i386' if arch == 'x86' else arch}.so.1"
        return System("musl", arch, is_native, path, _musl_folders(path, files), known)
    if loader and not loader.startswith(_GLIBC_LOADERS):  # Android, a BSD
        return System("other", arch, False, links.loader, (), known)
    own = (f"/{multiarch(arch)}", "64" if links.target.word == "Q" else "32", "")
    folders = tuple(f"{root}/lib{end}" for end in own for root in ("", "/usr"))
    if not known and not is_native:
        known = (f"/usr/{triple(arch)}/lib",)
    return System("glibc", arch, is_native, links.loader, folders, known)


def triple(arch: str) -> str:
    return _TRIPLES.get(arch, f"{arch}-linux-gnu")


def multiarch(arch: str) -> str:
    return triple(arch).replace("i686", "i386")


def cached(files: Files, name: str) -> list[str]:
    """The paths that ldconfig has recorded for a name, for every architecture."""
    file = files.find(CACHE)
    return ((file and file.parsed(_cache)) or {}).get(name, [])


def _cache(binary: Binary) -> dict[str, list[str]]:
    data = binary.read(0, binary.size, CACHE)
    start = data.find(_CACHE_MARK)  # before glibc 2.32, a table in an older format comes first
    if start < 0:
        raise Damage(f"{CACHE} has an unknown format")
    (count,) = binary.record("=I", start + len(_CACHE_MARK), CACHE)
    paths: dict[str, list[str]] = {}
    for *places, processor_features in binary.table("=4xII4xQ", start + 48, count, CACHE):
        name, path = (os.fsdecode(c_string(data, start + at)) for at in places)
        if not processor_features:
            paths.setdefault(name, []).append(path)
    return paths


def _target(binary: Binary) -> loader_tables.Target:
    """Not through lief, which would copy the whole of Python to read its header."""
    return loader_tables.image(binary).target


def _musl_folders(loader: str, files: Files) -> tuple[str, ...]:
    prefix = os.path.dirname(os.path.dirname(loader)).rstrip("/")
    file = files.find(f"{prefix}/etc/{os.path.basename(loader).partition('.so')[0]}.path")
    listed = file and file.parsed(_folder_list)
    return ("/lib", "/usr/local/lib", "/usr/lib") if listed is None else listed


def _folder_list(binary: Binary) -> tuple[str, ...]:
    data = binary.read(0, min(binary.size, _LONGEST_FOLDER_LIST), "musl's list of folders")
    return tuple(filter(None, re.split("[:\n]", os.fsdecode(data))))
