"""Limits, and the end of every process."""

import fcntl
import io
import os
import signal
import time
from pathlib import Path

import pytest

from cachesvc.sandbox.log import Log

# Every process of these scripts holds the lock, so it is free only when all are gone.
STRAYS = "exec 9>lock; flock 9; (trap '' TERM HUP INT; setsid sleep 100 &); echo ready"
STUBBORN = f"trap 'exit 0' TERM HUP INT; {STRAYS}; sleep 100 & wait"


def all_ended(sandbox):
    with open(sandbox.workspace / "lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def start_stubborn(sandbox, kind):
    caller = sandbox.start(sandbox.job(STUBBORN, kind=kind))
    assert caller.stdout.readline() == b"ready\n"
    assert not all_ended(sandbox)
    return caller


def test_background_processes_end_with_their_step(sandbox, kind):
    assert sandbox.run(STRAYS, "flock -n lock true", kind=kind)[:3] == ("exited", 0, 2)


def test_a_timeout_ends_everything_and_keeps_the_log(sandbox, kind):
    assert sandbox.run(STUBBORN, kind=kind, seconds=1)[:3] == ("timeout", 137, 0)
    assert all_ended(sandbox)
    assert sandbox.log == "ready\n"


def test_a_timeout_while_the_container_starts_is_a_timeout(sandbox):
    assert sandbox.run("sleep 100", seconds=0.004).ending == "timeout"


def test_cancelling_ends_everything(sandbox, kind):
    caller = start_stubborn(sandbox, kind)
    caller.send_signal(signal.SIGUSR1)
    assert sandbox.finish(caller).ending == "cancelled"
    assert all_ended(sandbox)


def test_ctrl_c_ends_everything_and_keeps_the_log(sandbox, kind):
    caller = start_stubborn(sandbox, kind)
    caller.send_signal(signal.SIGINT)
    assert sandbox.finish(caller) == "interrupted"
    assert all_ended(sandbox)
    assert sandbox.log == "ready\n"


def test_killing_the_caller_ends_everything(sandbox, kind):
    start_stubborn(sandbox, kind).kill()
    assert eventually(lambda: all_ended(sandbox))
    assert sandbox.log == "ready\n"


def test_no_cgroup_outlives_its_job(sandbox):
    sandbox.run("cat /proc/self/cgroup", kind="none")
    assert sandbox.log
    if "/cachesvc-" not in sandbox.log:
        pytest.skip("this process may not make cgroups")
    for line in sandbox.log.splitlines():
        if "/cachesvc-" in line:
            _, controllers, path = line.split(":", 2)
            folder = Path(f"/sys/fs/cgroup/{controllers}{path}")
            assert folder.parent.exists()
            assert eventually(lambda folder=folder: not folder.exists())


def test_memory_is_limited_over_all_processes(sandbox, kind):
    hog = "(dd if=/dev/zero bs=40M count=1 | sleep 100) &"
    outcome = sandbox.run(f"{hog * 4} wait", kind=kind, memory_bytes=100 << 20)
    assert outcome[:2] == ("out_of_memory", 137)


def test_memory_that_is_shared_or_only_reserved_is_not_held_against_a_build(sandbox):
    source = """#include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
            if (mmap(0, 1L << 36, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) return 1;
            memset(mmap(0, 40 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 40 << 20);
            fork(), fork(), fork();
            return usleep(400000);
        }"""
    sandbox.write("workspace/a.c", source)
    assert sandbox.run("cc a.c", "./a.out", memory_bytes=200 << 20)[:3] == ("exited", 0, 2)


def test_processes_are_limited(sandbox, kind):
    spawn = "for n in $(seq {}); do sleep 100 & done"
    outcome = sandbox.run(spawn.format(5), spawn.format(60) + "; wait", kind=kind, processes=20)
    assert (outcome.ending, outcome.steps_passed) == ("exited", 1)
    assert "fork" in sandbox.log or "limit of 20 processes" in sandbox.log


def test_cpus_are_limited(sandbox):
    sandbox.run(("nproc",), cpus=1)
    sandbox.run(("nproc",), cpus=4096)
    assert sandbox.log.split() == ["1", str(len(os.sched_getaffinity(0)))]


def test_a_long_log_keeps_its_head_and_tail(sandbox):
    assert sandbox.run("seq 500000", log_bytes=1000).log_cut
    whole = "".join(f"{n}\n" for n in range(1, 500001))
    marker = f"\n[cachesvc: {len(whole) - 1000} bytes of the log were left out here]\n"
    assert sandbox.log == whole[:500] + marker + whole[-500:]


@pytest.mark.parametrize("size", [0, 5, 6, 11])
def test_a_log_within_its_limit_is_whole(size):
    file, chunks = io.BytesIO(), []
    log = Log(file, 11, chunks.append)
    for n in range(size):
        log.write(bytes([n]))
    log.finish()
    assert file.getvalue() == b"".join(chunks) == bytes(range(size))
    assert not log.cut
