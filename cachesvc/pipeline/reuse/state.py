"""What is known of a workspace between two builds."""

import json
from typing import NamedTuple

from cachesvc.pipeline.execute.collect import Stored
from cachesvc.pipeline.execute.differences import Differences
from cachesvc.pipeline.execute.inputs import Inputs
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.reuse.cargo.tracking import Tracking
from cachesvc.pipeline.reuse.warm.memory import Memory
from cachesvc.source.digest import encode
from cachesvc.source.tree import Node
from cachesvc.store.kept.workspaces import Workspace
from toolchains import Diagnostic

# A workspace of another version is removed, not migrated: it is only a head start.
_VERSION = 5


class State(NamedTuple):
    differences: Differences
    inputs: Inputs
    memory: Memory | None  # None if the next build must start empty
    warnings: list[Diagnostic]
    stored: Stored
    expected: list[str] | None  # what the last build that passed had made
    source_bytes: int
    tracking: Tracking | None = None  # stands in for the Memory under cargo


def save(workspace: Workspace, state: State) -> None:
    differences, inputs = state.differences, state.inputs
    converted = [
        [differences.made, *map(list, differences[1:])],
        [
            observations.questions_to_json(inputs.inside),
            observations.to_json(inputs.outside),
            list(inputs.sought),
        ],
        state.memory and state.memory.to_json(),
    ]
    workspace.save(encode([_VERSION, *converted, *state[len(converted) :]]))


def load(workspace: Workspace) -> State | None:
    version, *fields = json.loads(workspace.load() or b"[0]")
    if version != _VERSION:
        return None
    differences, inputs, memory, warnings, stored, expected, source_bytes, tracking = fields
    return State(
        Differences(differences[0], *map(set, differences[1:])),
        Inputs(
            frozenset(observations.questions_from_json(inputs[0])),
            observations.from_json(inputs[1]),
            frozenset(inputs[2]),
        ),
        memory and Memory.from_json(memory),
        [Diagnostic(*each) for each in warnings],
        {path: (stamp, Node(*node)) for path, (stamp, node) in stored.items()},
        expected,
        source_bytes,
        tracking and Tracking.from_json(tracking),
    )
