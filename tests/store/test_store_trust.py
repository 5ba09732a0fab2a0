"""The store heals after damage, keeps to its cap, and is safe among many processes."""

import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cachesvc.model.request import Request
from cachesvc.service import Service
from cachesvc.source.tree import Node
from cachesvc.store import entries
from cachesvc.store.store import Store
from tests.workbench import CACHESVC, SYSTEM_PATH, wait_until

pytestmark = pytest.mark.heavy

SCRIPT = ("--", "./build.sh")
COPY = {"build.sh": "#!/bin/sh\necho copying; cat in in > out\n", "in": "1"}
MIB = 1 << 20


def out(project):
    return (project / "out").read_text()


def request(project, **fields):
    return Request(str(project.path), (("./build.sh",),), **fields)


def padded(size):
    """A build whose output is its input, over and over."""
    return {"build.sh": f"#!/bin/sh\nyes $(cat in) | head -c {size} > out\n", "in": "1"}


def du(folder):
    return int(subprocess.check_output(["du", "-sB1", folder]).split()[0])


def flip(path, offset, bits=0xFF):
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ bits]), offset)


@pytest.fixture
def server(bench, monkeypatch):
    for name, value in bench.env.items():
        monkeypatch.setenv(name, value)
    service = Service.open(resident=True)
    yield service
    service.close()


@pytest.fixture
def built(bench):
    project = bench.project(COPY)
    project.build(*SCRIPT, expect="miss")
    (project / "out").unlink()
    return project


@pytest.fixture
def gate(bench):
    """A mounted pipe. A build that reads it waits until the test opens it."""
    folder = bench.project({}, "gate")
    os.mkfifo(folder / "pipe")
    (folder / "pipe").chmod(0o666)
    return folder


def flip_the_output(store):
    (blob,) = (blob for blob in (store / "blobs").iterdir() if blob.read_bytes() == b"11")
    flip(blob, 0)


DAMAGE = {
    "no blobs": (lambda store: shutil.rmtree(store / "blobs"), "damaged"),
    "a flipped output": (flip_the_output, "damaged"),
    "empty blobs": (lambda s: [os.truncate(b, 0) for b in (s / "blobs").iterdir()], "damaged"),
    "no index": (lambda store: (store / "index.mdb").unlink(), "new"),
    "an empty index": (lambda store: os.truncate(store / "index.mdb", 0), "damaged"),
    "a short index": (lambda store: os.truncate(store / "index.mdb", 10_000), "damaged"),
    "no store": (shutil.rmtree, "new"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_a_miss_and_then_a_hit(bench, built, damage):
    spoil, reason = DAMAGE[damage]
    spoil(bench.store / "v1")
    assert built.build(*SCRIPT, expect="miss")["cache"]["reason"] == reason
    assert out(built) == "11"
    (built / "out").unlink()
    built.build(*SCRIPT, expect="hit")
    assert out(built) == "11"


@pytest.mark.parametrize("damage", ["a short index", "no index", "no store"])
def test_a_running_server_survives_damage(bench, built, server, damage):
    assert server.build(request(built, restore=False)).cache.outcome == "hit"
    DAMAGE[damage][0](bench.store / "v1")
    assert server.build(request(built)).cache[:2] == ("miss", DAMAGE[damage][1])
    built.build(*SCRIPT, expect="hit")
    assert out(built) == "11"


def test_no_flipped_byte_of_the_index_gives_a_wrong_answer(bench, built, server):
    built.write({"in": "2"})
    built.build("--no-restore", *SCRIPT, expect="miss")
    index, chance, outcomes = bench.store / "v1/index.mdb", random.Random(3), set()
    sound = index.read_bytes()
    pages = range(0, len(sound), 4096)
    offsets = [page + chance.randrange(152) for page in pages[:2] for _ in range(10)]
    offsets += [page + chance.randrange(24) for page in chance.sample(pages[2:], 20)]
    offsets += chance.sample([at for at, byte in enumerate(sound) if byte], 20)
    for offset in offsets:
        index.unlink()
        index.write_bytes(sound)
        flip(index, offset, 1 << chance.randrange(8))
        value = chance.choice("12")
        built.write({"in": value})
        verdict = server.build(request(built, dry_run=True))
        assert verdict.status == "success", (offset, verdict)
        outcomes.add(verdict.cache.outcome)
        if verdict.cache.outcome == "hit":
            assert server.build(request(built)).cache.outcome == "hit"
            assert out(built) == value * 2, offset
        server.stats(None)
        server.history(None, 0)
    assert outcomes == {"hit", "miss"}


def test_evicting_everything_during_a_restore_gives_a_clean_rebuild(bench, server, monkeypatch):
    project = bench.project({"build.sh": "#!/bin/sh\nmkdir d; echo a > d/a; echo b > d/b\n"})
    server.build(request(project))
    whole, utime, cleared = project.snapshot(), os.utime, []
    shutil.rmtree(project / "d")

    def clear_after_the_first_file(path, **options):
        utime(path, **options)
        if path.startswith(str(project.path)) and not cleared:
            cleared.append(project.json("gc", "--max-size", "1KiB")["entries"])

    monkeypatch.setattr(os, "utime", clear_after_the_first_file)
    result = server.build(request(project))
    assert (cleared, result.status, result.cache.outcome) == ([1], "success", "miss")
    assert project.snapshot() == whole


FULL_DISK = """
mount -t tmpfs -o size=2m none "$CACHESVC_DIR"
ask() { "$0" "$@" > "../$answer.json" || :; }
build() { answer=$1; ask build --json --sandbox none -- ./build.sh; }
fill() { cat /dev/zero > "$CACHESVC_DIR/filler" 2> /dev/null || :; }
fill; build unborn; rm "$CACHESVC_DIR/filler"
echo 1200000 > size; build too-big
answer=stats; ask stats --json
echo 10 > size; build small; rm out
fill; build full-hit
echo 20 > size; build full-miss
answer=doctor; ask doctor --json
answer=clear; ask clear --json
rm "$CACHESVC_DIR/filler"; build freed; build again
"""


def test_a_full_disk_is_named_and_leaves_no_half_entry(bench):
    project = bench.project(
        {"build.sh": "#!/bin/sh\nyes | head -c $(cat size) > out\n", "size": "1"}
    )
    bench.store.mkdir()
    project.run("unshare", "-rm", "sh", "-ec", FULL_DISK, CACHESVC)
    said = {path.stem: json.loads(path.read_text()) for path in bench.path.glob("*.json")}
    for name in ("unborn", "too-big", "full-miss"):
        error = said[name]["error"]
        assert "is full" in error["message"] or "No space" in error["message"], name
    assert said["stats"]["entries"] == 0
    assert said["doctor"]["checks"][0]["status"] == "fault"
    full = said["full-hit"]
    assert full["cache"]["outcome"] == "hit" or "is full" in full["error"]["message"], full
    assert said["clear"]["entries"] == 1
    outcomes = [said[name]["cache"]["outcome"] for name in ("small", "freed", "again")]
    assert outcomes == ["miss", "miss", "hit"]
    assert out(project) == "y\n" * 10


def test_short_commands_keep_the_store_within_its_cap(bench):
    bench.config.write_text('max_size = "2 MiB"\n')
    project = bench.project(padded(MIB * 5 // 4))
    for value in range(16):
        project.write({"in": str(value)})
        project.build(*SCRIPT, expect="miss")
        assert du(bench.store) <= 2 * MIB
    store = bench.store / "v1"
    assert project.json("stats")["size_bytes"] == du(store)
    project.build(*SCRIPT, expect="hit")


def test_an_output_larger_than_the_cap_is_delivered_and_evicts_nothing_else(bench, built):
    bench.config.write_text('max_size = "1 MiB"\n')
    large = bench.project(padded(2 * MIB), "large")
    large.build(*SCRIPT, expect="miss")
    assert out(large) == "1\n" * MIB
    assert du(bench.store) <= MIB
    built.build(*SCRIPT, expect="hit")


def test_what_20_killed_builds_leave_is_reclaimed_by_the_next(bench):
    script = "#!/bin/sh\nhead -c 1000000 /dev/zero > out; echo waiting; sleep $(cat seconds)\n"
    project = bench.project({"build.sh": script, "seconds": "600"})
    before = project.snapshot()
    for _ in range(20):
        with project.start("build", *SCRIPT) as process:
            assert "waiting\n" in iter(process.stderr.readline, "")
            process.kill()
    assert project.snapshot() == before
    ended = [build["result"]["error"]["code"] for build in project.json("history")["builds"]]
    assert ended == ["interrupted"] * 19  # the last has not been reclaimed yet
    (bench.store / "v1/incoming/half-written").write_bytes(bytes(MIB))
    project.write({"seconds": "0", "build.sh": "#!/bin/sh\necho 1 > out\n"})
    project.build(*SCRIPT, expect="miss")
    assert du(bench.store) < 1_000_000


def test_of_eight_equal_requests_one_builds_and_a_waiter_takes_over(bench, gate):
    script = f"#!/bin/sh\necho started; cat /proc/sys/kernel/random/uuid {gate / 'pipe'} > out\n"
    projects = [bench.project({"build.sh": script}, f"project{n}") for n in range(8)]
    args = ("--mount", gate.path, *SCRIPT)
    processes = [projects[0].start("build", *args)]
    try:
        assert "started\n" in iter(processes[0].stderr.readline, "")
        processes += [project.start("build", "--json", *args) for project in projects[1:]]
        for waiter in processes[1:]:
            assert "Waiting" in waiter.stderr.readline()
        processes[0].kill()
        wait_until(lambda: any("started" in each.cachesvc("log").stdout for each in projects[1:]))
        (gate / "pipe").write_text("")
        results = [json.loads(each.communicate(timeout=60)[0]) for each in processes[1:]]
    finally:
        for process in processes:
            process.kill()
            process.communicate()
    assert sorted(result["cache"]["outcome"] for result in results) == ["hit"] * 6 + ["miss"]
    assert len({out(project) for project in projects[1:]}) == 1


def test_16_threads_each_stage_and_run_a_script(bench, server):
    projects = [bench.project(COPY | {"in": str(n)}, f"project{n}") for n in range(16)]
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda each: server.build(request(each)), projects))
    assert {result.status for result in results} == {"success"}, results
    assert [out(project) for project in projects] == [str(n) * 2 for n in range(16)]


WORKER = """
import os, random, sys
from cachesvc.model.request import Request
from cachesvc.service import Service

service, chance = Service.open(), random.Random(sys.argv[1])
for _ in range(6):
    value = str(chance.randrange(5))
    with open("in", "w") as file:
        file.write(value)
    result = service.build(Request(os.getcwd(), (("./build.sh",),)))
    assert result.status == "success", result
    with open("out") as file:
        assert file.read() == (value + "\\n") * 200_000, result
    assert service.history(os.getcwd(), 1)[0].build_id == result.build_id
    service.stats(None)
    service.gc(chance.choice([None, 1 << 20]))
    print(result.cache.outcome)
service.close()
"""


def test_eight_processes_build_read_and_collect_under_a_small_cap(bench):
    bench.config.write_text('max_size = "2 MiB"\n')
    projects = [bench.project(padded(400_000), f"project{n}") for n in range(8)]

    def work(project):
        return project.run(sys.executable, "-c", WORKER, project.path.name).split()

    with ThreadPoolExecutor(8) as pool:
        outcomes = [outcome for each in pool.map(work, projects) for outcome in each]
    assert len(outcomes) == 48
    assert outcomes.count("miss") > 5
    assert du(bench.store) <= 2 * MIB
    found = {check["name"]: check["status"] for check in projects[0].json("doctor")["checks"]}
    assert found["entries"] == "ok"


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("../escaped", None),
        ("{}/escaped", None),
        (".git/config", None),
        ("link", "../escaped"),
        ("link", "{}/escaped"),
    ],
)
def test_an_entry_that_would_leave_the_checkout_is_refused(bench, built, path, target):
    store = Store(str(bench.store), 10 * MIB)
    (entry,) = entries.listed(store, entries.by_project(str(built.path))).values()
    details = entries.get_details(store, entry.details)
    node = Node("l", target.format(bench.path)) if target else details.outputs["out"]
    details.outputs[path.format(bench.path)] = node
    altered = entry._replace(details=entries.put_details(store, details))
    store.index.update(lambda txn: txn.put_json(entries.ENTRY + entry.name, altered._asdict()))
    assert built.build(*SCRIPT, expect="miss")["cache"]["reason"] == "damaged"
    assert sorted(os.listdir(built.path)) == ["build.sh", "in", "out"]
    assert not (bench.path / "escaped").exists()


def test_setuid_bits_and_escaping_links_of_a_build_are_left_out(bench):
    script = "#!/bin/sh\necho 1 > out; chmod 6755 out; ln -s ../x up; ln -s /usr absolute\n"
    project = bench.project({"build.sh": script})
    result = project.build(*SCRIPT, expect="miss")
    assert (project / "out").stat().st_mode & 0o7100 == 0o100
    assert sorted(os.listdir(project.path)) == ["build.sh", "out"]
    assert any("absolute" in note and "up" in note for note in result["notes"])


def test_a_container_that_cannot_start_is_refused_with_the_cure(bench):
    broken = "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n"
    tools, project = bench.project({"bwrap": broken}, "tools"), bench.project(COPY)
    bench.config.write_text('sandbox = "bubblewrap"')
    error = project.build(*SCRIPT, env={"PATH": f"{tools.path}:{SYSTEM_PATH}"})["error"]
    assert error["code"] == "sandbox_unavailable"
    assert "user.max_user_namespaces" in error["hint"]
    assert not (project / "out").exists()


def test_junk_from_a_sick_tool_is_found_by_verify_and_evicted_alone(bench, built, gate):
    # What comes through the pipe is no Observation, just as a fault of the hardware is none.
    script = f"#!/bin/sh\nhead -c 4 {gate / 'pipe'} > out\n"
    project, args = bench.project({"build.sh": script}, "sick"), ("--mount", gate.path, *SCRIPT)
    with open(gate / "pipe", "r+b", buffering=0) as pipe:
        pipe.write(b"junkgoodgood")
        project.build(*args, expect="miss")
        verified = project.json("verify", *args)
        assert [each["path"] for each in verified["differences"]] == ["out"]
        assert project.json("evict", verified["build_id"])["entries"] == 1
        assert project.build(*args, expect="miss")["cache"]["reason"] == "evicted"
    assert out(project) == "good"
    built.build(*SCRIPT, expect="hit")
