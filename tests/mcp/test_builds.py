import json
import subprocess

import pytest

from tests.mcp.client import Sleeper
from tests.workbench import CACHESVC, wait_until


def test_progress_is_sent_but_not_for_every_line(agent, new_project):
    recipe = "@seq 5000; printf '\\033[1mhalf way\\033[0m\\n'; sleep 1.5; touch out"
    project = new_project({"Makefile": f"all:\n\t{recipe}\n"})
    heard = []

    async def progress(count, total, message):
        heard.append((count, message))

    agent.build("miss", progress=progress, cwd=project.name, command="make")
    assert [count for count, _ in heard] == list(range(1, len(heard) + 1))
    assert "half way" in [message for _, message in heard]
    assert 2 <= len(heard) < 30


def test_a_slow_build_answers_running_and_can_be_awaited(impatient, agent, new_project):
    project = new_project({"Makefile": "out:\n\t@echo begun; sleep 1.5; echo 7 > out\n"})
    running = impatient.call("compile", cwd=project.name, command="make")
    assert running["status"] == "running" and "get_build" in running["summary"]
    build_id = running["build_id"]
    wait_until(lambda: "begun" in impatient.call("read_log", build_id=build_id)["text"])
    elsewhere = agent.start("get_build", build_id=build_id, wait_seconds=45)
    result = impatient.call("get_build", build_id=build_id, wait_seconds=45)
    assert (result["status"], result["build_id"]) == ("success", build_id)
    assert elsewhere.result(60).structured_content == result
    assert (project / "out").read_text() == "7\n"
    again = impatient.call("cancel_build", build_id=build_id)
    assert again["status"] == "success" and "already ended" in again["notes"][0]


def test_cancel_build_ends_the_processes_and_gives_the_partial_log(impatient, agent, new_project):
    sleeper = Sleeper()
    build_id = impatient.call("compile", cwd=new_project(sleeper.files).name, command="make")[
        "build_id"
    ]
    wait_until(sleeper.is_running)
    assert agent.call("cancel_build", build_id=build_id)["error"]["code"] == "not_cancellable"
    polled = impatient.call("get_build", build_id=build_id, wait_seconds=0.2)
    assert polled["status"] == "running" and "begun in src" in polled["tail_log"]
    result = impatient.call("cancel_build", build_id=build_id[:8])
    assert result["status"] == "cancelled" and "begun" in result["tail_log"]
    assert not sleeper.is_running()


def test_a_hit_is_answered_while_builds_run(impatient, new_project):
    project = new_project()
    impatient.build("bypass", cwd=project.name, clean=True)
    sleepers = [Sleeper() for _ in range(3)]
    calls = [impatient.start("compile", cwd=new_project(s.files).name) for s in sleepers]
    ids = [call.result(60).structured_content["build_id"] for call in calls]
    wait_until(lambda: any(sleeper.is_running() for sleeper in sleepers))
    impatient.build("hit", cwd=project.name)
    for build_id in ids:
        assert impatient.call("cancel_build", build_id=build_id)["status"] == "cancelled"


def test_cancelling_the_request_ends_the_build(agent, new_project):
    sleeper = Sleeper()
    project = new_project(sleeper.files)
    call = agent.start("compile", cwd=project.name)
    wait_until(sleeper.is_running)
    call.cancel()
    wait_until(lambda: not sleeper.is_running(), seconds=30)
    build_id = agent.call("describe_workspace", cwd=project.name)["latest_build_id"]
    assert agent.call("get_build", build_id=build_id)["status"] == "cancelled"


@pytest.mark.parametrize("leave", ["close", "terminate"])
def test_builds_end_when_the_client_goes_away(bench, leave):
    sleeper = Sleeper()
    project = bench.project(sleeper.files)
    hello = {
        "protocolVersion": "2024-11-05",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "compile"}},
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([CACHESVC, "mcp"], cwd=project.path, env=bench.env, **pipes) as server:
        for message in messages:
            server.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        server.stdin.flush()
        wait_until(sleeper.is_running)
        if leave == "close":
            server.stdout.close()
            server.stdin.close()
        else:
            server.terminate()
        assert server.wait(30) == (0 if leave == "close" else -15)
        assert b"Traceback" not in server.stderr.read()
    assert not sleeper.is_running()
    assert project.json("show")["status"] == "cancelled"
