"""The lines of a build's answer keep the form that other versions read and write."""

import pytest

from cachesvc.client.messages import Finished, Heartbeat, Started, line_as_json, line_from_json
from cachesvc.model.errors import Problem
from cachesvc.model.events import Output, StageBegan
from cachesvc.model.result import Artifact, Candidate, Message, Result, Smoke, as_json

MESSAGE = Message("a.c", 1, 2, None, "bad")
RESULT = Result(
    "failed",
    "No.",
    errors=(MESSAGE,),
    warnings=(MESSAGE,),
    artifacts=(Artifact("app", 1, None, "d" * 64, "elf", ("libc.so.6",)),),
    candidates=(Candidate("debug", None, "make"),),
    error=Problem("code", "message"),
    smoke=Smoke("passed", "app"),
)
LINES = [
    (Started("0123456789ab"), {"build_id": "0123456789ab"}),
    (StageBegan("run", "make"), {"stage": "run", "message": "make"}),
    (Output(b"caf\xe9\n"), {"output": "caf\xe9\n"}),
    (Heartbeat(), {}),
    (Finished(RESULT), {"result": as_json(RESULT)}),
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
