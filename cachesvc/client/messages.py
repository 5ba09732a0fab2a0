"""What a client and a team server say to each other, by route under /v1.

trees     Offer        -> {"missing": [Digest]}
blobs     framed files -> {}
builds    BuildRequest -> a line of JSON for each Line: Started first, and Finished last
outputs   BuildRef     -> Delivery
download  BuildRef, with "digests" -> framed files

The two may be of different versions. A client ignores the fields and lines that it does not know.
A server refuses a field that it does not know in a BuildRequest or BuildRef, since ignoring one
would build something other than what was asked for. Version 0.1.0 of the client ignores no field
inside a Result, so those that it lacks travel beside it, as "added".
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cachesvc.model.events import Event, event_as_json, event_from_json
from cachesvc.model.result import (
    Build,
    Result,
    added_json,
    build_from_json,
    released_build_json,
    released_json,
    result_from_json,
)
from cachesvc.source import delta
from cachesvc.source.tree import Node


class Offer(NamedTuple):
    """A Tree, as its changes from one that the server has, or from nothing."""

    checkout: str
    tree: str
    base: str | None
    changes: Sequence[tuple[str, Node | None]]
    to_build: bool = False  # which a viewer may not. Release 0.1.0 does not say


class BuildRequest(NamedTuple):
    """With no checkout and Tree, it is for the user's root on the server."""

    checkout: str | None
    tree: str | None
    cwd: str | None
    command: str | None
    smoke: str | None
    target: str | None
    toolchain: str | None
    image: str | None
    environment: Mapping[str, str]
    outputs: tuple[str, ...]
    timeout: float | None
    clean: bool
    dry_run: bool
    smoke_page: str | None = None  # left out unless it is given, for the sake of older servers
    tests: bool = False  # run them after the build
    test: str | None = None  # their command
    filter: str | None = None


class BuildRef(NamedTuple):
    checkout: str | None
    tree: str | None
    build_id: str


class Started(NamedTuple):
    build_id: str


class Heartbeat(NamedTuple):
    """Keeps the connection of a silent build open."""


class Finished(NamedTuple):
    result: Result


Line = Started | Event | Heartbeat | Finished


class Delivery(NamedTuple):
    build: Build
    outputs: dict[str, Node]
    step_reports: str | None  # a Blob
    observations: str | None  # a Blob: what the build looked at in the Tree, if that is known
    located: tuple[str, ...] = ()  # the text outputs that name the folder of the build
    modes: Mapping[str, int] = {}  # of the outputs that lack a usual permission
    screenshot: str | None = None  # a Blob


def request_as_json(request: BuildRequest) -> Mapping[str, object]:
    """An older server refuses the fields that it lacks, so a new one goes only if it is set."""
    new = BuildRequest._field_defaults
    return {n: v for n, v in request._asdict().items() if v or n not in new}


def offer_from_json(data: Mapping[str, Any]) -> Offer:
    """Raises ValueError, TypeError or LookupError."""
    changes, to_build = delta.parsed(data["changes"]), bool(data.get("to_build"))
    return Offer(str(data["checkout"]), data["tree"], data["base"], changes, to_build)


def line_as_json(line: Line) -> Mapping[str, object]:
    if isinstance(line, Started):
        return {"build_id": line.build_id}
    if isinstance(line, Finished):
        return {"result": released_json(line.result), "added": added_json(line.result)}
    return {} if isinstance(line, Heartbeat) else event_as_json(line)


def line_from_json(data: Mapping[str, Any]) -> Line:
    if "result" in data:
        return Finished(result_from_json(data["result"], data.get("added")))
    if "build_id" in data:
        return Started(data["build_id"])
    return event_from_json(data) or Heartbeat()


def delivery_as_json(delivery: Delivery) -> Mapping[str, object]:
    return {
        "build": released_build_json(delivery.build),
        "added": added_json(delivery.build.result),
        "outputs": list(delivery.outputs.items()),
        "step_reports": delivery.step_reports,
        "observations": delivery.observations,
        "located": delivery.located,
        "modes": delivery.modes,
        "screenshot": delivery.screenshot,
    }


def delivery_from_json(data: Mapping[str, Any]) -> Delivery:
    outputs = {path: node for path, node in delta.parsed(data["outputs"]) if node}
    build = build_from_json(data["build"], data.get("added"))
    located = tuple(map(str, data.get("located", ())))
    modes = {path: int(mode) & 0o777 for path, mode in data.get("modes", {}).items()}
    steps, inside = data.get("step_reports"), data.get("observations")
    return Delivery(build, outputs, steps, inside, located, modes, data.get("screenshot"))
