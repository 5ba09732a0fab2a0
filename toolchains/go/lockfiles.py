"""Reads the modules that a go.mod pins, with their hashes from go.sum."""

import posixpath
import re
from collections.abc import Mapping

from toolchains.go.manifests import directives
from toolchains.locked import Lock, Package, integrity_hashes

# The lines for a module's go.mod alone are of versions whose code is never built.
_SUM = re.compile(r"(?m)^(\S+) (v[^\s/]+) h1:(\S+)")


def read(path: str, texts: Mapping[str, str]) -> Lock:
    data = texts[path].encode()
    if not directives(data, "module"):
        raise ValueError("it names no module")
    mods = (text for other, text in texts.items() if posixpath.basename(other) == "go.mod")
    own = {words[0] for text in mods for words in directives(text.encode(), "module")}
    replaced = {
        tuple(words[: words.index("=>")]): words[words.index("=>") + 1 :]
        for words in directives(data, "replace")
    }
    indirect = set(re.findall(r"(\S+)[ \t]+v\S+[ \t]*//[ \t]*indirect\b", texts[path]))
    listed = texts.get(posixpath.join(posixpath.dirname(path), "go.sum"), "")
    sums = {(name, version): digest for name, version, digest in _SUM.findall(listed)}
    required = dict(directives(data, "require"))
    if not _lists_all(data):
        # go.sum has the files of each module that a build or a test uses, and may have older ones.
        newest = dict(sorted(sums, key=lambda each: _order(each[1])))
        unlisted = newest.keys() - {*required} - {words[0] for words in replaced.values()}
        required |= {name: newest[name] for name in sorted(unlisted)}
        indirect |= unlisted
    lock = {}
    for name, version in required.items():
        used = replaced.get((name, version)) or replaced.get((name,)) or [name, version]
        if len(used) == 2 and name not in own:  # else it is a folder of the project
            digest = sums.get((used[0], used[1]), "")
            lock[name] = Package(
                "golang",
                used[0],
                used[1],
                hashes=integrity_hashes(f"sha256-{digest}"),
                is_direct=name not in indirect,
            )
    return lock


def _lists_all(data: bytes) -> bool:
    """Before Go 1.17, go.mod left out what only its requirements require."""
    told = [words[0] for words in directives(data, "go")]
    return bool(told) and [*map(int, re.findall(r"\d+", told[0]))] >= [1, 17]


def _order(version: str) -> tuple[list[int], bool, list[tuple[int, int, str]]]:
    """As semantic versions are ordered."""
    release, _, before = version.partition("+")[0].partition("-")
    parts = [(0, int(x), "") if x.isdecimal() else (1, 0, x) for x in before.split(".")]
    return [*map(int, re.findall(r"\d+", release))], not before, parts
