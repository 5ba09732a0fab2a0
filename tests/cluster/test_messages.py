"""The documents in a job prefix keep the form that other versions read and write."""

import json

import pytest

from cachesvc.cluster import messages
from cachesvc.cluster.messages import News, Order, Reply, SourcesMissing
from cachesvc.model.events import Output, StageBegan
from cachesvc.model.request import Request
from cachesvc.model.result import Cache, Result, released_json
from cachesvc.model.steps import StepCounts
from cachesvc.source.digest import encode
from cachesvc.source.tree import Node
from cachesvc.store.entries import Entry

DIGEST = "d" * 64
REQUEST = Request("sub", (("make", "all"),), None, {"A": "1"}, ("app",), timeout=60)
ORDER = Order("tree", [("a.c", Node("f", DIGEST, 1))], REQUEST, False)
RELEASED_ORDER = (
    '{"again":false,"files":[["a.c",["f","' + DIGEST + '",1,false]]],"request":{"clean":false,'
    '"directory":"sub","environment":{"A":"1"},"extra_flags":[],"image":null,"outputs":["app"],'
    '"steps":[["make","all"]],"target":null,"timeout":60,"toolchain":null},"tree":"tree"}'
)

NEWS = News("earlier", [StageBegan("run", "make"), Output(b"\xff\n")])
RELEASED_NEWS = {
    "previous": "earlier",
    "events": [{"stage": "run", "message": "make"}, {"output": "\xff\n"}],
}

RESULT = Result("success", "Built.")
ENTRY = {"key": "k", "action": "a", "tree": "t", "project": "p", "build_ms": 5, "traced": True}
ENTRY |= {"log": "l", "details": "d", "inside": "i", "outside": "o", "producer": None}
REFUSED = {"result": released_json(RESULT), "log": None, "entry": None, "sizes": {}, "tools": {}}
BUILT = REFUSED | {"log": "l", "entry": ENTRY, "is_cached": True, "sizes": {"l": 3}}
BUILT |= {"tools": {"cc": ["gcc 12", DIGEST]}}
REPLIES = [
    (SourcesMissing("pruned"), {"missing": "pruned"}),
    (Reply(RESULT), REFUSED),
    (Reply(RESULT, "l", Entry(**ENTRY), True, {"l": 3}, {"cc": ("gcc 12", DIGEST)}), BUILT),
]


def test_an_order_has_its_released_bytes():
    assert encode(messages.order_as_json(ORDER)).decode() == RELEASED_ORDER
    assert messages.order_from_json(json.loads(RELEASED_ORDER)) == ORDER


def test_a_worker_takes_no_mount_sandbox_or_unknown_field_from_an_order():
    data = json.loads(RELEASED_ORDER) | {"later": 1}
    data["request"] |= {"mounts": ["/srv"], "sandbox": "none", "later": 1}
    assert messages.order_from_json(data) == ORDER


@pytest.mark.parametrize(("reply", "released"), REPLIES)
def test_a_reply_has_its_released_fields(reply, released):
    data = released | RELEASED_NEWS
    assert json.loads(encode(messages.reply_as_json(reply, NEWS))).items() >= data.items()
    assert messages.reply_from_json(data) == (reply, NEWS)


def test_a_caller_ignores_later_fields_and_events():
    data = BUILT | RELEASED_NEWS | {"later": 1, "entry": ENTRY | {"later": 1}}
    data |= {"events": [{"later": 1}, *data["events"]], "result": data["result"] | {"later": 1}}
    assert messages.reply_from_json(data) == (REPLIES[-1][0], NEWS)


def test_what_is_said_of_steps_travels_beside_the_result():
    cache = Cache("miss", steps=StepCounts(12, 3), sandbox="bubblewrap")
    reply = Reply(RESULT._replace(cache=cache), step_reports=DIGEST)
    data = json.loads(encode(messages.reply_as_json(reply, NEWS)))
    assert not {"steps", "sandbox"} & data["result"]["cache"].keys()
    assert messages.reply_from_json(data) == (reply, NEWS)
