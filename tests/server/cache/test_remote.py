"""The server as cachesvc's own remote."""

import os

import pytest

from cachesvc.remote.keys import generate
from tests.compatibility.programs import TODAY
from tests.remote.team import pulled, push, said
from tests.server.cache.shared import FILES, Shared


def work_through(site, pusher, reader, *, in_url):
    """Everything that a client does with a remote."""
    files = FILES | {"in": os.urandom(8).hex()}
    ci = site.member(site.writer, files, pusher, in_url=in_url)
    laptop = site.member(site.reader, files, reader, in_url=in_url)
    checks = {each["name"]: each["status"] for each in laptop.json("doctor")["checks"]}
    assert checks["remote"] == "ok"
    (built,) = push(ci)
    hit = pulled(laptop)
    assert (laptop / "out").read_text() == files["in"]
    assert "403" in laptop.json("evict", "--remote", hit["build_id"])["error"]["message"]
    before = site.listed("/remote/v1/entries")
    assert ci.json("gc", "--remote", "--max-age=1d")["entries"] == 0
    assert "error" not in ci.json("evict", "--remote", built["build_id"])
    assert len(site.listed("/remote/v1/entries")) == len(before) - 1
    push(ci)
    assert ci.json("gc", "--remote", "--max-size=1kB")["entries"] == len(before)
    assert site.listed("/remote/v1/entries") == site.listed("/remote/v1/blobs") == []


def test_a_client_pushes_pulls_withdraws_and_prunes(shared):
    work_through(shared, TODAY, TODAY, in_url=True)


def test_the_server_s_own_builds_pull_from_it(shared):
    files = FILES | {"in": "for the server"}
    push(shared.member(shared.writer, files, in_url=True))
    user = shared.user(files=files)
    assert user.build(expect="hit")["cache"]["tier"] == "remote"
    assert (user.laptop / "out").read_text() == "for the server"


@pytest.mark.heavy
def test_an_entry_is_evicted_with_its_first_blob_so_that_no_reader_pauses(tmp_path):
    site = Shared(tmp_path, "1 MiB", generate())
    with site.serving():
        push(site.member(site.writer, in_url=True))
        (entry,) = site.listed("/remote/v1/entries")
        for number in range(6):
            site.ask("GET", entry)  # as a look-up does that it does not fit
            site.ask("PUT", f"/cache/a/{number}", bytes(200_000))
        assert site.listed("/remote/v1/entries") == []
        assert "remote" not in said(site.member(site.reader, in_url=True).build(expect="miss"))
