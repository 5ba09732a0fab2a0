"""Which kind of file system holds a path."""

import os
import re

TABLE = "/proc/self/mounts"


def mounted() -> dict[str, str]:
    """The kind of each mount point. Empty where the system has no such table."""
    if not os.path.exists(TABLE):
        return {}
    with open(TABLE, "rb") as file:
        rows = [line.split(b" ") for line in file]
    return {os.fsdecode(_unescaped(row[1])): os.fsdecode(row[2]) for row in rows}


def kind_of(path: str) -> str | None:
    kinds = mounted()
    while path not in kinds and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return kinds.get(path)


def _unescaped(field: bytes) -> bytes:
    if b"\\" not in field:  # a hit does not pay for compiling the pattern
        return field
    return re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), field)
