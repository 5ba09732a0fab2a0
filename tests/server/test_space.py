"""`disk_size` and `max_size`: what makes way, what is stopped, and what users are told."""

import os
import subprocess
import threading

import pytest

from cachesvc.config import settings
from cachesvc.server import config
from cachesvc.server.cache.objects import Objects
from cachesvc.server.space.cap import Disk
from tests.mcp.client import Sleeper
from tests.server.site import Site, http
from tests.server.test_sharing import Colleague, held, release, result_of
from tests.workbench import wait_until

pytestmark = pytest.mark.heavy

MIB = 1 << 20


def making(mebibytes):
    return {"Makefile": f"out:\n\thead -c {mebibytes}M /dev/urandom > out\n"}


def du(path):
    counted = subprocess.run(["du", "-sB1", path], capture_output=True, text=True, check=False)
    return int(counted.stdout.split()[0])


def test_the_oldest_makes_way_and_a_build_that_cannot_fit_is_stopped_alone(tmp_path):
    with Site(tmp_path, '[server]\ndisk_size = "32 MiB"\ngrace = 0.1\n').serving() as site:
        folder, sleeper = site.bench.store / "server", Sleeper()
        old, recent = Colleague(site, making(6)), Colleague(site, making(3))
        uploader = site.user(files={"Makefile": "out:\n\ttouch out\n", "in": os.urandom(2 * MIB)})
        writer = site.operator.json("token", "create", "ci", "--cache-writer")["token"]
        assert http(site, writer, "PUT", "/cache/ns/first", content=bytes(MIB)).is_success
        uploader.build(expect="miss")
        assert [each.outcome() for each in (old, recent, recent)] == ["miss", "miss", "hit"]

    with site.serving():  # so nothing is spared for being in use
        patient, endless = Colleague(site, held(sleeper)), Sleeper()
        hog = f"out:\n\tfallocate -l 40M /tmp/big; sleep {endless.seconds}\n"
        with patient.building() as lines:
            wait_until(sleeper.is_running)
            error = Colleague(site, {"Makefile": hog}).build()["error"]
            assert (error["code"], "32" in error["message"]) == ("disk_full", True)
            assert (endless.is_running(), sleeper.is_running()) == (False, True)
            release(sleeper)
            assert result_of(lines)["status"] == "success"
        assert old.outcome(dry_run=True) == "hit"  # nothing was evicted in vain

    with site.serving():
        sleeper = Sleeper()
        large = f"out:\n\tfallocate -l 21M /tmp/big; sleep {sleeper.seconds}; touch out\n"
        with Colleague(site, {"Makefile": large}).building() as lines:
            wait_until(sleeper.is_running)
            wait_until(lambda: du(folder) <= 32 * MIB)
            release(sleeper)
            assert result_of(lines)["status"] == "success"
        assert not list((folder / f"users/{uploader.name}/uploads/blobs").iterdir())
        assert http(site, writer, "GET", "/cache/ns/first").status_code == 404
        assert [each.outcome(dry_run=True) for each in (old, recent)] == ["miss", "hit"]
        uploader.build(expect="miss")


def test_outputs_that_cannot_stay_until_they_are_fetched_are_a_quota_error(tmp_path):
    with Site(tmp_path, 'max_size = "2 MiB"\n').serving() as site:
        user = site.user(files=making(3))
        error = user.build()["error"]
        assert (error["code"], error["fixable"]) == ("over_quota", False)
        with user.agent() as agent:  # in a root they are restored at once
            agent.build("miss")
        assert (user.root / "out").stat().st_size == 3 * MIB
        user.laptop.write({"Makefile": "out:\n\t@head -c 2M /dev/urandom | base64; false\n"})
        assert user.build()["status"] == "failed"  # though its log is too large to keep


def test_usage_is_by_part_and_by_user_and_near_what_du_says(tmp_path, monkeypatch):
    with Site(tmp_path).serving() as site:
        user = site.user(files=making(2) | {"in": os.urandom(MIB)})
        user.build(expect="miss")
    for name in ("CACHESVC_DIR", "CACHESVC_CONFIG"):
        monkeypatch.setenv(name, site.bench.env[name])
    chosen = config.load(settings.load())
    disk = Disk(chosen, 1 << 30, Objects(f"{chosen.folder}/cache", 1 << 30))
    with disk.used_by(user.name, threading.Event()):
        job = site.bench.store / f"server/users/{user.name}/v1/jobs/log"
        job.write_bytes(os.urandom(4 * MIB))
        usage = disk.usage()
    assert [size // MIB for size in usage.users[user.name][:4]] == [2, 3, 1, 4]
    assert abs(usage.parts.total - du(site.bench.store / "server")) < MIB // 2


def test_a_cap_without_its_unit_is_refused(tmp_path):
    error = Site(tmp_path, "[server]\ndisk_size = 50\n").operator.json("token", "list")["error"]
    assert (error["code"], error["field"]) == ("bad_config", "server.disk_size")
