"""gc keeps what is in use, and gets through a remote of any size."""

import os
import threading
import time

import pytest

from cachesvc.remote import garbage
from cachesvc.remote.bucket import Bucket, Unreachable
from tests.remote.mocks import S3, serving
from tests.remote.team import FILES, pulled, push

ORPHANS = [f"v1/blobs/{number:064}-0" for number in range(12_000)]


def age(team, days):
    for path in team.objects.glob("*/*"):
        os.utime(path, (moment := path.stat().st_mtime - days * 86400, moment))


def test_an_entry_that_was_hit_or_pushed_again_outlives_one_that_was_not(team):
    ci = team.ci()
    for text in ("hit", "pushed again", "idle"):
        ci.write({"in": text})
        push(ci)
        age(team, 10)
    pulled(team.member(FILES | {"in": "hit"}))
    ci.write({"in": "pushed again"})
    assert push(ci)[0]["cache"]["outcome"] == "hit"
    assert ci.json("gc", "--remote", "--max-age=7d")["entries"] == 1
    for text in ("hit", "pushed again"):
        pulled(team.member(FILES | {"in": text}))
    age(team, 10)
    assert ci.json("gc", "--remote", "--max-age=7d")["entries"] == 2
    assert list(team.objects.glob("*/*")) == []


@pytest.mark.heavy
def test_an_entry_that_is_pushed_again_while_gc_reads_keeps_its_blobs(team, monkeypatch):
    push(ci := team.ci())
    age(team, 10)
    judge = garbage._Run.judge

    def judge_and_push(*arguments):
        judge(*arguments)
        monkeypatch.undo()
        push(ci)

    monkeypatch.setattr(garbage._Run, "judge", judge_and_push)
    bucket = Bucket(team.url, 60, threading.Event(), writes=True)
    assert garbage.collect(bucket, 86400, None).entries == 0
    pulled(team.member())


@pytest.fixture
def collect(monkeypatch):
    def against(s3, seconds):
        with serving(s3) as server:
            for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
                monkeypatch.setenv(name, "dummy")
            monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
            bucket = Bucket("s3://cache", seconds, threading.Event(), writes=True)
            return garbage.collect(bucket, 86400, None), server.seen

    return against


def test_a_listing_may_take_longer_than_any_one_request_may(collect):
    s3 = S3([*ORPHANS, "v1/blobs/thesis", f"v1/blobs/below/{0:064}-0"], lambda _: time.sleep(0.2))
    freed, seen = collect(s3, seconds=2)
    assert (freed.freed_bytes, len(s3.keys)) == (10 * len(ORPHANS), 2)
    assert len(seen) < 40


def test_what_was_listed_is_pruned_though_the_listing_fails(collect):
    s3 = S3(ORPHANS[:3000], lambda page: 400 if page == 2 else None)
    with pytest.raises(Unreachable, match="only a part was pruned"):
        collect(s3, seconds=60)
    assert s3.keys == set(ORPHANS[2000:3000])


def test_a_page_that_never_comes_is_given_up(collect):
    released = threading.Event()
    with pytest.raises(Unreachable, match="did not answer in time"):
        collect(S3(ORPHANS[:1], lambda _: released.wait(60) and None), seconds=0.2)
    released.set()
