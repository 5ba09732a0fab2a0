"""The lines of a build's answer keep the form that other versions read and write."""

import pytest

from cachesvc.client.messages import Finished, Heartbeat, Started, line_as_json, line_from_json
from cachesvc.model import result
from cachesvc.model.errors import Problem
from cachesvc.model.events import EventBuffer, Output, StageBegan
from cachesvc.model.result import Artifact, Cache, Candidate, Message, Result, Smoke, as_json
from cachesvc.model.steps import StepCounts

PAGE = {"url": "/", "title": "T", "console_errors": ["e"], "failed_requests": [], "screenshot": "s"}
MESSAGE = Message("a.c", 1, 2, None, "bad")
RESULT = Result(
    "failed",
    "No.",
    cache=Cache("miss", steps=StepCounts(12, 3), sandbox="bubblewrap"),
    errors=(MESSAGE,),
    warnings=(MESSAGE,),
    artifacts=(Artifact("app", 1, None, "d" * 64, "elf", ("libc.so.6",)),),
    candidates=(Candidate("debug", None, "make"),),
    error=Problem("code", "message"),
    smoke=Smoke("failed", "dist", url="/", title="T", console_errors=("e",), screenshot="s"),
    tests=result.Tests(1, 1, 0, (result.TestFailure("adds", "t.c", 4, "No."),)),
)
ADDED = {"steps": {"reused": 12, "ran": 3}, "sandbox": "bubblewrap", "page": PAGE}
ADDED["tests"] = as_json(RESULT.tests)
RELEASED = {name: value for name, value in as_json(RESULT).items() if name != "tests"}
RELEASED["cache"] = {name: value for name, value in RELEASED["cache"].items() if name not in ADDED}
del RELEASED["cache"]["enforced"]  # a null is not sent
RELEASED["smoke"] = {name: value for name, value in RELEASED["smoke"].items() if name not in PAGE}
LINES = [
    (Started("0123456789ab"), {"build_id": "0123456789ab"}),
    (StageBegan("run", "make"), {"stage": "run", "message": "make"}),
    (Output(b"caf\xe9\n"), {"output": "caf\xe9\n"}),
    (Heartbeat(), {}),
    (Finished(RESULT), {"result": RELEASED, "added": ADDED}),
]


def with_later_fields(value):
    if isinstance(value, dict):
        inner = {
            name: item if name == "links" else with_later_fields(item)
            for name, item in value.items()
        }
        return inner | {"later": 1}
    return [*map(with_later_fields, value)] if isinstance(value, list) else value


@pytest.mark.parametrize(("line", "data"), LINES)
def test_a_line_has_its_released_form_and_later_fields_are_ignored(line, data):
    assert line_as_json(line) == data
    for sent in (data, with_later_fields(data)):
        read = line_from_json(sent)
        assert (type(read), read) == (type(line), line)


def test_a_released_server_sends_nothing_beside_its_result():
    assert line_from_json({"result": RELEASED}).result.cache == Cache("miss")


def test_counts_of_steps_do_not_flood_the_lines(monkeypatch):
    events = EventBuffer()
    for tick in range(40):
        monkeypatch.setattr("time.monotonic", lambda tick=tick: tick / 2)
        events.progress("steps", f"{min(tick, 10)} ran")
    events.progress("store", "Storing")
    assert [each.message for each in events.take()] == [
        "0 ran",
        "4 ran",
        "8 ran",
        "10 ran",
        "Storing",
    ]
