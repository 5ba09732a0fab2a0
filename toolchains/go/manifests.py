"""Reads go.mod and go.work files."""

import posixpath
import re

from toolchains.project_paths import join_within_root
from toolchains.records import Sources


def directives(data: bytes, verb: str) -> list[list[str]]:
    """The words of each line of a go.mod or go.work that has this verb, or is in its block."""
    found, block = [], None
    for line in data.decode("utf-8-sig", "replace").splitlines():
        words = re.findall(r'"[^"]*"|[()]|[^\s()]+', line.partition("//")[0])
        words = [word.strip('"`') for word in words]
        if words[1:] == ["("] or words == [")"]:
            block = words[0] if words[1:] else None
        elif words and (block or words[0]) == verb and words[-1] != ")":
            found.append(words if block else words[1:])
    return [words for words in found if words]


def manifests_from(sources: Sources, first: str) -> tuple[list[str], set[str], set[str]]:
    """Those that `use` and `replace` lead to, the modules required, and those in the project."""
    manifests, required, own = [first], set[str](), set[str]()
    for path in manifests:
        text = sources.read(path)
        required.update(words[0] for words in directives(text, "require"))
        own.update(words[0] for words in directives(text, "module"))
        local = [words for words in directives(text, "replace") if words[-1][:1] in (".", "/")]
        own.update(words[0] for words in local)
        for words in (*local, *directives(text, "use")):
            other = join_within_root(posixpath.dirname(path), f"{words[-1]}/go.mod")
            if other not in manifests and sources.read(other):
                manifests.append(other)
    return manifests, required, own
