"""Reads the modules that a go.mod pins. go.sum would add versions that no build uses."""

import posixpath
import re
from collections.abc import Mapping

from toolchains.go.manifests import directives
from toolchains.locked import Lock, Package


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
    lock = {}
    for name, version in directives(data, "require"):
        used = replaced.get((name, version)) or replaced.get((name,)) or [name, version]
        if len(used) == 2 and name not in own:  # else it is a folder of the project
            lock[name] = Package("golang", used[0], used[1], is_direct=name not in indirect)
    return lock
