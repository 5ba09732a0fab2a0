"""What a program logs through the library reaches the trace, whatever becomes of the program."""

import pytest

from cachesvc.sandbox.tracing import seccomp
from cachesvc.sandbox.tracing.flags import MISSING, READ, REMOVE, STAT, WRITE
from tests.sandbox.test_traced_paths import last_step
from tests.sandbox.test_traced_processes import who

pytestmark = pytest.mark.parametrize("sandbox", ["own"], indirect=True)

# Makes `header` the words before the ring: head, tail, closed and lock. Fails with no library.
FIND_LOG = """
    unsigned *header = 0; char line[999]; FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, 999, maps)) if (strstr(line, "cachesvc-log")) sscanf(line, "%p", &header);
    if (!header) return 77;
"""


def test_a_look_is_logged_and_does_not_wait_for_the_supervisor(sandbox):
    probe = sandbox.install(
        "probe",
        FIND_LOG + 'access("a", 0); realpath("/usr/bin/../lib", 0); open("b", O_NOFOLLOW);'
        "fwrite(header + 4, 1, header[0], stdout); return header[1]",
    )
    trace = sandbox.trace((probe,))
    assert sandbox.log == "P/workspace/a\0P/usr/bin/../lib\0r/workspace/b\0"
    assert last_step(trace) == {"a": MISSING, "b": MISSING}
    assert trace.outside["/usr/bin"] == trace.outside["/usr/lib"] == STAT
    assert sandbox.run((probe,), trace=True, preload=False).exit_code == 77


def test_a_record_is_resolved_before_another_program_changes_its_path(sandbox):
    probe = sandbox.install(
        "probe",
        FIND_LOG + 'open("link", 0); open("late", 0); open("early", 0);'
        'return system("ln -sfn new link; touch late; rm early")',
    )
    trace = sandbox.trace("touch old new early; ln -s old link", (probe,))
    mine = [a for a in trace.accesses if trace.processes[a.process].program == probe]
    assert {a.path.removeprefix("/workspace/"): a.flags for a in mine} == {
        "/workspace": STAT,  # by the launch
        "link": STAT,
        "old": READ,
        "late": MISSING,
        "early": READ,
    }
    changes = [a for a in trace.accesses if a.flags & (WRITE | REMOVE)]
    later = [a.written for a in changes if trace.processes[a.process].step == 1]
    assert max(a.first for a in mine) < min(later)


def test_threads_and_forks_that_overrun_the_ring_lose_nothing(sandbox):
    probe = sandbox.install(
        "probe",
        """
        void *look(void *who) {
            char name[99];
            for (int n = 0; n < 2000; n++) sprintf(name, "%s%060d", who, n), access(name, 0);
        }
        int main() {
            pthread_t thread;
            if (!fork()) look("f"), exit(0);
            pthread_create(&thread, 0, look, "t");
            look("m"), pthread_join(thread, 0), wait(0);
        }""",
    )
    expected = {f"{who}{n:060}": MISSING for who in "ftm" for n in range(2000)}
    assert last_step(sandbox.trace((probe,))) == expected


def test_a_killed_program_and_a_fork_that_outlives_its_program_keep_their_reads(sandbox):
    killed = sandbox.install("killed", 'open("a", 0); raise(SIGKILL)')
    parent = sandbox.install(
        "parent",
        FIND_LOG + "int ends[2]; pipe(ends);"
        'if (!fork()) close(ends[1]), read(ends[0], line, 1), open("b", 0), raise(SIGKILL)',
    )
    trace = sandbox.trace(f"touch a b; {parent} | cat; for n in $(seq 50); do {killed}; done; true")
    assert who(trace, "a") == [killed] * 50
    assert who(trace, "b") == [parent]


def test_a_lock_that_is_never_released_only_makes_calls_notify(sandbox):
    probe = sandbox.install("probe", FIND_LOG + 'header[3] = 1; open("a", 0); return header[0]')
    assert last_step(sandbox.trace((probe,))) == {"a": MISSING}


@pytest.mark.parametrize(
    "damage",
    [
        "header[0] = -1",
        "memset(header + 4, 'R', 9); header[0] = 9",
        "header[0] = 9",
        'strcpy(header + 4, "Rx"); header[0] = 3',
    ],
)
def test_a_damaged_log_ends_the_trace_and_the_build_goes_on(sandbox, damage):
    probe = sandbox.install("probe", FIND_LOG + damage)
    outcome = sandbox.run(f"{probe} && touch a", "ls a", trace=True)
    assert (outcome.steps_passed, outcome.trace, sandbox.log) == (2, None, "a\n")
    assert "damaged" in outcome.untraced


def test_a_loader_is_served_to_the_end_when_the_trace_is_given_up(sandbox):
    probe = sandbox.install("probe", 'for (int n = 0; n < 99; n++) access("a", 0)')
    sandbox.compile("doubt", 'usleep(30000); chroot(".")')
    loop = f"for n in $(seq 40); do {probe}; done &"
    outcome = sandbox.run(f"{loop * 6} ./doubt; wait", trace=True)
    assert (outcome.exit_code, outcome.untraced, sandbox.log) == (0, "the build called chroot", "")


def test_a_mark_passes_only_a_read_of_its_own_path_and_only_with_the_library(sandbox):
    sandbox.compile(
        "probe",
        f"""
        void marked(char *path, int flags, char *of) {{
            syscall(SYS_openat, -100, path, flags, 0644, 0, {seccomp.MARK}UL << 32 | (unsigned) of);
        }}
        int main() {{
            marked("read", 0, "read"), marked("stale", 0, "read"), marked("made", O_CREAT, "made");
        }}""",
    )
    assert last_step(sandbox.trace(("./probe",))).keys() == {"probe", "stale", "made"}
    assert "read" in last_step(sandbox.trace(("./probe",), preload=False))


def test_a_link_to_a_standard_stream_is_harmless_and_one_to_another_descriptor_a_doubt(sandbox):
    sandbox.trace("ln -s /dev/stdout out; test -e out")
    outcome = sandbox.run("touch a; ln -s /dev/fd/7 b; cat b 7<a", trace=True)
    assert (outcome.exit_code, outcome.untraced) == (0, "a link led a program to /proc/self/fd/7")


def test_io_uring_is_refused_and_the_build_stays_traced(sandbox):
    sandbox.compile("probe", "char p[120] = {0}; syscall(425, 8, p); return errno != ENOSYS")
    sandbox.trace(("./probe",))
