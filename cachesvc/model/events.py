"""What a build tells its Observer, as records that can cross a thread or a network.

event = {"stage": Stage, "message": text} | {"output": the bytes, read as Latin-1}
"""

import time
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from cachesvc.model.request import Observer, Stage

_COUNTS_SECONDS = 2  # a choice: a count of Steps that lags by this much still shows progress


class StageBegan(NamedTuple):
    stage: Stage
    message: str


class Output(NamedTuple):
    data: bytes


Event = StageBegan | Output


class EventBuffer(Observer):
    """Holds what a build says until another thread passes it on. The log's limit bounds it.

    Counts of Steps come several times a second, and only some of those that differ are kept.
    """

    def __init__(self) -> None:
        self.pending: deque[Event] = deque()
        self._counts, self._counts_due = "", 0.0

    def progress(self, stage: Stage, message: str) -> None:
        if stage == "steps":
            if message == self._counts or time.monotonic() < self._counts_due:
                return
            self._counts, self._counts_due = message, time.monotonic() + _COUNTS_SECONDS
        self.pending.append(StageBegan(stage, message))

    def output(self, data: bytes) -> None:
        self.pending.append(Output(data))

    def take(self) -> list[Event]:
        return [self.pending.popleft() for _ in range(len(self.pending))]


def tell(observer: Observer, event: Event) -> None:
    if isinstance(event, StageBegan):
        observer.progress(event.stage, event.message)
    else:
        observer.output(event.data)


def event_as_json(event: Event) -> dict[str, str]:
    if isinstance(event, StageBegan):
        return {"stage": event.stage, "message": event.message}
    return {"output": event.data.decode("latin-1")}


def event_from_json(data: Mapping[str, Any]) -> Event | None:
    """None for a kind of event that this version does not know."""
    if "stage" in data:
        return StageBegan(data["stage"], data["message"])
    return Output(data["output"].encode("latin-1")) if "output" in data else None
