"""Tell whether an ELF file would load on a named system, or in a sysroot.

A named system is known by its C library and the highest versions of its runtime libraries. Any
other library must ship with the program: a yes is given only where it can be shown. In a sysroot,
the libraries are there to be read, so every symbol is bound as the loader would bind it.
"""

import os
import re
from collections.abc import Iterator

from lief import ELF

from analyzers.advice.subject import abridged
from analyzers.elf import links as elf_links
from analyzers.elf import loader
from analyzers.elf import system as elf_system
from analyzers.elf.links import Import, Links, Parsed
from analyzers.elf.loader import Loaded, Process
from analyzers.elf.system import System
from analyzers.reading.binary import Binary
from analyzers.reading.files import Files
from analyzers.report import Report
from analyzers.systems import NamedSystem, Number, Verdict, dotted, number

_NUMBERED = re.compile(r"([A-Z]+)_([0-9]{1,6}(?:\.[0-9]{1,6}){0,3})")
# Versions that mark a feature, and the first numbered version that every release has it with.
_MARKS = {
    "GLIBC_ABI_DT_RELR": "GLIBC_2.36",
    "GLIBC_ABI_GNU_TLS": "GLIBC_2.42",
    "GLIBC_ABI_GNU2_TLS": "GLIBC_2.42",
    "GLIBC_ABI_DT_X86_64_PLT": "GLIBC_2.42",
    "CXXABI_TM_1": "CXXABI_1.3.7",
    "CXXABI_FLOAT128": "CXXABI_1.3.9",
}
# Some architectures have a second series, such as GLIBCXX_LDBL_3.4.21 and CXXABI_ARM_1.3.3.
_SERIES = re.compile(r"_(LDBL|IEEE128|ARM)_")
_RUNTIME = re.compile(
    r"lib(c|m)\.so\.6|lib(dl|resolv)\.so\.2|libpthread\.so\.0|libstdc\+\+\.so\.6|ld(64|-linux.*)?"
    r"\.so\.[0-9]|lib(rt|util|anl|nsl|gcc_s|atomic|z)\.so\.1"
)
_FIRST_GLIBC_WITH = {"libmvec.so.1": (2, 22)}
# What manylinux allows beyond the runtime, though no version of them is known.
_DESKTOP = re.compile(
    r"lib(X11|Xext|ICE|SM)\.so\.6|lib(Xrender|GL|expat)\.so\.1|libg(lib|object|thread)-2\.0\.so\.0"
)
# Common packages, by the names that their libraries have in Debian 12. They are only ever assumed,
# and listed. Old releases lack some, and Alpine is not built on systemd, SELinux or libxcrypt.
_PACKAGED = re.compile(
    r"lib(gomp|uuid|acl|attr|blkid|fontconfig|xcb)\.so\.1|lib(sqlite3|pam)\.so\.0"
    r"|lib(cap|asound)\.so\.2|libcurl\.so\.4|libfreetype\.so\.6"
)
_PACKAGED_LATER = re.compile(
    r"lib(zstd|udev|mount)\.so\.1|lib(pcre2-8|systemd)\.so\.0|liblzma\.so\.5|libgmp\.so\.10"
)
_LATER_GLIBC = (2, 27)  # a choice: the releases of 2018 and since
_NOT_WITH_MUSL = ("libcrypt.so.1", "libselinux.so.1", "libsystemd.so.0", "libudev.so.1")
# A release has the OpenSSL of its time, as in Prisma's tables of platforms. For each, the first
# glibc that came with it; and the releases that their C library does not tell from others.
_OPENSSL = {"3": (2, 34), "1.1": (2, 27)}
_OPENSSL_1_1 = ("debian-9", "alpine-3.14", "alpine-3.15", "alpine-3.16")
_ALPINE_PACKAGES = ("libstdc++.so.6", "libgcc_s.so.1", "libatomic.so.1")
# From musl's release notes. It has no symbol versions, so the names are all there is to go by.
_NEW_IN_MUSL: dict[Number, tuple[str, ...]] = {
    (1, 2, 2): ("_Fork", "reallocarray", "gettid", "tcgetwinsize", "tcsetwinsize"),
    (1, 2, 3): ("qsort_r", "pthread_getname_np"),
    (1, 2, 5): ("statx", "preadv2", "pwritev2"),
    (1, 2, 6): ("renameat2", "posix_getdents"),
}
_TIME64 = re.compile(r"__\w+_?time64(_r)?")  # on machines of 32 bits, since 1.2.0
_FIRST_MUSL_THAT_UNPACKS = (1, 2, 4)
_LINUX_MACHINES = ("x86", "arm", "aarch64", "ppc64", "s390x", "riscv64", "loongarch64", "mips")
_LINUX_ABIS = (0, 3)  # System V, and GNU
_OTHER_SYSTEMS = ("FreeBSD", "NetBSD", "OpenBSD", "Android")  # as owners of a note


def numbered(version: str) -> tuple[str, str] | None:
    """The prefix and the number of a symbol version, if it has or stands for one."""
    match = _NUMBERED.fullmatch(_SERIES.sub("_", _MARKS.get(version, version)))
    return (match[1], match[2]) if match else None


def lacking_versions(process: Process, system: System) -> Iterator[tuple[Loaded, Loaded, str]]:
    """Yield a file, a library that was found for it, and a version that stops the loader."""
    if system.libc != "glibc":  # musl does not look at versions
        return
    for user in (process.artifact, *process.libraries):
        for name, version in user.links.versions if user.links else ():
            library = process.by_name.get(name)
            # Of a library that has no versions at all, glibc only warns.
            defined = library and library.links and library.links.defined_versions
            if library and defined and version not in defined:
                yield user, library, version


def on_system(binary: Binary, files: Files, report: Report, named: NamedSystem) -> Verdict:
    links, other = _links_and_other_system(elf_links.parse(binary), report)
    system = elf_system.linked_for(links, report.arch or "", files)
    if reason := other or _wrong_loader(links, system, named, files):
        return Verdict((reason,))
    if named.family == "musl":  # a library that names no C library loads with either
        system = system._replace(libc="musl")
    process = loader.load(files, links, system.without_libraries())
    if not links.loader and _is_loaded_by_another(process, files):
        process = loader.load(files, links, system.without_libraries(files.origin))
    absent = [each for each in process.libraries if not each.file]
    assumed = [each.name for each in absent if _is_assumed(each.name, named)]
    lacks = "does not allow" if named.is_policy else "is not known to have"
    reasons = [
        f"{_who(each.parent)} needs {each.name}, which does not ship with it and which "
        f"{named.name} {lacks}."
        for each in absent
        if each.name not in assumed and not _is_runtime(each.name, named, system)
    ]
    for user in _private(process):
        check = _too_new_for_musl if named.family == "musl" else _too_new_for_glibc
        reasons += check(user, process, named)
    reasons += _unbound(process, system, is_complete=False)
    return Verdict(tuple(reasons), tuple(assumed))


def in_sysroot(binary: Binary, files: Files, report: Report) -> Verdict:
    found = elf_links.parse(binary)
    links = elf_links.links_in(found)
    del found
    system = elf_system.linked_for(links, report.arch or "", files)._replace(toolchain_folders=())
    if links.loader:
        file = files.find(links.loader)
        own = file and file.parsed(elf_links.links)
        if not own or own.target != links.target:
            return Verdict((f"It needs the loader {links.loader}, which the sysroot lacks.",))
    process = loader.load(files, links, system)
    absent = [each for each in process.libraries if not each.file]
    reasons = [
        f"{_who(each.parent)} needs {each.name} for {system.arch}, which neither ships with it nor "
        "is in the sysroot."
        for each in absent
    ]
    # A library may leave symbols to the program that loads it.
    reasons += _unbound(process, system, is_complete=bool(links.loader) and not absent)
    return Verdict(tuple(reasons))


def _links_and_other_system(found: Parsed, report: Report) -> tuple[Links, str | None]:
    links, file = elf_links.links_in(found), found.file
    notes = (bytes(each.content) for each in file.segments if each.type == ELF.Segment.TYPE.NOTE)
    owners = [name for note in notes for name in _OTHER_SYSTEMS if name.encode() + b"\0" in note]
    if report.flash_size is not None:
        return links, "It is firmware, built for no operating system."
    if owners:
        return links, f"It was built for {owners[0]}."
    abi = file.header.identity[7]
    if abi not in _LINUX_ABIS or not (report.arch or "").startswith(_LINUX_MACHINES):
        return links, f"It was built for {report.arch} with OS ABI {abi}, which is not Linux."
    return links, None


def _wrong_loader(links: Links, system: System, named: NamedSystem, files: Files) -> str | None:
    uses_glibc = "libc.so.6" in links.needed or any(v[:6] == "GLIBC_" for _, v in links.versions)
    path = links.loader
    if system.libc == "glibc" and not path and not uses_glibc:
        return None
    if system.libc not in ("other", named.family):
        through = path or next((name for name in links.needed if name.startswith("libc.")), "")
        return (
            f"It was linked with {system.libc}{f' ({through})' if through else ''}, but "
            f"{named.name} has {named.family}. Link it statically, or build it for {named.family}."
        )
    if not path or (system.libc != "other" and os.path.dirname(path) in ("/lib", "/lib64")):
        return None
    shipped = files.find(path)
    if shipped and shipped.is_output:
        return None
    return f"It needs the loader {path}, which {named.name} does not have."


def _is_loaded_by_another(process: Process, files: Files) -> bool:
    """Then it inherits that file's search path, as the libraries that a wheel brings do."""
    if all(each.file or _RUNTIME.fullmatch(each.name) for each in process.libraries):
        return False
    own = (process.artifact.name, os.path.basename(files.artifact.path))
    others = (file.parsed(elf_links.links) for file in files.other_outputs())
    return any(name in own for links in others if links for name in links.needed)


def _is_runtime(name: str, named: NamedSystem, system: System) -> bool:
    if named.family == "musl":
        return system.is_the_loader(name) or name == "libz.so.1"
    if name in _FIRST_GLIBC_WITH:
        return named.version >= _FIRST_GLIBC_WITH[name]
    return bool(_RUNTIME.fullmatch(name))


def _is_assumed(name: str, named: NamedSystem) -> bool:
    if named.is_policy:
        return named.family == "glibc" and bool(_DESKTOP.fullmatch(name))
    is_musl = named.family == "musl"
    if name.startswith(("libssl.so.", "libcrypto.so.")):
        had = (each for each, first in _OPENSSL.items() if is_musl or named.version >= first)
        own = "1.1" if named.name in _OPENSSL_1_1 else next(had, None)
        return name.partition(".so.")[2] == own
    if is_musl and name in _NOT_WITH_MUSL:
        return False
    if _PACKAGED_LATER.fullmatch(name):
        return is_musl or named.version >= _LATER_GLIBC
    own_packages = _ALPINE_PACKAGES if is_musl else _NOT_WITH_MUSL
    return name in own_packages or bool(_DESKTOP.fullmatch(name) or _PACKAGED.fullmatch(name))


def _too_new_for_glibc(user: Loaded, process: Process, named: NamedSystem) -> Iterator[str]:
    assert user.links is not None
    # auditwheel holds a weak version against a wheel too.
    versions = user.links.versions + (user.links.weak_versions if named.is_policy else ())
    for name, version in sorted(versions, key=_newest_first):
        library = process.by_name.get(name)
        if (library and library.file) or not (
            _RUNTIME.fullmatch(name) or name in _FIRST_GLIBC_WITH
        ):
            continue
        prefix, wanted = numbered(version) or ("", "")
        if prefix not in named.highest:  # such as GLIBC_PRIVATE
            yield f"{_needing(user, name, version)}, which {named.name} does not promise."
        elif number(wanted) > named.highest[prefix]:
            highest = named.highest[prefix]
            has = f"only up to {prefix}_{dotted(highest)}" if any(highest) else "no such version"
            yield f"{_needing(user, name, version)}, but {named.name} has {has}."


def _newest_first(need: tuple[str, str]) -> tuple[str, list[int]]:
    prefix, version = numbered(need[1]) or ("", "0")
    return prefix, [*(-part for part in number(version)), 0]


def _too_new_for_musl(user: Loaded, process: Process, named: NamedSystem) -> Iterator[str]:
    assert user.links is not None
    has = f"{named.name} has musl {dotted(named.version)}"
    needs_unpacking = user.links.packs_relocations and user.links.needed
    if needs_unpacking and named.version < _FIRST_MUSL_THAT_UNPACKS:
        yield f"{_who(user)} needs musl 1.2.4 for its packed relocations, but {has}."
    wanted = {each.name for each in _imports(user) if not each.is_weak}
    added = {**_NEW_IN_MUSL, (1, 2): tuple(filter(_TIME64.fullmatch, wanted))}
    for version, names in sorted(added.items(), reverse=True):
        late = [name for name in wanted.intersection(names) if version > named.version]
        if late := [name for name in late if not _is_defined(process, name, None)]:
            yield f"{_who(user)} needs musl {dotted(version)} for {_listed(late)}, but {has}."


def _unbound(process: Process, system: System, *, is_complete: bool) -> Iterator[str]:
    """The versions and symbols that the libraries which were found do not have.

    Unless the process `is_complete`, a symbol with no version may come from elsewhere.
    """
    lacking = set()
    for user, library, version in lacking_versions(process, system):
        lacking.add(version)
        assert library.file is not None
        yield f"{_needing(user, library.name, version)}, which {library.file.path} lacks."
    for user in _private(process):
        unbound = []
        for name, needed, wanted, is_weak in _imports(user):
            source = process.by_name.get(needed) if needed else None
            if is_weak or wanted in lacking or not (is_complete or (source and source.file)):
                continue
            if not _is_defined(process, name, wanted if system.libc == "glibc" else None):
                unbound.append(f"{name}@{wanted}" if wanted else name)
        if unbound:
            yield f"{_who(user)} needs {_listed(unbound)}, which none of its libraries defines."


def _is_defined(process: Process, name: str, version: str | None) -> bool:
    for each in (*process.libraries, process.artifact):
        exports = each.file and each.file.parsed(elf_links.versioned_exports)
        versions = exports.get(name) if exports else None
        if versions and (version is None or version in versions or None in versions):
            return True
    return False


def _private(process: Process) -> list[Loaded]:
    return [each for each in (process.artifact, *process.libraries) if each.is_private]


def _imports(user: Loaded) -> tuple[Import, ...]:
    return (user.file and user.file.parsed(elf_links.versioned_imports)) or ()


def _needing(user: Loaded, library: str, version: str) -> str:
    names = [e.name for e in _imports(user) if (e.library, e.version) == (library, version)]
    return f"{_who(user)} needs {version} of {library}" + (f" for {_listed(names)}" * bool(names))


def _listed(names: list[str]) -> str:
    return abridged(sorted(names))


def _who(user: Loaded | None) -> str:
    return user.name if user and user.parent else "It"
