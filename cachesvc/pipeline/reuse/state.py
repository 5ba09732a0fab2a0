"""What is known of a workspace between two builds."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from cachesvc.pipeline.execute.collect import Kept, Stored
from cachesvc.pipeline.execute.differences import Differences
from cachesvc.pipeline.execute.inputs import Inputs
from cachesvc.pipeline.execute.rules import Makefiles
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.reuse.cargo.tracking import Tracking
from cachesvc.source.tree import Node
from cachesvc.store.asked import rules_from_json
from cachesvc.store.kept.workspaces import Workspace

# A workspace of another version is removed, not migrated: it is only a head start.
_VERSION = 9


class Division(NamedTuple):
    """Of a build that was followed by tests. A Patch changes no names, so it holds after one."""

    own: list[str]  # the paths that only the tests made
    shared: list[str]  # those of the build's that the tests changed or removed
    ran_a_test: bool  # they ran some program besides build tools

    def of_build(self, made: Iterable[str]) -> set[str]:
        return {*made, *self.shared}.difference(self.own)


class State(NamedTuple):
    differences: Differences
    inputs: Inputs  # its Questions to the Tree are only those that `answers` lacks
    stored: Stored
    answers: bytes = b""  # the Observations of the Tree, as an Entry stores them
    makefiles: Makefiles | None = None  # once make has been asked
    outputs: list[str] | None = None  # the made files that were collected
    source_bytes: int = 0
    emptied_ns: int = 0  # when it last held only the sources
    stamps: str = ""  # a Digest of the Stamps of the `trusted` files, when it was put back
    tracking: Tracking | None = None  # if cargo ran
    division: Division | None = None

    @staticmethod
    def blank() -> "State":
        return State(Differences.blank(), Inputs(frozenset(), {}, frozenset()), {})

    @property
    def trusted(self) -> Iterable[str]:
        """The made files that are used unread. A Patch checks the rest by Digest, when read."""
        return self.differences.made if self.tracking else self.outputs or ()


def save(workspace: Workspace, state: State) -> None:
    differences, inputs = state.differences, state.inputs
    plain = state._asdict() | {
        "differences": [differences.made, *map(list, differences[1:])],
        "inputs": [observations.to_json(inputs.outside), list(inputs.sought)],
        "answers": None,
    }
    workspace.save(b"\n".join((b"%d" % _VERSION, json.dumps(plain).encode(), state.answers)))


def load(workspace: Workspace) -> State | None:
    version, *parts = (workspace.load() or b"").split(b"\n", 2)
    if version != b"%d" % _VERSION:
        return None
    state = json.loads(parts[0])
    (made, *sets), (outside, sought) = state["differences"], state["inputs"]
    said = state["makefiles"]
    return State(**state)._replace(
        differences=Differences(made, *map(set, sets)),
        inputs=Inputs(frozenset(), observations.from_json(outside), frozenset(sought)),
        stored={p: Kept(s, Node(*node), *use) for p, (s, node, *use) in state["stored"].items()},
        answers=parts[1],
        makefiles=said and Makefiles(rules_from_json(said[0]), tuple(said[1])),
        tracking=state["tracking"] and Tracking.from_json(state["tracking"]),
        division=state["division"] and Division(*state["division"]),
    )
