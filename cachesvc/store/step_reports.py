"""A Build's list of Steps, as a Blob that its record in the history names.

list = a JSON array with an object for each StepReport, slowest first
"""

import json
from collections.abc import Sequence

from cachesvc.model.result import from_fields
from cachesvc.model.steps import StepReport
from cachesvc.source.digest import encode
from cachesvc.store.store import Store

# Choices: more than anybody reads, yet one link of 20,000 objects does not make the list large.
_LONGEST_COMMAND = 2000
_MOST_CHANGED = 50


def put(store: Store, reports: Sequence[StepReport]) -> str | None:
    """Gives the Blob's Digest, or None for an empty list."""
    rows = [
        each._asdict() | {"command": cut(each.command), "changed": each.changed[:_MOST_CHANGED]}
        for each in reports
    ]
    return store.blobs.put(encode(rows)) if rows else None


def get(store: Store, digest: str) -> tuple[StepReport, ...]:
    rows = json.loads(store.blobs.get(digest))
    return tuple(from_fields(StepReport, row | {"changed": tuple(row["changed"])}) for row in rows)


def cut(command: str, longest: int = _LONGEST_COMMAND) -> str:
    """Both ends stay: one names the program, and the other often the file."""
    half = longest // 2
    is_long = len(command) > longest
    return f"{command[:half]}…{command[1 - half :]}" if is_long else command
