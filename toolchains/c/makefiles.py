"""What make says of its rules, and which of the caller's variables a Makefile would take."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

MAKES = ("make", "gmake")
# Print the rules as they stand after all goals were considered, and run no recipe.
_PRINTING = ("--print-data-base", "--just-print", "--keep-going")

# The layout is that of print_file in GNU make's file.c, from 3.82 to 4.4.
_DATABASE = r"(?m)^# Make data base, printed on "
_RULE = r"(?m)^([^#\t\n][^\n]*?)::?((?: [^\n]*)?)\n#  "
_RECIPE = r"(?m)^#  (?:recipe|commands) to execute.*\n(?:\t\s*\n)*\t[ \t]*\S"
_PHONY = "\n#  Phony target"

_USED = r"(?m)(?<!\$)\$[({]([A-Za-z_]\w*)[)}:]|^[ \t]*ifn?def[ \t]+(\w+)|(\w+)[ \t]*[?+]="
_SET = r"(?m)^ *(?:(?:export|override) +)*(\w+)[ \t]*[:!]*="


class MakeRule(NamedTuple):
    """Paths are absolute."""

    target: str
    prerequisites: tuple[str, ...]  # less those that only give an order


def asking(argv: Sequence[str], *, recurse: bool) -> tuple[str, ...] | None:
    """The words that have this run of make print its rules. None if they cannot concern sources."""
    if "-" in argv or any("CMakeFiles/" in word for word in argv):
        return None
    return *argv, *_PRINTING, *(() if recurse else ("MAKE=:",))


def rules_in(printed: str) -> Iterator[MakeRule]:
    """The files that have a recipe."""
    for database in re.split(_DATABASE, printed)[1:]:
        variables, _, files = database.partition("\n# Files\n")
        folder = re.search(r"(?m)^CURDIR := (.*)", variables)
        for block in files.split("\n\n") if folder else ():
            rule = re.search(_RULE, block)
            if folder and rule and _PHONY not in block and re.search(_RECIPE, block):
                names = rule[1], *rule[2].partition(" | ")[0].split()
                target, *rest = (os.path.normpath(os.path.join(folder[1], each)) for each in names)
                yield MakeRule(target, tuple(rest))


def open_variables(makefiles: Sequence[str]) -> set[str]:
    """Those that are used, and that no plain assignment overrides."""
    used = {"".join(names) for text in makefiles for names in re.findall(_USED, text)}
    return used - {name for text in makefiles for name in re.findall(_SET, text)}
