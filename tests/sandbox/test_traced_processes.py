"""A trace says which program, started by which, did what."""

import os

import pytest

from cachesvc.sandbox.tracing import programs
from cachesvc.sandbox.tracing.flags import READ, WRITE


def who(trace, name, flag=READ):
    path = f"/workspace/{name}"
    found = [a.process for a in trace.accesses if a.path == path and a.flags & flag]
    return [trace.processes[n].argv[0] for n in found]


def test_processes_form_a_tree_with_their_exit_codes(sandbox):
    trace = sandbox.trace(
        "echo x >a; (exit 9); cat a | sort >b; sh -c 'exit 3'; sh -c 'kill -9 $$'; exec true",
        ("true", "a=b"),
    )
    by_line = {" ".join(p.argv): p for p in trace.processes}
    shell = trace.processes[0]
    assert (shell.parent, shell.exit_code) == (-1, None)
    assert by_line["sh -c exit 3"].exit_code == 3
    assert by_line["sh -c kill -9 $$"].exit_code is None
    assert {p.parent for p in trace.processes[1:-1]} == {0}
    assert trace.processes[-1][:2] == (-1, 1)
    assert len(trace.processes) == 7
    assert (who(trace, "a", WRITE), who(trace, "a")) == (["sh"], ["cat"])
    wrote, read = (a for a in trace.accesses if a.path == "/workspace/a")
    assert read.written == 0 < wrote.written < read.first


def test_interpreters_are_read_and_a_failed_exec_makes_no_process(sandbox):
    sandbox.write("workspace/a=b", "#! ./inner -x\n", 0o755)
    sandbox.write("workspace/inner", "#!/bin/sh\n./broken; env PATH=/no:/usr/bin true\n", 0o755)
    sandbox.write("workspace/broken", "#!/workspace/absent\n", 0o755)
    trace = sandbox.trace(("./a=b",))
    assert [p.argv[0] for p in trace.processes] == ["./a=b", "env", "true"]
    assert who(trace, "inner") == who(trace, "broken") == who(trace, "absent", ~0) == ["./a=b"]
    assert trace.outside[os.path.realpath("/bin/sh")] & READ
    assert any("/ld-linux" in path and flags & READ for path, flags in trace.outside.items())


def test_threads_spawns_and_orphans_belong_to_their_programs(sandbox):
    sandbox.compile(
        "probe",
        """
        void *touch(void *name) { creat(name, 0644); return 0; }
        void *become(void *_) { execl("probe", "third", "by_third", NULL); }
        int main(int argc, char **argv) {
            pthread_t thread; pid_t child; int ends[2]; char byte;
            if (argc > 1) return touch(argv[1]), 0;
            pthread_create(&thread, 0, touch, "by_thread");
            pthread_join(thread, 0);
            posix_spawn(&child, "absent", 0, 0, argv, 0);
            posix_spawn(&child, "probe", 0, 0, (char *[]){"second", "by_second", 0}, 0);
            wait(0);
            pipe2(ends, O_CLOEXEC);
            if (!fork()) return close(ends[1]), read(ends[0], &byte, 1), touch("by_fork"), 0;
            pthread_create(&thread, 0, become, 0);
            pause();
        }""",
    )
    trace = sandbox.trace("./probe | cat")
    writers = [who(trace, f"by_{name}", WRITE) for name in ("thread", "second", "fork", "third")]
    assert writers == [["./probe"], ["second"], ["./probe"], ["third"]]
    assert who(trace, "probe") == ["./probe", "second", "third"]


def test_a_program_that_is_killed_before_any_call_was_still_read(sandbox):
    sandbox.compile("trap", "/* no main() */ void _start(void) { __builtin_trap(); }", "-nostdlib")
    assert who(sandbox.trace("ulimit -c 0; ./trap; true"), "trap") == ["./trap"]


def test_each_of_many_short_processes_keeps_its_own_files(sandbox):
    trace = sandbox.trace("seq 150 | xargs -n1 -P4 touch")
    wrote = {a.path: trace.processes[a.process].argv for a in trace.accesses if a.flags & WRITE}
    assert wrote == {f"/workspace/{n}": ("touch", str(n)) for n in range(1, 151)}


def test_native_is_found_in_nested_response_files(sandbox):
    sandbox.write("workspace/outer", "-O2 @inner @outer")
    sandbox.write("workspace/inner", '"-march=native"')
    assert sandbox.trace("/bin/true @outer").native
    assert not sandbox.trace("/bin/true -march=x86-64 @absent").native


@pytest.mark.parametrize(
    ("line", "native"),
    [
        ("cc -mtune=native", True),
        ("rustc -C target-cpu=native", True),
        ("zig cc -mcpu native", True),
        ("icx -xHost", True),
        ("rustc -L native=/usr/lib", False),
        ("cc native.c", False),
    ],
)
def test_options_that_ask_for_this_cpu_are_known(line, native):
    assert programs.asks_for_native(line.replace(" ", "\0").encode()) == native
