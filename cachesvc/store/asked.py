"""What a build has asked for that not every checkout or machine answers alike.

Each Entry has this of its own build. The index has it for each command of a project, so that the
next request starts with the right things. That copy may be lost, which costs one more run.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

FORMAT = 1


class Rule(NamedTuple):
    """How make would make a text file."""

    prerequisites: tuple[str, ...] = ()  # those that are sources
    is_forced: bool = False  # it has others, so that a clean build always makes it
    is_read_early: bool = False  # by make itself or before make runs, as Makefile.in is
    is_guarded: bool = False  # a recipe or a script looks for it first, and so may leave it alone


class Asked(NamedTuple):
    """Paths are relative to the project's root, but for `beyond`."""

    programs: tuple[str, ...] = ()  # names for which the caller's PATH had to be consulted
    files: tuple[str, ...] = ()  # files and .git folders that are no sources
    rules: Mapping[str, Rule] = {}  # by target
    leftovers: tuple[str, ...] = ()  # files that it overwrites, or compiled ones that it changes
    refs: int = 0  # which of git's it sees: the flags of toolchains/git_commands.py
    place: str = ""  # why it must run at the checkout's own path
    beyond: tuple[str, ...] = ()  # paths of the host that were there, and hidden
    outdated: Mapping[str, str] = {}  # tracked targets that were made again, with their Digests
    rewritten: tuple[str, ...] = ()  # sources that it changes, which git must then look at
    search_paths: tuple[str, ...] = ()  # the variables of the interpreters that it runs
    lists_above: bool = False  # git looked for untracked files above the project's root
    packages: tuple[str, ...] = ()  # that it failed to install, since no manifest names them

    def joined(self, newer: "Asked") -> "Asked":
        def both(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(sorted({*old, *new}))

        return Asked(
            both(self.programs, newer.programs),
            both(self.files, newer.files),
            {**self.rules, **newer.rules},
            both(self.leftovers, newer.leftovers),
            self.refs | newer.refs,
            self.place or newer.place,
            both(self.beyond, newer.beyond),
            {**self.outdated, **newer.outdated},
            both(self.rewritten, newer.rewritten),
            both(self.search_paths, newer.search_paths),
            self.lists_above or newer.lists_above,
            both(self.packages, newer.packages),
        )


def from_json(fields: list[Any]) -> Asked:
    programs, files, rules, leftovers, refs, place, beyond, outdated, rewritten, *later = fields
    return Asked(
        tuple(programs),
        tuple(files),
        rules_from_json(rules),
        tuple(leftovers),
        refs,
        place,
        tuple(beyond),
        outdated,
        tuple(rewritten),
        tuple(later[0]) if later else (),
        any(later[1:2]),
        tuple(later[2]) if later[2:] else (),
    )


def rules_from_json(rules: Mapping[str, list[Any]]) -> dict[str, Rule]:
    return {target: Rule(tuple(row[0]), *row[1:4]) for target, row in rules.items()}
