"""The shared cache over HTTP: rights, names, large bodies, the cap, and a kill."""

import base64
import hashlib
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.server.cache.shared import Shared
from tests.workbench import wait_until

PLACES = ("/remote/v1/{}", "/cache/some/{}", "/v8/artifacts/{}")
KIB = 1024


def basic(text):
    return {"Authorization": f"Basic {base64.b64encode(text.encode()).decode()}"}


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def begin_upload(site, web, path, size, sent):
    web.putrequest("PUT", path)
    web.putheader("Authorization", f"Bearer {site.writer}")
    web.putheader("Content-Length", str(size))
    web.endheaders(bytes(sent))


@pytest.mark.parametrize("place", PLACES)
def test_any_token_reads_and_only_a_cache_writer_writes(shared, place):
    path = place.format("rights")
    assert shared.status("GET", path) == 404
    assert shared.status("PUT", path, b"kept") in (201, 202)
    refused = shared.ask("PUT", path, b"an admin's", token=shared.reader)
    assert (refused.status, json.loads(refused.body)["error"]["code"]) == (403, "forbidden")
    assert shared.status("DELETE", path, token=shared.reader) in (403, 405)
    assert shared.ask("GET", path, headers=basic(f"anyone:{shared.reader}")).body == b"kept"
    assert shared.ask("HEAD", path).getheader("Content-Length") == "4"
    for wrong in (basic("me:wrong"), {"Authorization": "Basic \xff"}, {"Authorization": ""}):
        answer = shared.ask("GET", path, headers=wrong)
        assert answer.status == 401
        assert answer.headers.get_all("WWW-Authenticate") == [
            'Bearer realm="cachesvc"',
            'Basic realm="cachesvc"',
        ]


def test_a_password_opens_only_the_cache(shared):
    assert shared.status("GET", "/metrics", headers=basic(f"me:{shared.reader}")) == 401


def test_the_right_to_write_is_one_token_s_and_ends_with_it(shared):
    plain = shared.token("ada", "--role=builder")
    writing = shared.token("ada", "--role=builder", "--cache-writer")
    listed = [t for t in shared.operator.json("token", "list")["tokens"] if t["user"] == "ada"]
    assert [each["cache_writer"] for each in listed] == [False, True]
    assert [shared.status("PUT", "/cache/a/b", token=t) for t in (plain, writing)] == [403, 201]
    shared.operator.json("token", "revoke", listed[1]["id"])
    assert [shared.status("GET", "/cache/a/b", token=t) for t in (plain, writing)] == [200, 401]


def test_each_protocol_namespace_and_team_has_names_of_its_own(shared):
    paths = ["/remote/a/k", "/cache/a/k", "/cache/b/k", "/cache/a/k/k", "/cache/remote/a/k"]
    paths += ["/v8/artifacts/k", "/v8/artifacts/k?slug=a", "/v8/artifacts/k?teamId=team_a"]
    for path in paths:
        shared.ask("PUT", path, path.encode())
    assert [shared.ask("GET", path).body.decode() for path in paths] == paths


@pytest.mark.parametrize(
    "path",
    [
        *("/cache/a/../../remote/x", "/cache/a/%2e%2e/x", "/remote/a%00", "/cache/a/%ff"),
        *("/cache/a/b%09c", "/cache/key", "/cache/a/", "/remote", "/cache/a/" + "x" * 600),
        *("/v8/artifacts/x?slug=a/b", "/v8/artifacts/.."),
    ],
    ids=lambda path: path[:30],
)
def test_a_bad_name_is_refused(shared, path):
    answer = shared.ask("PUT", path, b"x")
    assert (answer.status, json.loads(answer.body)["error"]["code"]) == (400, "bad_name")


def test_the_files_of_jobs_are_for_writers_and_never_listed(shared):
    path = "/remote/jobs/abc/v1/blobs/d-0"
    assert shared.status("PUT", path, b"a source") == 201
    assert shared.ask("GET", path, token=shared.writer).body == b"a source"
    for spelling in (path, path.replace("/jobs", "//%6aobs"), "/remote/jobs"):
        for method in ("GET", "HEAD", "PROPFIND"):
            assert shared.status(method, spelling) == 403
    assert "/remote/jobs/" not in shared.listed("/remote/")
    for folder in ("/remote/jobs", "/remote/jobs/abc/v1/blobs/"):
        assert shared.listed(folder, shared.writer) == []
    assert shared.status("PROPFIND", "/cache/a/", headers={"Depth": "1"}) == 403


def test_a_large_object_streams_both_ways_and_a_range_is_cut_from_it(shared):
    def peak():
        status = Path(f"/proc/{shared.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * KIB

    piece, before = os.urandom(KIB * KIB + 1), peak()
    assert shared.status("PUT", "/cache/large/x", (piece for _ in range(100))) == 201  # chunked
    whole = piece * 100
    assert shared.ask("GET", "/cache/large/x").body == whole
    assert peak() - before < 30 * KIB * KIB
    spans = {"5-9": slice(5, 10), "7-600000": slice(7, 600001), "-3": slice(-3, None)}
    for text, span in (spans | {f"{len(whole) - 2}-": slice(-2, None)}).items():
        answer = shared.ask("GET", "/cache/large/x", headers={"Range": f"bytes={text}"})
        assert (answer.status, answer.body) == (206, whole[span])
    assert shared.status("GET", "/cache/large/x", headers={"Range": f"bytes={len(whole)}-"}) == 416
    assert [shared.status("DELETE", "/cache/large/x") for _ in range(2)] == [204, 404]


def test_turborepo_gets_back_the_headers_that_it_sent(shared):
    sent = {"x-artifact-duration": "1200", "x-artifact-tag": "c2lnbmVk"}
    assert shared.status("PUT", "/v8/artifacts/h1?slug=t", b"tar", sent) == 202
    answer = shared.ask("GET", "/v8/artifacts/h1?slug=t")
    assert {name: answer.getheader(name) for name in sent} == sent
    found = shared.ask("POST", "/v8/artifacts?slug=t", json.dumps({"hashes": ["h1", "h2"]}))
    assert json.loads(found.body) == {
        "h1": {"size": 3, "taskDurationMs": 1200, "tag": "c2lnbmVk"},
        "h2": None,
    }
    assert shared.status("PUT", "/v8/artifacts/h3", b"", {"x-artifact-duration": "soon"}) == 400
    assert {shared.status("POST", "/v8/artifacts", b) for b in ("", "[]", '{"hashes": 1}')} == {400}


def test_a_bazel_action_goes_with_any_of_its_outputs(shared):
    def put(data):
        digest = hashlib.sha256(data).hexdigest()
        shared.ask("PUT", f"/cache/b/cas/{digest}", data)
        return digest

    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    def digest_at(number, digest):
        return field(number, field(1, digest.encode()) + b"\x10\x05")

    action = "/cache/b/ac/" + "a" * 64
    for lost in range(2):
        outputs = put(b"alone"), put(b"inner")
        tree = put(field(1, field(1, field(1, b"name") + digest_at(2, outputs[1]))))
        result = field(2, digest_at(2, outputs[0])) + field(3, digest_at(3, tree))
        shared.ask("PUT", action, result)
        assert shared.ask("GET", action).body == result
        shared.ask("DELETE", f"/cache/b/cas/{outputs[lost]}")
        assert shared.status("GET", action) == 404


@pytest.mark.heavy
def test_the_cap_a_parallel_build_and_a_kill(tmp_path):
    site = Shared(tmp_path, "4 MiB")
    incoming = site.folder / "incoming"
    with site.serving():
        names = [place.format(number) for number in range(2) for place in PLACES]
        for name in names[:4]:
            site.ask("PUT", name, bytes(1000 * KIB))
        site.ask("GET", names[0])
        for name in names[4:]:
            site.ask("PUT", name, bytes(1000 * KIB))
        assert [site.status("HEAD", name) for name in names] == [200, 404, 404, 200, 200, 200]
        assert site.metric("evictions_total") == 2
        on_disk = sum(path.stat().st_size for path in files_in(site.folder / "objects"))
        assert on_disk <= site.metric("used_bytes") <= site.metric("size_bytes") == 4 * KIB * KIB

        with site.connection() as web:  # refused before any of it is sent
            begin_upload(site, web, "/cache/a/huge", KIB * KIB + 1, 0)
            assert web.getresponse().status == 413
        assert site.status("PUT", "/cache/a/huge", iter([bytes(KIB * KIB + 1)])) == 413
        with site.connection() as web:
            begin_upload(site, web, "/cache/a/dropped", 900 * KIB, 600 * KIB)
            wait_until(lambda: files_in(incoming))
        wait_until(lambda: not files_in(incoming))
        assert site.status("GET", "/cache/a/dropped") == 404

        def compile_one(number):
            path, agent = f"/cache/ccache/{number}", {"User-Agent": "ccache/4.7"}
            return tuple(site.status(m, path, b"o", agent) for m in ("GET", "PUT", "GET"))

        with ThreadPoolExecutor(50) as pool:
            assert set(pool.map(compile_one, range(100))) == {(404, 201, 200)}
        for outcome in ("hit", "miss", "write"):
            assert site.metric("requests_total", protocol="ccache", outcome=outcome) == 100
    rows = [call for call in site.audit("--user=reader")["calls"] if call["client"] == "ccache"]
    assert len(rows) <= 2  # a minute may have ended meanwhile
    assert sum(row["arguments"].get("hit", 0) for row in rows) == 100

    with site.serving(), site.connection() as new, site.connection() as again:
        site.ask("PUT", "/cache/a/old", b"whole")
        begin_upload(site, new, "/cache/a/new", 900 * KIB, 600 * KIB)
        begin_upload(site, again, "/cache/a/old", 900 * KIB, 600 * KIB)
        wait_until(lambda: len(files_in(incoming)) == 2)
        assert site.status("GET", "/cache/a/new") == 404
        site.process.kill()
        site.process.wait()
    assert len(files_in(incoming)) == 2
    stray = files_in(site.folder / "objects")[0].with_name("0" * 16)
    stray.write_text("as a power cut might leave")
    with site.serving():
        assert files_in(incoming) == []
        assert site.status("GET", "/cache/a/new") == 404
        assert site.ask("GET", "/cache/a/old").body == b"whole"
        wait_until(lambda: not stray.exists())
        assert site.metric("objects") == len(files_in(site.folder / "objects"))


@pytest.mark.heavy
def test_the_cache_makes_way_under_the_cap_on_the_whole_disk(tmp_path):
    site = Shared(tmp_path, more="disk_size = '16 MiB'")
    with site.serving():
        (site.folder.parent / "other").write_bytes(bytes(9 * KIB * KIB))
        site.ask("PUT", "/cache/a/old", bytes(4000 * KIB))
        time.sleep(1)  # ages are told apart by the second
        site.ask("PUT", "/cache/a/new", bytes(4000 * KIB))
        wait_until(lambda: len(files_in(site.folder / "objects")) == 1)
        assert [site.status("HEAD", f"/cache/a/{name}") for name in ("old", "new")] == [404, 200]
