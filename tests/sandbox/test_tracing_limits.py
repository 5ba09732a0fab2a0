"""Tracing never breaks a build, and says why when it cannot be complete."""

import os
import signal
import subprocess
import threading

import pytest

from cachesvc.sandbox import runner
from cachesvc.sandbox.tracing import record, seccomp, syscalls

DOUBTS = {
    "syscall(SYS_io_uring_enter, 0, 0)": "io_uring_enter",
    'chroot(".")': "chroot",
    "unshare(CLONE_NEWNS)": "mount namespace",
    "long a[8] = {CLONE_NEWNS}; syscall(SYS_clone3, a, 64)": "mount namespace",
    "syscall(999)": "999",
    "open((char *) 8, 0)": "memory",
}
if os.uname().machine == "x86_64":
    DOUBTS['int call = 20; asm volatile("int $0x80" : "+a"(call))'] = "ABI"
    DOUBTS["syscall(0x40000000 | SYS_getpid)"] = "ABI"


@pytest.mark.parametrize(("call", "reason"), DOUBTS.items())
def test_a_doubt_gives_a_reason_and_the_build_goes_on(sandbox, call, reason):
    sandbox.compile("probe", call)
    outcome = sandbox.run("./probe && touch a", "ls a", trace=True)
    assert (outcome.steps_passed, outcome.trace, sandbox.log) == (2, None, "a\n")
    assert reason in outcome.untraced


def test_no_sandbox_means_no_trace(sandbox):
    outcome = sandbox.run("true", kind="none", trace=True)
    assert (outcome.steps_passed, outcome.trace) == (1, None)
    assert "no sandbox" in outcome.untraced


@pytest.mark.parametrize("sandbox", ["own"], indirect=True)
def test_a_trace_past_its_limit_is_dropped(sandbox, monkeypatch):
    monkeypatch.setattr(record, "MOST_BYTES", 1 << 20)
    job = sandbox.job("for n in $(seq 9000); do test -e $n; done; true", trace=True)
    outcome = runner.run(job, threading.Event(), print)
    assert (outcome.steps_passed, outcome.untraced) == (1, "the trace grew past 1 MiB")


def test_a_listener_in_the_way_gives_an_untraced_run(sandbox):
    sandbox.compile(
        "listen",
        "long allow = 0x7fff000000000006, filter[] = {1, (long) &allow};"
        "syscall(SYS_prctl, 38, 1, 0, 0, 0);"
        "if (syscall(SYS_seccomp, 1, 8, filter) < 0) return 1;"
        "if (!fork()) execv(argv[1], argv + 1);"
        "int status; wait(&status); return status != 0",
    )
    sandbox.wrapper = [sandbox.workspace / "listen"]
    outcome = sandbox.run("true", trace=True)
    assert (outcome.steps_passed, outcome.trace) == (1, None)
    assert "EBUSY" in outcome.untraced
    tracing = sandbox.finish(sandbox.start(sandbox.limits))[1]
    assert (tracing.status, "EBUSY" in tracing.cure) == ("warning", True)


def test_a_child_that_ends_interrupts_no_call(sandbox):
    sandbox.compile(
        "probe",
        """
        void caught(int number) {}
        int main() {
            sigaction(SIGCHLD, &(struct sigaction){.sa_handler = caught}, 0);
            int parent = getpid();
            if (!fork()) for (;;) kill(parent, SIGCHLD), usleep(20);
            for (int n = 0; n < 20000; n++) if (access("/usr", F_OK)) return perror("access"), 1;
        }""",
    )
    assert sandbox.trace(("./probe",)).processes[0].exit_code == 0


def test_leak_sanitizer_still_finds_a_leak(sandbox):
    sandbox.write("workspace/a.c", "#include <stdlib.h>\nint main() { return !malloc(7); }")
    sandbox.trace("gcc -fsanitize=leak a.c && ! ./a.out")
    assert "7 byte(s) leaked" in sandbox.log


def test_a_flood_of_calls_stops_neither_timeout_nor_cancel(sandbox):
    flood = "for n in 1 2 3; do while :; do test -e a; done & done; echo; wait"
    caller = sandbox.start(sandbox.job(flood, trace=True))
    caller.stdout.readline()
    caller.send_signal(signal.SIGUSR1)
    assert sandbox.finish(caller).ending == "cancelled"
    outcome = sandbox.run(flood, trace=True, seconds=0.4)
    assert (outcome.ending, outcome.untraced) == ("timeout", "the build was stopped")


@pytest.mark.parametrize(
    ("machine", "folder"),
    [("x86_64", "/usr/x86_64-linux-gnu/include"), ("aarch64", "/usr/aarch64-linux-gnu/include")],
)
def test_the_tables_agree_with_the_kernels_headers(machine, folder):
    if machine != os.uname().machine:
        assert os.path.isdir(folder), "install Debian's linux-libc-dev-*-cross"
    names = [*syscalls.ONE_PATH, *syscalls.SPECIAL, *syscalls.UNTRACEABLE, *syscalls.REFUSED]
    text = "#include <asm/unistd.h>\n#include <linux/audit.h>\n"
    text += f'_Static_assert(AUDIT_ARCH_{machine.upper()} == {syscalls.MACHINES[machine][1]}, "");'
    ours = syscalls.numbers(machine) | {"seccomp": syscalls.MACHINES[machine][2]}
    for name in (*names, "seccomp"):
        number = ours.get(name, -1)
        # The headers may be older than the calls added after Linux 6.1.
        unknown = "" if number == -1 or number > 450 else f"#error {name}"
        check = f'_Static_assert(__NR_{name} == {number}, "{name}");'
        text += f"\n#ifdef __NR_{name}\n{check}\n#else\n{unknown}\n#endif\n"
    command = ["gcc", "-fsyntax-only", "-I", folder, "-xc", "-"]
    subprocess.run(command, input=text, text=True, check=True)
    assert len(seccomp.program(machine, True, ((0, 0),) * 4)) // 8 < 256  # a jump's reach
