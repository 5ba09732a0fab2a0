"""How steps run and what they are given."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cachesvc.model.errors import CachesvcError
from cachesvc.sandbox import runner


def test_steps_run_in_order_until_one_fails(sandbox, kind):
    outcome = sandbox.run(
        "echo one >/dev/stdout; echo kept >${TMPDIR:-/tmp}/a; echo home >~/a",
        "cat ${TMPDIR:-/tmp}/a ~/a >/dev/stderr; echo 'bwrap: not really'; exit 1",
        "echo never",
        kind=kind,
    )
    assert outcome == (
        "exited",
        1,
        1,
        ("time", "memory", "cpu", "processes", "log"),
        False,
        None,
        None,
        None,
        (),
    )
    assert sandbox.log == sandbox.echoed.decode() == "one\nkept\nhome\nbwrap: not really\n"
    assert (sandbox.top / "scratch/home/a").read_text() == "home\n"


def test_a_compiler_builds_a_working_program_in_the_given_directory(sandbox):
    sandbox.write("workspace/main.c", "int main(void) { return 42; }\n")
    assert sandbox.run(("mkdir", "sub")).exit_code == 0
    assert sandbox.run(("cc", "../main.c", "-o", "app"), directory="sub").exit_code == 0
    assert subprocess.run([sandbox.workspace / "sub/app"]).returncode == 42


def test_a_step_inherits_nothing_from_the_caller(sandbox, kind):
    signals = ("grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status")
    sandbox.run("cat; umask", ("ls", "/proc/self/fd"), signals, kind=kind)
    none = "0" * 16
    assert sandbox.log.split() == ["0022", "0", "1", "2", "3", "SigBlk:", none, "SigIgn:", none]


def test_the_environment_arrives_exactly(sandbox):
    env = {"odd.name": "$(a) 'b'\n\"c\"", "IFS": "x", "-i": "", "PATH": "/usr/bin"}
    sandbox.run(("env", "-0"), env=env)
    seen = dict(item.split("=", 1) for item in sandbox.log.split("\0")[:-1])
    assert seen == {**env, "HOME": "/home/build", "PWD": "/workspace"}


def test_loader_variables_reach_only_the_command(sandbox):
    sandbox.run(("true",), env={"LD_DEBUG": "files"})
    started = [line.split()[-1] for line in sandbox.log.splitlines() if "control:" in line]
    assert started == ["true"]


def test_odd_command_words_are_commands(sandbox, kind):
    names = ("a=b", "-i", "-", "--", "two words")
    for name in names:
        sandbox.write(f"workspace/{name}", '#!/bin/sh\necho "${0##*/}" "$@"\n', 0o755)
    path = {"PATH": "/workspace" if kind == "bubblewrap" else str(sandbox.workspace)}
    sandbox.run(*((name, "X=1") for name in names), env=path, kind=kind)
    assert sandbox.log.splitlines() == [f"{name} X=1" for name in names]


@pytest.mark.parametrize("word", ["no-such-tool", "./no-such-script", "CC=gcc"])
def test_a_missing_command_is_code_127(sandbox, word):
    assert sandbox.run((word, "true"))[:3] == ("exited", 127, 0)
    assert sandbox.log == f"cachesvc: {word}: command not found\n"


def test_a_missing_directory_fails_the_build_and_not_the_container(sandbox):
    assert sandbox.run("true", directory="gone")[:2] == ("exited", 1)
    assert "/workspace/gone: cannot enter" in sandbox.log


def test_death_by_signal_is_128_plus_its_number(sandbox, kind):
    assert sandbox.run("kill -TERM $$", kind=kind)[:2] == ("exited", 143)


@pytest.mark.parametrize("sandbox", ["own"], indirect=True)
@pytest.mark.parametrize(
    ("step", "env", "code"),
    [
        ((), {}, "bad_command"),
        (("a\0b",), {}, "bad_command"),
        (("true", "x" * 200_000), {}, "bad_command"),
        (("true",), {"A=B": "c"}, "bad_environment"),
        (("true",), {"A": "\ud800"}, "bad_environment"),
    ],
)
def test_what_no_program_can_take_is_refused(sandbox, step, env, code):
    with pytest.raises(CachesvcError) as caught:
        runner.run(sandbox.job(step, env=env), threading.Event(), print)
    assert caught.value.problem.code == code


@pytest.mark.parametrize("sandbox", ["own"], indirect=True)
def test_many_threads_run_jobs_at_once(sandbox):
    def run(n):
        own = {"scratch": f"{sandbox.top}/scratch{n}", "log_path": f"{sandbox.top}/log{n}"}
        chunks = []
        job = sandbox.job(f"echo {n}", f"exit {n}", **own)
        return runner.run(job, threading.Event(), chunks.append).exit_code, int(b"".join(chunks))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, range(16))) == [(n, n) for n in range(16)]
