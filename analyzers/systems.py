"""The systems that `--runs-on` knows by name, and what each offers a program.

The glibc rows are the highest symbol versions that each release's libraries define, as the
pep600_compliance project records them from the releases' container images. The manylinux rows are
auditwheel's policies, which keep to what every release with such a glibc has.
"""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

# Verdicts are cached under this number: raise it whenever the same files would get another one.
VERSION = 2

Number = tuple[int, ...]


class NamedSystem(NamedTuple):
    name: str
    family: Literal["glibc", "musl", "macos", "windows"]
    version: Number  # of the C library, of macOS, or of Windows NT
    highest: Mapping[str, Number] = {}  # for each prefix of symbol versions, such as GLIBCXX
    is_policy: bool = False  # a standard for wheels, which allows fewer libraries than a release


class Verdict(NamedTuple):
    reasons: tuple[str, ...] = ()  # why it would not load
    assumed: tuple[str, ...] = ()  # libraries that the system has to supply, and were not checked


_PREFIXES = ("GLIBC", "GLIBCXX", "CXXABI", "GCC", "ZLIB", "LIBATOMIC")
# GCC is the release of libgcc, since each architecture has versions of its own up to that one.
_GLIBC = {
    "ubuntu-18.04": "2.27 3.4.25 1.3.11 8 1.2.9 1.2",
    "ubuntu-20.04": "2.31 3.4.28 1.3.12 10 1.2.9 1.2",
    "ubuntu-22.04": "2.35 3.4.30 1.3.13 12 1.2.9 1.2",
    "ubuntu-24.04": "2.39 3.4.33 1.3.15 14 1.2.12 1.2",
    "ubuntu-26.04": "2.43 3.4.35 1.3.17 16 1.2.12 1.2",
    "debian-8": "2.19 3.4.20 1.3.8 4.9 1.2.7.1 1.1",
    "debian-9": "2.24 3.4.22 1.3.10 6 1.2.7.1 1.2",
    "debian-10": "2.28 3.4.25 1.3.11 8 1.2.9 1.2",
    "debian-11": "2.31 3.4.28 1.3.12 10 1.2.9 1.2",
    "debian-12": "2.36 3.4.30 1.3.13 12 1.2.12 1.2",
    "debian-13": "2.41 3.4.33 1.3.15 14 1.2.12 1.2",
    "rhel-6": "2.12 3.4.13 1.3.3 4.4 1.2.2.4 0",
    "rhel-7": "2.17 3.4.19 1.3.7 4.8 1.2.5.2 1.0",
    "rhel-8": "2.28 3.4.25 1.3.11 8 1.2.9 1.2",
    "rhel-9": "2.34 3.4.29 1.3.13 11 1.2.9 1.2",
    "rhel-10": "2.39 3.4.33 1.3.15 14 1.2.12 1.2",
    "amazonlinux-2": "2.26 3.4.24 1.3.11 7 1.2.5.2 1.2",
    "amazonlinux-2023": "2.34 3.4.33 1.3.15 14 1.2.9 1.2",
    "manylinux_2_5": "2.5 3.4.8 1.3.1 4.2 0 0",
    "manylinux_2_12": "2.12 3.4.13 1.3.3 4.4 1.2.2.4 0",
    "manylinux_2_17": "2.17 3.4.19 1.3.7 4.8 1.2.5.2 0",
    "manylinux_2_24": "2.24 3.4.22 1.3.10 6 1.2.5.2 1.2",
    "manylinux_2_26": "2.26 3.4.22 1.3.10 6 1.2.5.2 1.2",
    "manylinux_2_27": "2.27 3.4.24 1.3.11 7 1.2.9 1.2",
    "manylinux_2_28": "2.28 3.4.24 1.3.11 7 1.2.9 1.2",
    "manylinux_2_31": "2.31 3.4.28 1.3.12 10 1.2.9 1.2",
    "manylinux_2_34": "2.34 3.4.29 1.3.13 11 1.2.9 1.2",
    "manylinux_2_35": "2.35 3.4.30 1.3.13 12 1.2.9 1.2",
    "manylinux_2_36": "2.36 3.4.30 1.3.13 12 1.2.9 1.2",
    "manylinux_2_37": "2.37 3.4.30 1.3.13 12 1.2.12 1.2",
    "manylinux_2_38": "2.38 3.4.30 1.3.13 12 1.2.12 1.2",
    "manylinux_2_39": "2.39 3.4.33 1.3.15 14 1.2.12 1.2",
    "manylinux_2_40": "2.40 3.4.33 1.3.15 14 1.2.12 1.2",
    "manylinux_2_41": "2.41 3.4.33 1.3.15 14 1.2.12 1.2",
}
_MUSL = {
    **dict.fromkeys(("alpine-3.14", "alpine-3.15"), "1.2.2"),
    **dict.fromkeys(("alpine-3.16", "alpine-3.17"), "1.2.3"),
    **dict.fromkeys(("alpine-3.18", "alpine-3.19"), "1.2.4"),
    **dict.fromkeys(("alpine-3.20", "alpine-3.21", "alpine-3.22", "alpine-3.23"), "1.2.5"),
    "alpine": "1.2.5",
    # A tag gives no patch release, so it stands for the last one.
    "musllinux_1_1": "1.1.24",
    "musllinux_1_2": "1.2.5",
}
_WINDOWS = ("windows", "windows-10", "windows-11")  # all are Windows NT 10.0
_MACOS = re.compile(r"macos-((?:10\.[0-9]{1,2}|1[1-5]|2[6-9])(?:\.[0-9]{1,2}){0,2})")
_OTHER_NAMES = {
    "manylinux-1": "manylinux_2_5",
    "manylinux-2010": "manylinux_2_12",
    "manylinux-2014": "manylinux_2_17",
    "focal": "ubuntu-20.04",
    "jammy": "ubuntu-22.04",
    "noble": "ubuntu-24.04",
    "buster": "debian-10",
    "bullseye": "debian-11",
    "bookworm": "debian-12",
    "trixie": "debian-13",
}
_LIKE_RHEL = re.compile("rhel|ubi|centos(-stream)?|(rocky|alma)(linux)?|oraclelinux")
_SPELLING = re.compile(r"([a-z]+(?:-stream)?)[-_: ]?([0-9]{1,4}(?:[._][0-9]{1,4}){0,2})?")

KNOWN = (
    "ubuntu-18.04 to -26.04 (LTS), debian-8 to -13, rhel-6 to -10 (also centos, rocky, almalinux, "
    "oraclelinux), amazonlinux-2 and -2023, alpine or alpine-3.14 to -3.23, manylinux_2_5 to "
    "_2_41, manylinux2014, musllinux_1_1 and _1_2, macos-11 and its like, windows-10 and -11"
)


def named(text: str) -> NamedSystem | None:
    """In any letter case, and also as images and wheels spell it: `Ubuntu:20.04`, `rocky9`."""
    match = _SPELLING.fullmatch(text.strip().lower())
    if not match:
        return None
    word, release = match[1], (match[2] or "").replace("_", ".")
    name = f"{word}-{release}" if release else word
    if name in _OTHER_NAMES:
        name = _OTHER_NAMES[name]
    elif word in ("manylinux", "musllinux"):
        name = f"{word}_{release.replace('.', '_')}"
    major = release.partition(".")[0]
    row = _GLIBC.get(f"rhel-{major}" if _LIKE_RHEL.fullmatch(word) else name)
    is_policy = name.startswith(("manylinux", "musllinux"))
    if row:
        highest = dict(zip(_PREFIXES, map(number, row.split()), strict=True))
        return NamedSystem(name, "glibc", highest["GLIBC"], highest, is_policy)
    if name in _MUSL:
        return NamedSystem(name, "musl", number(_MUSL[name]), is_policy=is_policy)
    if _MACOS.fullmatch(name):
        return NamedSystem(name, "macos", number(release))
    return NamedSystem(name, "windows", (10,)) if name in _WINDOWS else None


def number(text: str) -> Number:
    """Without its last zeros, so that 7.0.0 equals 7."""
    return tuple(map(int, re.sub(r"(\.0+)+$", "", text).split(".")))


def dotted(version: Number) -> str:
    return ".".join(map(str, version))
