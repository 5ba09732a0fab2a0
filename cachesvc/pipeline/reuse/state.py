"""What is known of a workspace between two builds."""

import json
from typing import NamedTuple

from cachesvc.pipeline.execute.collect import Stored
from cachesvc.pipeline.execute.differences import Differences
from cachesvc.pipeline.execute.inputs import Inputs
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.reuse.cargo.tracking import Tracking
from cachesvc.source.digest import encode
from cachesvc.source.tree import Node
from cachesvc.store.kept.workspaces import Workspace

# A workspace of another version is removed, not migrated: it is only a head start.
_VERSION = 6

Prebuilt = tuple[tuple[str, str], ...]  # as in an Entry's Details


class State(NamedTuple):
    differences: Differences
    inputs: Inputs
    stored: Stored
    prebuilt: Prebuilt = ()
    source_bytes: int = 0
    emptied_ns: int = 0  # when it last held only the sources
    stamps: str = ""  # a Digest of the Stamps of all that was made, when it was put back
    tracking: Tracking | None = None  # if cargo ran

    @staticmethod
    def blank() -> "State":
        return State(Differences.blank(), Inputs(frozenset(), {}, frozenset()), {})


def save(workspace: Workspace, state: State) -> None:
    differences, inputs = state.differences, state.inputs
    converted = [
        [differences.made, *map(list, differences[1:])],
        [
            observations.questions_to_json(inputs.inside),
            observations.to_json(inputs.outside),
            list(inputs.sought),
        ],
    ]
    workspace.save(encode([_VERSION, *converted, *state[len(converted) :]]))


def load(workspace: Workspace) -> State | None:
    version, *fields = json.loads(workspace.load() or b"[0]")
    if version != _VERSION:
        return None
    differences, inputs, stored, prebuilt, source_bytes, emptied_ns, stamps, tracking = fields
    return State(
        Differences(differences[0], *map(set, differences[1:])),
        Inputs(
            frozenset(observations.questions_from_json(inputs[0])),
            observations.from_json(inputs[1]),
            frozenset(inputs[2]),
        ),
        {path: (stamp, Node(*node)) for path, (stamp, node) in stored.items()},
        tuple(map(tuple, prebuilt)),
        source_bytes,
        emptied_ns,
        stamps,
        tracking and Tracking.from_json(tracking),
    )
