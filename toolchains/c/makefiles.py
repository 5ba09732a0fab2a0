"""The rules that a Makefile spells out, for the note on generated files that are out of date."""

import os
import re
from collections.abc import Collection, Iterator

_RULE = r"(?m)^([^\s#:=][^\n#:=]*)::?(?!=)([^\n#;=]*)(?:;|\n\t)"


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
