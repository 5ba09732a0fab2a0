"""The little that has to be read from a build script's text, because no trace shows it."""

import os
import re
from collections.abc import Callable, Collection, Iterator

_RULE = r"(?m)^([^\s#:=][^\n#:=]*)::?(?!=)([^\n#;=]*)(?:;|\n\t)"
_WILDCARD = r"wildcard\s(?:[^(){}]|[({][^(){}]*[)}])*"  # with its argument
_HIDDEN_CHANNEL = r"(?m)^ *(?:override +)?export\b|^\.EXPORT_ALL_VARIABLES|\$[({]file\s+>"


def globs_in(makefile: str) -> set[str]:
    """Patterns for the last part of each name that make may look for by itself, unseen."""
    globs = set()
    for line in makefile.replace("\\\n", " ").splitlines():
        asks = "wildcard" in line or "realpath" in line
        if asks or not line.startswith("\t"):
            text = line[line.find("wildcard") + 8 :] if "wildcard" in line else line.split("#")[0]
            words = re.split(
                r"[\s(),:='\"]+", re.sub(r"\$\([\w.-]+\)|\$\{[\w.-]+\}|\$\w", "\0", text)
            )
            globs |= {
                word.rpartition("/")[2].replace("\0", "*")
                for word in words
                if word and (asks or "*" in word.replace("$*", ""))
            }
    return globs


def hidden_globs_in(makefiles: Collection[str]) -> set[str]:
    """Those whose matches may reach a command by its environment or by a file of options.

    A wildcard that is all variables may match anything, unless it only names files to include.
    """
    if not any(re.search(_HIDDEN_CHANNEL, text) for text in makefiles):
        return set()
    lines = (line for text in makefiles for line in text.replace("\\\n", " ").splitlines())
    asking = "\n".join(line for line in lines if re.search(r"\$[({](?:wildcard|shell)\s", line))
    wildcards = (
        found
        for line in asking.splitlines()
        if not re.match(r"\s*[-s]?include\s", line)
        for found in re.findall(_WILDCARD, line)
    )
    return {glob for glob in globs_in(asking) if glob.strip("*.$")} | {
        glob for text in wildcards for glob in globs_in(text)
    }


def asks_sizes(path: str, read: Callable[[str], str]) -> bool:
    """Whether a CMake or Meson script asks for a size, which a trace shows as a mere look."""
    is_script = path.endswith(("/CMakeLists.txt", ".cmake", "/meson.build"))
    return is_script and bool(re.search(r"(?i)\bfile\s*\(\s*size\b|\.size\s*\(", read(path)))


def rules_among(makefile: str, folder: str, paths: Collection[str]) -> Iterator[tuple[str, str]]:
    """Targets with a recipe and their prerequisites, where both are among `paths`."""
    for targets, prerequisites in re.findall(_RULE, makefile.replace("\\\n", " ")):
        wanted = [os.path.normpath(os.path.join(folder, w)) for w in prerequisites.split()]
        for word in targets.split():
            before, percent, after = os.path.normpath(os.path.join(folder, word)).partition("%")
            for path in paths if percent else [before] * (before in paths):
                if path.startswith(before) and path.endswith(after):
                    stem = path[len(before) : len(path) - len(after)]
                    named = (each.replace("%", stem) for each in wanted)
                    yield from ((path, each) for each in named if each in paths)
