"""What is known of a workspace between two builds."""

import json
from typing import NamedTuple

from cachesvc.pipeline.execute.differences import Survey
from cachesvc.pipeline.execute.inputs import Seen
from cachesvc.pipeline.reuse.warm.memory import Memory
from cachesvc.pipeline.reuse.warm.tracking import Tracking
from cachesvc.source.digest import encode
from cachesvc.source.tree import Node
from cachesvc.store.workspaces import Workspace
from toolchains import Diagnostic

# A workspace of another version is removed, not migrated: it is only a head start.
_VERSION = 5

Stored = dict[str, tuple[str, Node]]  # outputs that are Blobs already, with their Stamps


class State(NamedTuple):
    survey: Survey
    seen: Seen
    memory: Memory | None  # None if the next build must start empty
    warnings: list[Diagnostic]
    stored: Stored
    expected: list[str] | None  # what the last build that passed had made
    source_bytes: int
    tracking: Tracking | None = None  # stands in for the Memory under cargo


def save(workspace: Workspace, state: State) -> None:
    survey, seen = state.survey, state.seen
    converted = [
        [survey.made, *map(list, survey[1:])],
        [list(seen.inside), seen.outside, list(seen.sought)],
        state.memory and state.memory.to_json(),
    ]
    workspace.save(encode([_VERSION, *converted, *state[len(converted) :]]))


def load(workspace: Workspace) -> State | None:
    version, *fields = json.loads(workspace.load() or b"[0]")
    if version != _VERSION:
        return None
    survey, seen, memory, warnings, stored, expected, source_bytes, tracking = fields
    return State(
        Survey(survey[0], *map(set, survey[1:])),
        Seen(frozenset(seen[0]), seen[1], frozenset(seen[2])),
        memory and Memory.from_json(memory),
        [Diagnostic(*each) for each in warnings],
        {path: (stamp, Node(*node)) for path, (stamp, node) in stored.items()},
        expected,
        source_bytes,
        tracking and Tracking.from_json(tracking),
    )
