"""What git tracks and ignores, read from its files without starting git.

Running git would cost a hit its speed, and would run whatever an untrusted .git/config names.
The index's format is described in git's gitformat-index(5).
"""

import os
import re
import struct
from bisect import bisect_left
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError

_STAT_BYTES = 40  # the ten 32-bit fields that open an entry
_EXTENDED = 0x4000  # the bit of an entry's flags that announces 16 more
_MOST_TEXT_BYTES = 1 << 20  # a choice: far more than a real .git/config, which is untrusted
_MOST_PATTERN_BYTES = 1 << 23  # a choice: room for a generated list of 100,000 paths
_CONFIG_VARIABLES = (
    *("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"),
    *("GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT"),
)


class Ignores(NamedTuple):
    """What decides, beside its .gitignore files, which files a repository ignores."""

    texts: tuple[bytes, ...] = ()  # of the global file, then of info/exclude
    ignores_case: bool = False
    loose_stars: bool = False  # before git 2.52, the stars of `foo**/bar` cross folders


def find_top(folder: str) -> str | None:
    """The nearest folder, from this one upwards, that holds `.git`."""
    while not os.path.lexists(os.path.join(folder, ".git")):
        folder, name = os.path.split(folder)
        if not name:
            return None
    return folder


def dot_git_of(path: str) -> str:
    """The outermost `.git` that this path is or lies in, as `a/.git` for `a/.git/HEAD`, or ""."""
    before, found, _ = f"/{path}/".partition("/.git/")
    return f"{before}/.git"[1:] if found else ""


def git_folder(top: str) -> str:
    """In a worktree or a submodule, `.git` is a file that names the real folder."""
    path = os.path.join(top, ".git")
    pointer = _text(path)
    return os.path.join(top, pointer.removeprefix("gitdir: ")) if pointer else path


def common_folder(top: str) -> str:
    """The folder that all worktrees of a repository share."""
    folder = git_folder(top)
    return os.path.realpath(os.path.join(folder, _text(os.path.join(folder, "commondir"))))


def index_path(top: str) -> str:
    return os.path.join(git_folder(top), "index")


def shallow_commits(common: str) -> str:
    """The lines that name the commits whose parents a shallow clone lacks."""
    text = "" if os.path.islink(path := f"{common}/shallow") else _text(path)
    return "".join(f"{each}\n" for each in re.findall(r"(?m)^[0-9a-f]{40,64}$", text))


def submodule_paths(listing: str) -> list[str]:
    """Those that the .gitmodules file at this path names."""
    text = os.fsdecode(read_patterns(listing))
    return [
        path for path in re.findall(r'(?mi)^[ \t]*path[ \t]*=[ \t]*"?(.*?)"?\s*$', text) if path
    ]


def config_variables() -> dict[str, str]:
    """The part of the environment that decides what git's config comes to."""
    variables = {name: os.environ[name] for name in _CONFIG_VARIABLES if name in os.environ}
    if "GIT_CONFIG_COUNT" in variables:
        numbered = ("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_")
        variables |= {name: text for name, text in os.environ.items() if name.startswith(numbered)}
    return variables


def read_patterns(path: str) -> bytes:
    """A file of ignore patterns. What is no regular file, such as a FIFO, holds none."""
    if not os.path.isfile(path):
        return b""
    with open(path, "rb", opener=_open_without_waiting) as file:
        size = os.fstat(file.fileno()).st_size
        if size > _MOST_PATTERN_BYTES:
            raise CachesvcError(
                "bad_ignore_file",
                f"{path} holds more than {_MOST_PATTERN_BYTES >> 20} MiB of ignore patterns.",
                hint="Shorten it: one pattern can name a whole folder.",
            )
        return file.read(size) or b""


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def read_tracked(top: str) -> bytes:
    """The tracked paths, sorted and joined by NUL."""
    config = _text(os.path.join(common_folder(top), "config"))
    hash_size = 32 if re.search(r"(?i)objectformat\s*=\s*sha256", config) else 20
    try:
        return b"\0".join(sorted(set(_index_paths(index_path(top), hash_size)) - {b""}))
    except (OSError, ValueError, IndexError, struct.error) as error:
        raise CachesvcError(
            "bad_git_index",
            f"Cannot read {index_path(top)}: {error}.",
            hint="See what `git status` says of it.",
        ) from error


class Tracked:
    """The paths that one repository tracks, asked for by absolute path."""

    def __init__(self, top: str, joined: bytes) -> None:
        self._skip = len(top) + 1
        self._paths = joined.split(b"\0")

    def has(self, path: str) -> bool:
        relative = os.fsencode(path[self._skip :].replace(os.sep, "/"))
        return self._from(relative) == relative

    def has_within(self, folder: str) -> bool:
        prefix = os.fsencode(folder[self._skip :].replace(os.sep, "/")) + b"/"
        return self._from(prefix).startswith(prefix) or self.has(folder)

    def _from(self, path: bytes) -> bytes:
        at = bisect_left(self._paths, path)
        return self._paths[at] if at < len(self._paths) else b""


def _index_paths(path: str, hash_size: int, *, shared: bool = False) -> list[bytes]:
    if not os.path.isfile(path):
        return []
    with open(path, "rb") as file:
        data = file.read()
    magic, version, count = struct.unpack_from(">4sII", data)
    if magic != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not a git index of version 2, 3 or 4")
    paths, name, at = [], b"", 12
    for _ in range(count):
        start = at + _STAT_BYTES + hash_size
        start += 4 if (data[start] << 8) & _EXTENDED else 2
        if version == 4:
            dropped, start = _varint(data, start)
            end = data.index(0, start)
            name, at = name[: len(name) - dropped] + data[start:end], end + 1
        else:
            end = data.index(0, start)
            name, at = data[start:end], at + ((end - at + 8) & ~7)
        paths.append(name)
    while not shared and at + 8 <= len(data) - hash_size:
        signature, size = struct.unpack_from(">4sI", data, at)
        if signature == b"link":
            paths += _shared_paths(os.path.dirname(path), data[at + 8 : at + 8 + size], hash_size)
        at += 8 + size
    return paths


def _shared_paths(folder: str, link: bytes, hash_size: int) -> list[bytes]:
    """What a split index keeps of its shared part. An entry that it replaces keeps its path."""
    base = os.path.join(folder, "sharedindex." + link[:hash_size].hex())
    paths = _index_paths(base, hash_size, shared=True)
    if len(link) == hash_size:
        return paths
    deleted = _bits(link[hash_size:], len(paths))
    return [path for path, bit in zip(paths, deleted, strict=True) if bit == "0"]


def _bits(bitmap: bytes, count: int) -> str:
    """The first `count` bits of an EWAH bitmap.

    After two 32-bit sizes come 64-bit words. From its lowest bit up, a marker word holds a bit,
    how many words are filled with it (32 bits), and how many literal words follow (31 bits).
    """
    (length,) = struct.unpack_from(">I", bitmap, 4)
    words, at = struct.unpack_from(f">{length}Q", bitmap, 8), 0
    bits = ""
    while at < length and len(bits) < count:
        marker = words[at]
        filled, literal = (marker >> 1) & 0xFFFF_FFFF, marker >> 33
        bits += str(marker & 1) * min(64 * filled, count)
        bits += "".join(f"{word:064b}"[::-1] for word in words[at + 1 : at + 1 + literal])
        at += 1 + literal
    return bits[:count].ljust(count, "0")


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = data[at] & 0x7F
    while data[at] & 0x80:
        at += 1
        value = ((value + 1) << 7) | (data[at] & 0x7F)
    return value, at + 1


def _text(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(_MOST_TEXT_BYTES)).strip()
    except PermissionError:
        return ""
