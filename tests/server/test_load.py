"""Limits, fairness, stopping and crashing."""

import json
import socket
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.mcp.client import Sleeper, connect
from tests.server.site import Site, http
from tests.workbench import HELLO, wait_until

pytestmark = pytest.mark.heavy


def test_one_users_flood_starves_nobody_and_hits_never_wait(tmp_path):
    with Site(
        tmp_path, "[server]\nbuilds = 2\nqueue_per_user = 2\ngrace = 0.1\n"
    ).serving() as site:
        sleeper, second = Sleeper(), Sleeper()
        flooder, other = (
            site.user(files=HELLO | {"slow.mk": sleeper.files["Makefile"]}),
            site.user(),
        )
        admin = site.user("admin")

        def waiting(count):
            return f"builds_waiting {count}.0" in http(site, admin.token, "GET", "/metrics").text

        with flooder.agent() as flood, other.agent() as agent:
            flood.build("miss")
            slow = [flood.start("compile", command=f"make -f slow.mk N={n}") for n in range(3)]
            wait_until(lambda: waiting(2))
            error = flood.call("compile", clean=True)["error"]
            assert (error["code"], error["hint"][:8]) == ("queue_full", "Retry in")
            agent.build("miss")

            other.root.write({"slow.mk": second.files["Makefile"]})
            slow.append(agent.start("compile", command="make -f slow.mk"))
            wait_until(second.is_running)
            flood.build("hit")
            for call in slow:
                call.cancel()
            wait_until(lambda: waiting(0) and not sleeper.is_running())


def test_calls_uploads_and_the_audit_are_bounded(tmp_path):
    config = '[server]\ncalls_per_minute = 20\nupload_size = "300 KiB"\naudit_rows = 10\n'
    with Site(tmp_path, config).serving() as site:
        eager, large = site.user(), site.user(files={"Makefile": "out:\n\tcp in out\n"})
        for text in "ab":  # the first Tree makes way for the second
            large.laptop.write({"in": text * 200_000})
            large.build(expect="miss")
        large.laptop.write({"in": "c" * 400_000})
        assert large.build()["error"]["code"] == "upload_too_large"
        assert large.post("blobs", content=b"0" * 500_000).status_code == 413

        answers = [eager.post("outputs", json={}) for _ in range(40)]
        refused = [each for each in answers if each.status_code == 429]
        assert 400 in (each.status_code for each in answers[:20])
        assert 1 <= int(refused[0].headers["retry-after"]) <= 3
        assert len(site.audit("--user", eager.name)["calls"]) == 20
        assert site.audit("--user", large.name)["calls"]


def test_a_stop_lets_a_build_finish(tmp_path):
    with Site(tmp_path).serving() as site:
        user = site.user(files={"Makefile": "out:\n\t@echo begun; sleep 2; echo done > out\n"})
        process = user.laptop.start("build", "--server", site.url)
        next(line for line in process.stderr if "begun" in line)
        site.process.terminate()
        wait_until(lambda: http(site, None, "GET", "/health").status_code == 503)
        assert user.post("builds", json={}).json()["error"]["code"] == "stopping"
        process.communicate(timeout=60)
        assert (process.returncode, (user.laptop / "out").read_text()) == (0, "done\n")
        assert site.process.wait(60) == 0


def test_a_killed_server_reports_its_build_as_interrupted_and_loses_nothing(tmp_path):
    site, sleeper = Site(tmp_path), Sleeper()
    with site.serving():
        user = site.user(files=HELLO | {"slow.mk": sleeper.files["Makefile"]})
        user.build(expect="miss")
        arguments = ("--json", "--server", site.url, "--", "make", "-f", "slow.mk")
        process = user.laptop.start("build", *arguments)
        wait_until(sleeper.is_running)
        assert not site.audit("--outcome=interrupted")["calls"]
        site.process.kill()
        error = json.loads(process.communicate(timeout=60)[0])["error"]
        assert error["code"] == "interrupted"
        wait_until(lambda: not sleeper.is_running())
    (row,) = site.audit("--outcome=interrupted")["calls"]
    assert (row["user"], row["arguments"]["command"]) == (user.name, "make -f slow.mk")
    with site.serving():
        with connect(user.bench, user.laptop.path, flags=("--server", site.url)) as agent:
            result = agent.call("get_build", build_id=error["message"].split()[-1][:-1])
            assert (result["status"], result["error"]["code"]) == ("error", "interrupted")
            agent.build("hit")
        assert len(site.audit("--tool=/v1/blobs")["calls"]) == 1
    assert len(site.audit("--outcome=interrupted", "--tool=/v1/builds")["calls"]) == 1


def test_a_build_that_outlived_its_call_is_in_the_audit_after_a_kill(tmp_path):
    site, sleeper = Site(tmp_path), Sleeper()
    impatient = "import cachesvc.mcp.builds as b; b.Builds.__init__.__defaults__ = (0,)"
    site.program = sys.executable, "-c", f"{impatient}; from cachesvc.__main__ import run; run()"
    with site.serving():
        user = site.user(files=HELLO | {"slow.mk": sleeper.files["Makefile"]})
        with user.agent() as agent:
            agent.build("miss")
            assert agent.call("compile", command="make -f slow.mk")["status"] == "running"
        wait_until(sleeper.is_running)
        audit = sqlite3.connect(site.bench.store / "server/audit.db")
        with closing(audit):
            wait_until(lambda: len(audit.execute("SELECT * FROM under_way").fetchall()) == 1)
        site.process.kill()
    (row,) = site.audit("--outcome=interrupted")["calls"]
    assert (row["tool"], row["arguments"]) == ("compile", {"command": "make -f slow.mk"})


def test_health_the_log_and_the_user_say_that_temporal_is_down(tmp_path):
    site = Site(tmp_path)
    with socket.socket() as closed:  # bound, so that nothing else takes the port
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        site.bench.env |= {"CACHESVC_TEMPORAL": address, "CACHESVC_REMOTE": str(tmp_path)}
        with site.serving():
            health = http(site, None, "GET", "/health")
            assert (health.status_code, health.json()) == (503, {"status": "temporal_unreachable"})
            assert f"at {address}: nothing listens there." in (tmp_path / "log").read_text()
            error = site.user().build()["error"]
    assert error["message"].startswith("The server cannot reach Temporal")
    assert (address in str(error), "operator" in error["hint"]) == (False, True)
