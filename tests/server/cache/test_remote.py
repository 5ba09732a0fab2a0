"""The server as cachesvc's own remote."""

import pytest

from cachesvc.remote.keys import generate
from tests.compatibility.programs import TODAY
from tests.remote.team import push, said
from tests.server.cache.shared import FILES, Shared, work_through


@pytest.mark.heavy
def test_a_client_pushes_pulls_withdraws_and_prunes(shared):
    refusals = shared.audit("--outcome=unauthorized")["calls"]
    work_through(shared, TODAY, TODAY, in_url=False)
    assert shared.audit("--outcome=unauthorized")["calls"] == refusals


def test_a_reader_may_mark_an_entry_as_used_and_store_nothing_by_that(shared):
    entry, mark = (f"/remote/v1/{kind}{'a' * 32}" for kind in ("entries/", "lists/used-"))
    assert shared.status("PUT", mark, token=shared.reader) == 201
    assert shared.status("GET", mark) == 404
    shared.ask("PUT", entry, b"of a later format")
    assert shared.status("PUT", mark, b"smuggled", token=shared.reader) == 201
    answer = shared.ask("GET", mark)
    assert (answer.status, answer.body) == (200, b"")
    shared.ask("DELETE", entry)
    assert shared.status("GET", mark) == 404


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
