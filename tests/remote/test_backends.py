"""Each kind of remote gets its own protocol and its own credentials, and no others."""

import os
import re
import socket
import ssl
import subprocess
import threading
import tomllib
from pathlib import Path

import pytest

from cachesvc.remote.backends import web
from cachesvc.remote.backends.choice import backend_for
from cachesvc.remote.bucket import Bucket, Misconfigured, Unreachable
from tests.mcp.client import connect
from tests.remote.mocks import S3, Dav, serving
from tests.remote.servers import Server
from tests.remote.team import Team, pulled, push

TOKEN = "cachesvc-token-planted"
KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    for name in os.environ:
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    web._asked_for_token.clear()  # a port may come round again
    web._pools.cache_clear()
    web._tls.cache_clear()


def get(url, token=TOKEN):
    bucket = Bucket(url, 60, threading.Event(), writes=False, token=token)
    return bucket.once(lambda path: bucket.get(path, 100), "object")


def credentials(server):
    return {each for _, _, each in server.seen}


def remote_check(member):
    return next(each for each in member.json("doctor")["checks"] if each["name"] == "remote")


def test_a_server_that_wants_the_token_and_answers_chunked_serves_a_team(tmp_path):
    with serving(dav := Dav(TOKEN)) as server:
        team = Team(tmp_path, Server(f"{server.url}/remote", {"CACHESVC_TOKEN": TOKEN}))
        push(ci := team.ci())
        dav.is_read_only = True
        assert pulled(team.member())["notes"] == []
        dav.is_read_only = False
        assert ci.json("gc", "--remote", "--max-size=1KB")["entries"] == 1
        assert dav.objects == {}


@pytest.mark.parametrize(
    ("place", "asks"),
    [
        ("{}/remote", "Basic"),
        ("{}/remote", 'Bearer realm="other"'),
        ("{}/dav", None),
        ("a:b@{}/remote", None),
    ],
)
def test_the_token_goes_to_no_other_web_server(place, asks):
    asking = {"WWW-Authenticate": asks or 'Bearer realm="cachesvc"'}
    with serving(lambda *_: (401, b"", asking)) as server, pytest.raises(Misconfigured):
        get("http://" + place.format(f"127.0.0.1:{server.server_port}"))
    assert credentials(server) in ({None}, {"Basic YTpi"})


@pytest.mark.parametrize("user", ["", "a:b@"])
def test_no_credentials_follow_a_redirect_to_another_server(user):
    def moved(request, _):
        if "Authorization" in request.headers:
            return 307, b"", {"Location": f"{other.url}/remote/object"}
        return Dav(TOKEN)(request, b"")

    with serving(Dav(TOKEN)) as other, serving(moved) as server:
        with pytest.raises(Misconfigured, match="401"):
            get(f"http://{user}127.0.0.1:{server.server_port}/remote")
        assert credentials(other) == {None}
        other.answer = lambda *_: (200, b"there", {})
        assert get(f"http://{user}127.0.0.1:{server.server_port}/remote") == b"there"


@pytest.mark.parametrize("token", [None, "two\nlines"])
def test_a_team_server_without_a_usable_token_says_what_to_set(token):
    with serving(Dav(TOKEN)) as server, pytest.raises(Misconfigured, match="CACHESVC_TOKEN"):
        get(f"{server.url}/remote", token)


def test_a_body_is_sent_only_once_the_server_has_asked_for_the_token():
    with serving(dav := Dav(TOKEN)) as server:
        bucket = Bucket(f"{server.url}/remote", 60, threading.Event(), writes=True, token=TOKEN)
        bucket.once(lambda path: bucket.put(path, b"data"), "a/b")
    assert dav.objects["/remote/a/b"][0] == b"data"
    assert [method for method, _, sent in server.seen if not sent] == ["HEAD"]


def test_a_private_authority_counts_only_if_ssl_cert_file_names_it(tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test"
    extension = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(make.split() + extension, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with serving(Dav(TOKEN), tls) as server:
        with pytest.raises(Misconfigured, match="SSL_CERT_FILE"):
            get(f"{server.url}/remote")
        assert server.seen == []
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        web._pools.cache_clear()
        web._tls.cache_clear()
        assert get(f"{server.url}/remote") is None


def test_an_answer_that_breaks_off_is_no_object():
    def cut(request, _):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n")
        request.connection.shutdown(socket.SHUT_RDWR)
        raise ConnectionAbortedError

    with serving(cut) as server, pytest.raises(Unreachable, match="broke off"):
        get(server.url)


@pytest.mark.parametrize(
    ("host", "kind"),
    [
        ("cache-1.eu-west-1.elb.amazonaws.com", "WebDav"),
        ("ec2-192-0-2-1.compute-1.amazonaws.com", "WebDav"),
        ("notamazonaws.com", "WebDav"),
        ("cache.s3.eu-west-1.amazonaws.com", "Cloud"),
        ("s3.eu-west-1.amazonaws.com", "Cloud"),
    ],
)
def test_only_s3s_own_hosts_are_taken_for_s3(host, kind, monkeypatch):
    for each in (KEYS | {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}).items():
        monkeypatch.setenv(*each)
    backend = backend_for(f"https://{host}/cache", None, writes=False, retries=0, seconds=1)
    assert type(backend).__name__ == kind  # nothing has been asked of it


@pytest.mark.parametrize("no_proxy", ["", "cache.test"])
def test_a_proxy_is_used_unless_no_proxy_names_the_host(no_proxy, monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))
    with serving(Dav()) as proxy, serving(Dav()) as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        get(f"http://cache.test:{server.server_port}")
        get(server.url)
    assert (len(proxy.seen), len(server.seen)) == ((0, 2) if no_proxy else (1, 1))


@pytest.mark.parametrize("profile", ["team", "program", "default"])
def test_an_aws_profile_gives_the_keys_the_region_and_the_endpoint(profile, tmp_path, monkeypatch):
    with serving(S3()) as server:
        (tmp_path / "keys").write_text(
            '{"Version": 1, "AccessKeyId": "program-id", "SecretAccessKey": "dummy"}'
        )
        (aws := tmp_path / ".aws").mkdir()
        place = f"region = far-1\nendpoint_url = {server.url}\n"
        (aws / "config").write_text(
            f"[default]\n{place}[profile team]\n{place}"
            f"[profile program]\n{place}credential_process = cat {tmp_path}/keys\n"
        )
        section = "[{0}]\r\naws_access_key_id = {0}-id\r\naws_secret_access_key = dummy\r\n"
        (aws / "credentials").write_text(section.format("default") + section.format("team"))
        for name in ("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"):
            monkeypatch.setenv(name, server.url)
        if profile == "team":
            monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        if profile != "default":
            monkeypatch.setenv("AWS_PROFILE", profile)
        # Checked before any request, so that a fault here cannot send one to AWS.
        store = backend_for("s3://cache", None, writes=False, retries=0, seconds=1)._store
        assert server.url in (store.config.get("endpoint"), os.environ.get("AWS_ENDPOINT_URL"))
        assert store.credential_provider()["access_key_id"] == f"{profile}-id"
        assert get("s3://cache/remote") is None
        (sent,) = credentials(server)
        assert f"Credential={profile}-id/" in sent and "/far-1/" in sent and TOKEN not in sent
        monkeypatch.setenv("AWS_PROFILE", "misspelt")
        with pytest.raises(Misconfigured, match="misspelt"):
            backend_for("s3://cache", None, writes=False, retries=0, seconds=1)


def test_doctor_finds_a_fault_in_a_remote_that_can_never_work(tmp_path):
    with serving(S3()) as s3, serving(lambda *_: (200, b"<h1>Sign in</h1>", {})) as page:
        member = Team(tmp_path, Server("", KEYS | {"AWS_ENDPOINT_URL": s3.url})).member()
        for url, status, words in (
            ("s3://cache", "ok", "It answers"),
            ("s3://misspelt", "fault", "its bucket does not exist"),
            (f"{tmp_path}/misspelt", "fault", "its folder does not exist"),
            (page.url, "fault", "an object that it cannot have"),
        ):
            member.bench.env["CACHESVC_REMOTE"] = url
            check = remote_check(member)
            assert (check["status"], words in check["detail"]) == (status, True), check


@pytest.mark.heavy
@pytest.mark.parametrize("page", ["README.md", "docs/using/mcp.md"])
def test_an_agent_that_codex_starts_as_documented_reaches_the_remote(tmp_path, page):
    text = (Path(__file__).parents[2] / page).read_text()
    lines = re.search(r"(?s)`(?:toml\n)?(\[?mcp_servers\.cachesvc.*?)`", text)[1]
    named = tomllib.loads(lines)["mcp_servers"]["cachesvc"]["env_vars"]
    with serving(Dav(TOKEN)) as server:
        team = Team(tmp_path, Server(f"{server.url}/remote", {"CACHESVC_TOKEN": TOKEN}))
        push(team.ci())
        bench = (member := team.member()).bench
        # The last two keep the test to its own store.
        passed = ("HOME", "PATH", "LANG", *named, "CACHESVC_DIR", "CACHESVC_CONFIG")
        bench.env = {name: bench.env[name] for name in passed}
        with connect(bench, member.path) as agent:
            assert agent.build("hit")["cache"]["tier"] == "remote"
