"""What a caller and a worker say to each other.

Through Temporal, which writes these dataclasses as JSON, go only names and Digests:

    caller -> worker   Ticket
    worker -> caller   a heartbeat with its name and the latest News, then a JobOutcome

The rest are documents in the user's job prefix of the remote, each found by its Digest:

    Order   what to build. Equal requests must give equal bytes, since its Digest merges them
    News    what the build has said since the News that it names
    Reply   or SourcesMissing, in one document with the last News

The two sides may be of different versions, so each ignores the fields and events that it does not
know. A change that an earlier version would misread needs a new name for `protocol.WORKFLOWS`.
Version 0.1.0 ignores no field inside a Result, so those that it lacks travel beside it, as "added".
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from cachesvc.model.events import Event, event_as_json, event_from_json
from cachesvc.model.request import Pushing, Request
from cachesvc.model.result import Result, added_json, from_fields, released_json, result_from_json
from cachesvc.model.steps import UsedSteps
from cachesvc.source import delta
from cachesvc.source.tree import Node
from cachesvc.store.entries import Entry

# A worker takes no other part of a Request, so that no caller can choose its mounts or sandbox.
_REQUEST_FIELDS = (
    "directory",
    "steps",
    "target",
    "environment",
    "outputs",
    "toolchain",
    "image",
    "timeout",
    "clean",
    "extra_flags",
)


@dataclass(frozen=True)
class Ticket:
    user: str  # names the job prefix in the remote
    order: str  # the document there that says what to build, as DIGEST-SIZE
    project: str  # a hash, under which a worker keeps its warm workspaces
    route: str  # PLATFORM/TOOLCHAIN
    preferred: str | None  # the worker that has the warm workspace
    seconds: float  # the most that the build may take
    patience: float  # how long to wait for a worker of that route


@dataclass(frozen=True)
class JobOutcome:
    """`stopped` is cancelled in the middle of the build."""

    status: Literal["done", "stopped", "cancelled", "no_worker", "lost"]
    text: str = ""  # for the first two, the Reply's document; for lost, why
    worker: str = ""


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    platform: str
    toolchains: list[str]
    running: int
    builds: int  # the most at once


class Order(NamedTuple):
    tree: str
    files: Sequence[tuple[str, Node | None]]  # all of the Tree, each folder before what it holds
    request: Request  # its directory is relative to the Tree's top
    resend: bool  # a file in the remote was damaged, so both sides overwrite what is there
    pushing: Pushing | None = None
    mark: str = ""  # of the build, if the Reply is to have its lineage


class News(NamedTuple):
    previous: str  # empty for the first
    events: Sequence[Event]


class Reply(NamedTuple):
    result: Result
    log: str | None = None  # None if no build began
    entry: Entry | None = None  # None if it made no outputs
    is_cached: bool = False  # else the Entry only carries the outputs
    sizes: Mapping[str, int] = {}  # of the Blobs that were put in the job prefix, by Digest
    tools: Mapping[str, tuple[str, str]] = {}  # the worker's, as in an Action
    step_reports: str | None = None  # one of those Blobs
    used: UsedSteps = UsedSteps()  # of a trusted push; their Blobs are among those too
    lineage: Sequence[str] | None = None  # if it was asked for, and is known


class SourcesMissing(NamedTuple):
    """The caller should send all of them again."""

    why: str


def order_as_json(order: Order) -> dict[str, object]:
    request = {name: getattr(order.request, name) for name in _REQUEST_FIELDS}
    fields = {"tree": order.tree, "files": order.files, "request": request, "again": order.resend}
    fields |= {"mark": order.mark} if order.mark else {}
    return fields | ({"pushing": order.pushing._asdict()} if order.pushing else {})


def order_from_json(data: Mapping[str, Any]) -> Order:
    given = Request(**{name: data["request"][name] for name in _REQUEST_FIELDS})
    request = given._replace(
        steps=tuple(map(tuple, given.steps)),
        outputs=tuple(given.outputs),
        extra_flags=tuple(given.extra_flags),
    )
    pushing = from_fields(Pushing, data["pushing"]) if data.get("pushing") else None
    files = delta.parsed(data["files"])
    return Order(data["tree"], files, request, data["again"], pushing, data.get("mark", ""))


def news_as_json(news: News) -> dict[str, object]:
    return {"previous": news.previous, "events": [event_as_json(each) for each in news.events]}


def news_from_json(data: Mapping[str, Any]) -> News:
    return News(data["previous"], [*filter(None, map(event_from_json, data["events"]))])


def reply_as_json(reply: Reply | SourcesMissing, last: News) -> dict[str, object]:
    if isinstance(reply, SourcesMissing):
        return {"missing": reply.why, **news_as_json(last)}
    return {
        **reply._asdict(),
        "result": released_json(reply.result),
        "added": added_json(reply.result),
        "entry": reply.entry and reply.entry._asdict(),
        **news_as_json(last),
    }


def reply_from_json(data: Mapping[str, Any]) -> tuple[Reply | SourcesMissing, News]:
    if "missing" in data:
        return SourcesMissing(data["missing"]), news_from_json(data)
    salt, steps, *_ = data.get("used") or UsedSteps()
    reply = from_fields(Reply, data)._replace(
        used=UsedSteps(salt, tuple((key, program, name) for key, program, name in steps)),
        result=result_from_json(data["result"], data.get("added")),
        entry=data["entry"] and from_fields(Entry, data["entry"]),
        tools={name: tuple(tool) for name, tool in data["tools"].items()},
    )
    return reply, news_from_json(data)
