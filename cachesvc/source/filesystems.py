"""Which kind of file system holds a path."""

import os
import re

TABLE = "/proc/self/mounts"


def mounted() -> dict[str, str]:
    """The kind of each mount point. Empty where the system has no such table."""
    if not os.path.exists(TABLE):
        return {}
    with open(TABLE, "rb") as file:
        rows = [line.split(" ", 3) for line in os.fsdecode(file.read()).split("\n") if line]
    return {_unescaped(row[1]) if "\\" in row[1] else row[1]: row[2] for row in rows}


def kind_of(path: str) -> str | None:
    kinds = mounted()
    while path not in kinds and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return kinds.get(path)


def _unescaped(field: str) -> str:
    """The kernel escapes only white space and backslashes."""
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)
