"""Carry over the warnings of what a warm build did not repeat."""

import re
from collections.abc import Collection, Sequence

from cachesvc.pipeline.reuse.warm.memory import Memory
from cachesvc.sandbox.spec import WORKSPACE
from toolchains import Diagnostic


def warned_units(warnings: Sequence[Diagnostic]) -> set[str]:
    return {f"{WORKSPACE}/{warning.unit}" for warning in warnings if warning.unit}


def still_standing(
    warnings: Sequence[Diagnostic], memory: Memory, undone: Collection[str]
) -> list[Diagnostic]:
    """Those that came from no Invocation in `undone`. Such a one speaks in the new log."""
    paths = {
        path.removeprefix(WORKSPACE + "/")
        for name in undone
        for path in (*memory.plain[name].reads, *memory.plain[name].writes)
    }
    names = {path.rpartition("/")[2] for path in paths}
    # A linker names a source or an object, and seldom the program that it was linking.
    linked = {
        path.removeprefix(WORKSPACE + "/")
        for plain in memory.plain.values()
        if any(each.removeprefix(WORKSPACE + "/") in paths for each in plain.writes)
        for path in plain.reads
    }

    def is_outdated(warning: Diagnostic) -> bool:
        if warning.unit:
            return warning.unit in paths
        if warning.file:
            return warning.file in linked
        return not names.isdisjoint(re.split(r"[\s/:()'`]+", warning.message))

    return [warning for warning in warnings if not is_outdated(warning)]
