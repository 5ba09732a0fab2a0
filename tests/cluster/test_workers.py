"""Misses on workers."""

import base64
import json
import os
import re
import signal

import pytest

from cachesvc.remote.keys import generate
from tests.cluster.farm import farm as running_farm
from tests.mcp.client import Sleeper
from tests.overview import sample
from tests.remote.team import push
from tests.server.cache.shared import Shared
from tests.server.site import Site, http
from tests.workbench import HELLO, wait_until

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with running_farm(tmp_path_factory.mktemp("farm")) as running:
        yield running


@pytest.fixture
def pair(farm, request):
    names = [re.sub(r"\W", "", request.node.name[-30:]) + each for each in "12"]
    with farm.worker(names[0], "--builds=1") as one, farm.worker(names[1], "--builds=1") as two:
        yield dict(zip(names, (one, two), strict=True))


def slow(seconds):
    return {"Makefile": f"out:\n\t@echo begun; sleep {seconds}; od -N8 -x /dev/urandom > out\n"}


def begun(project, *flags):
    """The process, and the worker that it went to."""
    process = project.start("build", *flags)
    worker = next(line for line in process.stderr if "On worker" in line).split()[-1]
    next(line for line in process.stderr if line == "begun\n")
    return process, worker


def test_the_edit_loop_stays_on_the_warm_worker_and_errors_are_results(farm, pair):
    # No edit reaches other.o, which is compiled first, so each build has a Step to reuse.
    files = {"Makefile": "all: other.o app\n" + HELLO["Makefile"], "other.c": "int other;\n"}
    project = farm.caller(HELLO | files | {"planted-name": "planted text"}, CFLAGS="-DPLANTED")
    first = project.build("--smoke=app", expect="miss")
    assert (project.run("./app"), first["smoke"]["tail_log"]) == ("1", "1\n")
    assert "GNU Make" in first["cache"]["toolchain"]
    assert "" not in first["cache"]["toolchain"].split("; ")
    assert "-DPLANTED" in project.cachesvc("log").stdout
    assert project.build(expect="hit")["cache"]["worker"] is None
    for value in ("nonsense", "2", "3"):
        project.write({"value.h": f"#define VALUE {value}\n"})
        result = project.build()
        assert result["cache"]["worker"] == first["cache"]["worker"]
        assert result["cache"]["workspace"] == "warm"
        if value == "nonsense":
            assert (result["exit_code"], result["errors"][0]["file"]) == (2, "value.h")
            assert "since a build on the worker failed" in project.build()["notes"][0]
    assert project.run("./app") == "3"
    assert project.build("--timeout=999999999w", "--clean")["status"] == "success"
    assert not list((project.bench.store / "v1/workspaces").glob("*/work/*.o"))

    assert {each["name"] for each in project.json("stats")["workers"]} == pair.keys()
    assert sum(each["name"] == "worker" for each in project.json("doctor")["checks"]) == 2
    runs = json.loads(farm.temporal("workflow", "list", "-o", "json"))
    for run in (run["execution"] for run in runs if run["type"]["name"] == "build"):
        assert re.search("/(x86_64|aarch64)/", run["workflowId"])  # platforms share no build
        history = farm.temporal("workflow", "show", "-w", run["workflowId"], "-o", "json")
        payloads = b"".join(map(base64.b64decode, re.findall(r'"data":\s*"(.*?)"', history)))
        assert b"x86_64" in payloads or b"aarch64" in payloads
        assert not re.search(rb"(?i)planted|value\.h|nonsense", payloads)


def test_equal_requests_share_a_build_only_within_one_user(farm, pair):
    sleeper = Sleeper()
    rule = f"out:\n\t@echo begun; sleep {sleeper.seconds}; od -N8 -x /dev/urandom > out\n"
    leaver, *projects = (farm.caller({"Makefile": rule}, CACHESVC_PRODUCER=n) for n in "aaab")
    leaving, _ = begun(leaver)
    processes = [begun(each)[0] for each in projects]
    leaving.send_signal(signal.SIGINT)
    leaving.communicate(timeout=60)
    assert (leaving.returncode, len(sleeper.ids())) == (130, 2)
    for sleep in sleeper.ids():
        os.kill(sleep, signal.SIGTERM)
    for process in processes:
        said = process.communicate(timeout=120)
        assert process.returncode == 0, said
    one, same, other = ((each / "out").read_text() for each in projects)
    assert one == same != other


def test_a_prewarm_spreads_over_the_workers_and_only_its_push_is_shared(farm, pair):
    secret, public = generate()
    keys = {"CACHESVC_TRUSTED_KEYS": public}
    files = {"Makefile": "out: in\n\tsleep 1; cp in out\n"}
    ci = farm.caller(files | {"in": "unpushed"}, CACHESVC_SIGNING_KEY=secret, **keys)
    ci.build("--no-restore", expect="miss")
    for number in range(4):
        ci.write({"in": str(number), ".nvmrc": str(number)})
        ci.commit()
        ci.git("tag", f"v{number}")
    results = [each["result"] for each in ci.json("prewarm", "--push", "--ref=v*")["builds"]]
    assert [each["status"] for each in results] == ["success"] * 4, results
    assert {each["cache"]["worker"] for each in results} == pair.keys()
    pins = (w.bench.store.glob("worker/users/*/uploads/checkouts/*/.nvmrc") for w in pair.values())
    assert sorted(pin.read_text() for found in pins for pin in found) == [*"0123"]
    for more, outcome in (({"in": "2", ".nvmrc": "2"}, "hit"), ({"in": "unpushed"}, "miss")):
        farm.caller(files | more, CACHESVC_TEMPORAL="", **keys).build(expect=outcome)


def test_steps_that_one_worker_made_for_a_push_serve_another(farm):
    secret, public = generate()
    keys = {"CACHESVC_TRUSTED_KEYS": public}
    ci = farm.caller(CACHESVC_SIGNING_KEY=secret, **keys)
    ci.commit()
    with farm.worker("pushing"):
        assert "with 2 Steps" in push(ci)[0]["summary"]
    user = farm.caller(HELLO | {"Makefile": HELLO["Makefile"] + "LDFLAGS = -s\n"}, **keys)
    with farm.worker("trusting", **keys):
        assert user.build(expect="miss")["cache"]["steps"] == {"reused": 1, "ran": 1}
    assert user.run("./app") == "1"
    user.build(expect="hit")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_a_lost_workers_build_is_done_by_another(farm, pair, number):
    project = farm.caller({"Makefile": "out:\n\t@echo begun; sleep 2; echo right > out\n"})
    process, first = begun(project)
    pair[first].send_signal(number)
    said = process.communicate(timeout=120)
    assert (process.returncode, (project / "out").read_text()) == (0, "right\n"), said
    assert project.json("show")["cache"]["worker"] == (pair.keys() - {first}).pop()


def test_builds_go_to_a_worker_with_the_toolchain(farm, tmp_path):
    (tmp_path / "cc").write_text('#!/bin/sh\nexec /usr/bin/gcc "$@"\n')
    (tmp_path / "cc").chmod(0o755)
    project = farm.caller(config="worker_wait = 2\n")
    assert project.build()["error"]["code"] == "no_worker"
    with (
        farm.worker("windows", "--toolchain=mingw-x86_64"),
        farm.worker("plain", "--toolchain=c", PATH=f"{tmp_path}:/usr/bin:/bin"),
    ):
        chosen = ("--toolchain=mingw-x86_64", "--toolchain=clang")
        windows, clang = project.json("matrix", *chosen, env={"PATH": "/nowhere"})["cells"]
        assert (windows["artifacts"][0]["format"], clang["status"]) == ("pe", "not_installed")
        assert project.json("show", windows["build_id"])["cache"]["worker"] == "windows"
        for _ in range(2):  # what another compiler made is never a hit under this machine's Key
            result = project.build(expect="miss")
            assert (result["cache"]["worker"], project.run("./app")) == ("plain", "1")
            assert "It differs from this machine in cc." in " ".join(result["notes"])
        project.json("gc")
        assert "measured" in project.cachesvc("report", "--try").stdout


def test_a_servers_users_stay_apart_on_a_worker(farm, tmp_path):
    site = Site(tmp_path)
    site.bench.env |= farm.env
    with farm.worker("behind") as worker, site.serving():
        users = [site.user(files=slow(0)) for _ in range(2)]
        assert {user.build(expect="miss")["cache"]["worker"] for user in users} == {"behind"}
        admin = site.user("admin")
        assert http(site, None, "GET", "/health").status_code == 200  # once they have been counted
        assert "cachesvc_workers 1.0" in http(site, admin.token, "GET", "/metrics").text
        team, own = (
            sample.data_in(http(site, u.token, "GET", "/").text) for u in (admin, users[0])
        )
        assert [each["name"] for each in team["workers"]["alive"]] == ["behind"]
        assert own["workers"] is None and own["overview"]["projects"][0]["steps"]
        assert len({(user.laptop / "out").read_text() for user in users}) == 2
        assert len(list(worker.bench.store.glob("worker/users/*/v1"))) == 2


def test_a_server_with_no_remote_passes_jobs_through_its_own_cache(farm, tmp_path):
    site = Shared(tmp_path)
    site.bench.env["CACHESVC_TEMPORAL"] = farm.env["CACHESVC_TEMPORAL"]
    with site.serving():
        remote = {"CACHESVC_REMOTE": f"{site.url}/remote", "CACHESVC_TOKEN": site.writer}
        with farm.worker("bucketless", **remote):
            user = site.user()
            assert user.build(expect="miss")["cache"]["worker"] == "bucketless"
    assert user.laptop.run("./app") == "1"


def test_a_server_shares_a_workers_build_and_says_when_no_worker_answers(farm, tmp_path):
    site = Site(tmp_path, "[server]\nshare_builds = true\n")
    site.bench.env |= farm.env
    with farm.worker("shared"), site.serving():
        assert http(site, None, "GET", "/health").json() == {"status": "ok"}
        first, second = site.user(files=slow(0)), site.user(files=slow(0))
        assert first.build(expect="miss")["cache"]["worker"] == "shared"
        second.build(expect="hit")
        assert (first.laptop / "out").read_text() == (second.laptop / "out").read_text()
        newcomer = site.user(files={})
        for user, outcome in ((first, "miss"), (second, "hit"), (newcomer, "miss")):
            user.laptop.write(slow(0.01))
            user.build(expect=outcome)
    with site.serving():
        second.build(expect="hit")
        health = http(site, None, "GET", "/health")
        assert (health.status_code, health.json()) == (503, {"status": "no_worker"})
        assert "No worker answers" in (tmp_path / "log").read_text()


def test_what_left_the_remote_or_was_spoilt_there_is_sent_again(farm, tmp_path):
    remote = {"CACHESVC_REMOTE": str(tmp_path)}
    project = farm.caller(**remote)
    with farm.worker("before", **remote):
        project.build(expect="miss")
    assert project.json("gc", "--remote")["freed_bytes"] == 0
    project.run("find", tmp_path, "-type", "f", "-exec", "touch", "-d", "2 days ago", "{}", "+")
    assert project.json("gc", "--remote")["freed_bytes"] > 0
    project.write({"value.h": "#define VALUE 2\n"})
    with farm.worker("after", **remote):
        project.build(expect="miss")
        for blob in tmp_path.glob("jobs/*/v1/blobs/*"):
            blob.write_bytes(b"spoilt")
        (project / "app").unlink()
        project.cachesvc("clear")
        project.build(expect="miss")
    assert project.run("./app") == "2"


def test_tls_and_the_api_key_reach_temporal(farm, tmp_path):
    with farm.behind_tls(tmp_path, "right") as variables, farm.worker("secure", **variables):
        project = farm.caller(**variables)
        refused = project.build(env={"TEMPORAL_API_KEY": "wrong"})
        assert refused["error"]["code"] == "temporal_unreachable"
        assert project.build(expect="miss")["cache"]["worker"] == "secure"


def test_a_wrong_address_or_tls_setting_is_an_error(farm):
    for variables in (
        {"CACHESVC_TEMPORAL": "127.0.0.1:1"},
        {"TEMPORAL_TLS": "true"},
        {"TEMPORAL_API_KEY": "planted"},  # which turns TLS on, and this server has none
        {"TEMPORAL_NAMESPACE": "absent"},
    ):
        project = farm.caller(**variables)
        error = project.build()["error"]
        assert (error["code"], "planted" in error["message"]) == ("temporal_unreachable", False)
        assert project.cachesvc("worker").returncode == 125
    assert farm.caller(CACHESVC_REMOTE="").build()["error"]["code"] == "no_remote"


def test_without_the_extra_only_workers_are_refused(farm, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['temporalio'] = None\n")
    project = farm.caller(PYTHONPATH=str(tmp_path))
    for command in ("build", "worker"):
        assert "pipx install 'cachesvc[cluster] @" in project.cachesvc(command).stderr
    for command in ("stats", "doctor"):
        assert "package temporalio" in project.cachesvc(command).stdout
    project.build(env={"CACHESVC_TEMPORAL": ""}, expect="miss")


def test_cancelling_and_killing_leave_no_process(farm, pair):
    """Last, as its killed caller's lease would keep later workers busy."""
    sleeper = Sleeper()
    project = farm.caller({"Makefile": f"all:\n\t@echo begun; sleep {sleeper.seconds}\n"})
    process, _ = begun(project)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert (process.returncode, sleeper.is_running()) == (130, False)
    assert "begun" in project.json("show")["tail_log"]
    timed_out = project.build("--timeout=0.5")
    assert (timed_out["exit_code"], sleeper.is_running()) == (124, False)

    process, name = begun(project)
    pair[name].send_signal(signal.SIGSTOP)
    wait_until(lambda: len(sleeper.ids()) == 2)
    pair[name].send_signal(signal.SIGCONT)
    wait_until(lambda: len(sleeper.ids()) == 1)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)

    for number in range(3):
        project.write({"number": str(number)})
        project.commit()
        project.git("tag", f"v{number}")
    process = project.start("prewarm", "--ref=v*")
    wait_until(lambda: len(sleeper.ids()) == 2)  # and the third waits for room
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    wait_until(lambda: not sleeper.is_running())

    process, _ = begun(project)
    for worker in pair.values():
        worker.kill()
    wait_until(lambda: not sleeper.is_running())
    process.kill()
    process.communicate()
