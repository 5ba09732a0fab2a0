"""Tell which file of an earlier build became which of a later one.

Bundlers put a hash of the content in a file's name, and packagers a version, so the files that
changed are the very ones whose paths do not match. Equal paths always pair. The rule only decides
among files that went and files that came, so it can afford to take a name for a hash now and then.
"""

import bisect
import re
from collections import defaultdict
from collections.abc import Mapping

# webpack, Parcel and Angular write hexadecimal digits; Vite and Rollup eight characters of base64,
# and esbuild eight of base32; Next.js names a folder with 21. Bun and .NET write 8 or 10 of base36.
_HASH = re.compile(
    r"(?:^|(?<=[-._~]))([0-9a-f]{6,64}(?=[-._~]|$)|[\w-]{8}(?=\.)|[\w-]{21}(?=\.|$)"
    r"|[0-9A-Za-z]{9,20}(?=\.))"
)
_HEXADECIMAL = re.compile(r"[a-f]*[0-9][0-9a-f]*")
_BASE36 = re.compile(r"(?:[a-z]*[0-9]+[a-z]){2}[0-9a-z]*|[0-9][0-9a-z]*[a-z][0-9a-z]*")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{3,}+[-_]?)++[0-9]*")  # as in UserList
_VERSION = re.compile(
    r"(?<=\.so\.)\d+(?:\.\d+)*$|(?<=\.)\d+(?:\.\d+)*(?=\.dylib$)|(?<=[-_])v?\d+(?:\.\d+)+"
    r"(?:-\d+-g[0-9a-f]{7,40})?(?:-dirty)?"  # from git describe
    r"(?:[-.]?(?:alpha|beta|a|b|rc|dev|post|snapshot|release|final|m)(?:\.?\d+)?(?![a-z])|-\d+(?=[-_.]))*"
    r"(?:\+[a-z0-9.]+?(?=-|\.[a-z]+(?:\.[a-z]z)?$))?",
    re.IGNORECASE,
)
_ALIKE = 0.02  # a choice: by how much of its size a chunk changes when only its imports do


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
    if _HEXADECIMAL.fullmatch(word) or _BASE36.fullmatch(word):
        return True
    if len(word) not in (8, 21):  # at any length, too many names of classes would pass
        return False
    return word != word.lower() and not _WORDS.fullmatch(word)


def _by_size(new: dict[str, int], old: dict[str, int]) -> dict[str, str]:
    """For files of one stem, such as chunk-*.js: like sizes, then the rest from the largest down.

    A chunk that only names another's new hash keeps its size, or nearly. Were those ranked too, one
    chunk's growth would be shared among all that it overtook. Whichever of the others grew, some
    pair grows, since those left without a partner are the smallest.
    """
    pairs: dict[str, str] = {}
    olds = sorted(old, key=old.__getitem__)
    news = sorted(new, key=new.__getitem__, reverse=True)
    for share in (0, _ALIKE / 10, _ALIKE):
        for path in news:
            size = new[path]
            at = bisect.bisect(olds, size, key=old.__getitem__)
            near = [(abs(old[olds[i]] - size), i) for i in (at - 1, at) if 0 <= i < len(olds)]
            if near and min(near)[0] <= share * size:
                pairs[path] = olds.pop(min(near)[1])
        news = [path for path in news if path not in pairs]
    return pairs | dict(zip(news, reversed(olds), strict=False))
