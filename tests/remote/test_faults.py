"""A remote that is down, silent, refusing or killed costs a note, and the build goes on."""

import json
import random
import socket

import pytest

from tests.remote import servers
from tests.remote.servers import PASSWORD, Server
from tests.remote.team import FILES, Team, pulled, push, said
from tests.workbench import wait_until

pytestmark = pytest.mark.heavy

BIG = FILES | {"in": random.Random(1).randbytes(3 << 20)}


def test_a_silent_remote_is_asked_once_and_then_left_alone(tmp_path):
    with socket.create_server(("127.0.0.1", 0), backlog=64) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        reader = Team(tmp_path, Server(url, {})).member(patience=0.5)
        assert "did not answer in time" in said(reader.build(expect="miss"))
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            while True:
                silent.accept()[0].close()
        reader.write({"in": "two"})
        assert "is skipped for" in said(reader.build(expect="miss"))
        assert reader.build(expect="hit")["notes"] == []
        with pytest.raises(BlockingIOError):
            silent.accept()


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:{}", "ftp://127.0.0.1:{}", "file://relative", "http://["]
)
def test_a_remote_that_is_down_or_misspelt_is_named(tmp_path, url):
    team = Team(tmp_path, Server(url.format(*servers.free_ports(1)), {}))
    reader = team.member()
    assert "The remote failed" in said(reader.build(expect="miss"))
    (check,) = (c for c in reader.json("doctor")["checks"] if c["name"] == "remote")
    assert check["status"] == ("warning" if url == "http://127.0.0.1:{}" else "fault")
    done = team.ci().cachesvc("prewarm", "--push")
    assert (done.returncode, "Cannot push" in done.stdout) == (125, True)


@pytest.mark.parametrize("kind", [servers.nginx, servers.seaweedfs])
def test_a_refusal_is_named_without_the_password(tmp_path, kind):
    (tmp_path / "server").mkdir()
    with kind(tmp_path / "server") as server:
        wrong = json.loads(json.dumps(server[:2]).replace(PASSWORD, f"{PASSWORD}2"))
        team = Team(tmp_path, Server(*wrong))
        note = said(team.member().build(expect="miss"))
        assert "it answered 40" in note
        assert PASSWORD not in note + team.ci().cachesvc("prewarm", "--push").stdout


def test_a_server_killed_in_a_download_leaves_a_local_build(tmp_path):
    (folder := tmp_path / "server").mkdir()
    with servers.nginx(folder, "limit_rate_after 200k; limit_rate 10k;") as server:
        team = Team(tmp_path, server)
        push(team.ci(BIG))
        reader = team.member(BIG)
        process = reader.start("build", "--json")
        store = reader.bench.store / "v1"  # it gets the Entry's four Blobs, then the output
        wait_until(lambda: len(list(store.glob("blobs/*"))) >= 4 and list(store.glob("incoming/*")))
        server.process.kill()
        result = json.loads(process.communicate(timeout=120)[0])
    assert (result["status"], result["cache"]["outcome"]) == ("success", "miss")
    assert "The remote failed" in said(result)
    assert (reader / "out").read_bytes() == BIG["in"]


def test_a_server_killed_in_an_upload_holds_no_entry_and_the_next_push_completes(tmp_path):
    (folder := tmp_path / "server").mkdir()
    files = {"Makefile": "out:\n\tseq 300 | split -l1\n"}
    throttle = "limit_req zone=all burst=1000;"
    with servers.nginx(folder, throttle) as server:
        team = Team(tmp_path, server)
        process = team.ci(files).start("prewarm", "--push")
        wait_until(lambda: list(folder.glob("data/*/v1/blobs/*")))
        server.process.kill()
        assert "Cannot push" in process.communicate(timeout=120)[0]
    assert process.returncode != 0
    assert not list(folder.glob("data/*/v1/entries/*"))
    with servers.nginx(folder) as again:
        team.url = team.url.replace(server.url, again.url)
        push(team.ci(files))
        assert list(folder.glob("data/*/v1/entries/*"))
        assert pulled(team.member(files))["artifact_count"] == 300


@pytest.mark.parametrize("password", [f"{PASSWORD}\u2100", f"[{PASSWORD}]", f"{PASSWORD}/x"])
def test_a_password_that_spoils_the_url_is_not_shown(tmp_path, password):
    team = Team(tmp_path, Server(f"http://ci:{password}@127.0.0.1:1", {}))
    note = said(team.member().build(expect="miss"))
    assert "percent-encode" in note
    assert PASSWORD not in note


@pytest.mark.parametrize(
    "fault", [{"AWS_ACCESS_KEY_ID": "dummy\r"}, {"AWS_ENDPOINT_URL": "127.0.0.1:1"}], ids=str
)
def test_malformed_s3_settings_are_named_without_a_traceback(tmp_path, fault):
    variables = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
    variables |= {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"} | fault
    done = Team(tmp_path, Server("s3://cache", variables)).member().cachesvc("build", "--json")
    assert "panicked" not in done.stderr
    assert next(iter(fault)) in said(json.loads(done.stdout))


def test_doctor_ends_the_pause_once_the_remote_answers(team):
    reader = team.member()
    assert "The remote failed" in said(reader.build("--dry-run"))
    push(team.ci())
    reader.json("doctor")
    pulled(reader)
