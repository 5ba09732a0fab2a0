"""Tell which file of an earlier build became which of a later one.

Bundlers put a hash of the content in a file's name, and packagers a version, so the files that
changed are the very ones whose paths do not match. Equal paths always pair. The rule only decides
among files that went and files that came, so it can afford to take a name for a hash now and then.
"""

import re
from collections import defaultdict
from collections.abc import Mapping

# webpack, Parcel and Angular write hexadecimal digits; Vite and Rollup eight characters of base64,
# and esbuild eight of base32; Next.js names a folder with 21.
_HASH = re.compile(
    r"(?:^|(?<=[-._~]))([0-9a-f]{6,64}(?=[-._~]|$)|[\w-]{8}(?=\.)|[\w-]{21}(?=\.|$))"
)
_HEXADECIMAL = re.compile(r"[a-f]*[0-9][0-9a-f]*")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{3,}+[-_]?)++[0-9]*")  # as in UserList
_VERSION = re.compile(
    r"(?<=\.so\.)\d+(?:\.\d+)*$|(?<=[-_])v?\d+(?:\.\d+)+"
    r"(?:[-.]?(?:alpha|beta|a|b|rc|dev|post|snapshot|release|final|m)(?:\.?\d+)?(?![a-z])|-\d+(?=[-_.]))*"
    r"(?:\+[a-z0-9.]+?(?=-|\.[a-z]+(?:\.[a-z]z)?$))?",
    re.IGNORECASE,
)


def stem(path: str) -> str:
    """The path with a star for each hash and version, such as dist/index-*.js."""
    return "/".join(_starred(name, is_strict=True) for name in path.split("/"))


def earlier_paths(new: Mapping[str, int], old: Mapping[str, int]) -> dict[str, str]:
    """For each new path that has one, its old path. Both mappings give the files' sizes."""
    pairs = {path: path for path in new if path in old}
    came, went = (sorted(side.keys() - pairs.keys()) for side in (new, old))
    if not (came and went):
        return pairs
    stems = {path: stem(path) for path in (*came, *went)}
    known = set(stems.values())
    for path, starred in stems.items():
        # One hash in some tens reads like a word. Its partner's then shows where it stands.
        folder, slash, _ = starred.rpartition("/")
        if (loose := folder + slash + _starred(path.rpartition("/")[2], False)) in known:
            stems[path] = loose
    groups: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, paths in enumerate((came, went)):
        for path in paths:
            groups[stems[path]][side].append(path)
    for news, olds in groups.values():
        pairs |= _by_size({path: new[path] for path in news}, {path: old[path] for path in olds})
    return pairs


def _starred(name: str, is_strict: bool) -> str:
    name = _VERSION.sub("*", name)
    found = [each for each in _HASH.finditer(name) if not is_strict or _is_hash(each[1])]
    return f"{name[: found[-1].start()]}*{name[found[-1].end() :]}" if found else name


def _is_hash(word: str) -> bool:
    if _HEXADECIMAL.fullmatch(word):
        return True
    return word != word.lower() and not _WORDS.fullmatch(word)


def _by_size(new: dict[str, int], old: dict[str, int]) -> dict[str, str]:
    """For files of one stem, such as chunk-*.js: equal sizes, then the rest from the largest down.

    A chunk that only names another's new hash keeps its size. Whichever of the others grew, some
    pair grows, since those left without a partner are the smallest.
    """
    waiting = defaultdict(list)
    for path, size in old.items():
        waiting[size].append(path)
    pairs = {path: waiting[size].pop() for path, size in new.items() if waiting[size]}
    news = sorted((path for path in new if path not in pairs), key=lambda path: -new[path])
    olds = sorted((path for paths in waiting.values() for path in paths), key=lambda p: -old[p])
    return pairs | dict(zip(news, olds, strict=False))
