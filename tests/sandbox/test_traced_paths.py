"""A trace names each path that a build touched, resolved as the kernel resolved it."""

import os
import re

import pytest

from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.tracing.flags import LIST, MISSING, MODIFY, READ, REMOVE, STAT, TREE, WRITE


def last_step(trace):
    """The flags of each path in the workspace, by its relative name."""
    flags = {}
    for access in trace.accesses:
        in_step = trace.processes[access.process].step == trace.processes[-1].step
        if in_step and access.path.startswith("/workspace/"):
            name = access.path.removeprefix("/workspace/")
            flags[name] = flags.get(name, 0) | access.flags
    return flags


@pytest.fixture(params=["notified", "logged"])
def check_calls(request, sandbox):
    """A static program notifies of every call, and an installed one has the library."""

    def check(setup, cases):
        body = ";\n".join(cases) + "; return 0"
        if request.param == "logged":
            probe, expected = sandbox.install("probe", body), {}
        else:
            sandbox.compile("probe", body)
            probe, expected = "./probe", {"probe": READ | STAT}
        for flags in cases.values():
            assert not flags.keys() & expected.keys()
            expected |= flags
        assert last_step(sandbox.trace(setup, (probe,))) == expected

    return check


def test_a_stat_with_the_flag_of_an_fstat_and_a_path_is_not_taken_for_one(sandbox):
    # LD_BIND_NOW keeps the library away, so the call is made by the very code that makes fstats.
    probe = sandbox.install("probe", 'struct stat s; fstatat(AT_FDCWD, "a", &s, AT_EMPTY_PATH)')
    assert last_step(sandbox.trace((probe,), env={"LD_BIND_NOW": "1"})) == {"a": MISSING}


def test_each_call_earns_its_flags(check_calls):
    swapped = READ | REMOVE | WRITE
    check_calls(
        "touch a b c d e f g h i j k l m n o p q r s t u v w x; mkdir A B C D E F",
        {
            'open("a", O_RDONLY)': {"a": READ},
            'open("b", O_PATH); open("A", O_RDONLY)': {"b": STAT, "A": STAT},
            'open("c", O_WRONLY | O_TRUNC); creat("new", 0644)': {"c": WRITE, "new": WRITE},
            'open("d", O_WRONLY | O_APPEND | O_CREAT, 0644)': {"d": READ | MODIFY},
            'open("e", O_WRONLY | O_CREAT | O_EXCL, 0644)': {"e": STAT},
            'open("no", O_WRONLY); creat("no2/x", 0644)': {"no": MISSING, "no2/x": MISSING},
            'struct statx x; statx(AT_FDCWD, "f", AT_EMPTY_PATH, 0, &x)': {"f": STAT},
            'mkdir("B", 0755); mkdir("G/", 0755)': {"B": STAT, "G": WRITE},
            'link("g", "g2")': {"g": READ | MODIFY, "g2": WRITE},
            'rename("h", "h2")': {"h": READ | REMOVE, "h2": WRITE},
            'rename("C/", "C2")': {"C": READ | REMOVE | TREE, "C2": WRITE | TREE},
            'renameat2(-100, "i", -100, "j", RENAME_EXCHANGE)': {"i": swapped, "j": swapped},
            'renameat2(-100, "k", -100, "l", RENAME_NOREPLACE)': {"k": STAT, "l": STAT},
            'unlink("m"); rmdir("D")': {"m": REMOVE, "D": LIST | REMOVE},
            'truncate("n", 1); chmod("o", 0700)': {"n": READ | MODIFY, "o": MODIFY},
            'fchmod(open("p", 0), 0700)': {"p": READ | MODIFY},
            'futimens(open("q", 0), 0)': {"q": READ | MODIFY},
            'char n[999]; syscall(SYS_getdents64, open("E", 0), n, 999)': {"E": STAT | LIST},
            'getxattr("r", "user.a", 0, 0)': {"r": STAT},
            'inotify_add_watch(inotify_init(), "s", IN_OPEN)': {"s": STAT},
            'struct open_how how = {0}; syscall(SYS_openat2, -100, "t", &how, 24)': {"t": READ},
            'symlink("nothing", "sym"); mkfifo("fifo", 0644)': {"sym": WRITE, "fifo": WRITE},
            'struct sockaddr_un u = {AF_UNIX, "sock"}; bind(socket(1, 1, 0), &u, 110)': {
                "sock": WRITE
            },
            'sprintf(n, "/proc/self/fd/%d", open("F", O_TMPFILE | O_WRONLY, 0644));'
            'linkat(-100, n, -100, "born", AT_SYMLINK_FOLLOW)': {"F": STAT, "born": WRITE},
            'rename("u", "/tmp/u")': {"u": STAT},
            'open("\\xff", 0)': {os.fsdecode(b"\xff"): MISSING},
        },
    )


def test_links_and_descriptors_are_followed_as_the_kernel_does(check_calls):
    check_calls(
        "mkdir -p A/B C D E F G; touch A/a C/c D/d E/e F/f file g h; ln -s A/B up; ln -s loop loop;"
        "ln -s gone kept; ln -s made dangling; ln -s G slash; ln -s /f F/abs",
        {
            'open("up/../a", 0)': {"up": STAT, "A/B": STAT, "A/a": READ},
            'open("loop", 0)': {"loop": STAT},
            'struct stat s; lstat("kept", &s); open("kept", O_NOFOLLOW)': {"kept": STAT},
            'lstat("slash/", &s)': {"slash": STAT, "G": STAT},
            'creat("dangling", 0644)': {"dangling": STAT, "made": WRITE},
            'open("inc/./sys/x.h", 0); open("no/b/../../g", 0)': {
                "inc/sys/x.h": MISSING,
                "no/b": MISSING,
            },
            'open("file/x", 0)': {"file": STAT, "file/x": MISSING},
            'openat(open("C", O_PATH), "c", 0)': {"C": STAT, "C/c": READ},
            'char n[99]; sprintf(n, "/dev/fd/%d/d", open("D", 0)); open(n, 0)': {
                "D": STAT,
                "D/d": READ,
            },
            "struct open_how how = {.resolve = RESOLVE_IN_ROOT};"
            'syscall(SYS_openat2, open("F", 0), "abs", &how, 24)': {
                "F": STAT,
                "F/abs": STAT,
                "F/f": READ,
            },
            'symlink("g", "/workspace/l"); open("/workspace/l", 0); unlink("l");'
            'symlink("h", "l"); open("/workspace/l", 0)': {
                "l": STAT | WRITE | REMOVE,
                "g": READ,
                "h": READ,
            },
            'chdir("E"); open("/proc/thread-self/cwd/e", 0); open("/proc/self/exe", 0)': {
                "E": STAT,
                "E/e": READ,
            },
        },
    )


def test_a_read_only_mount_below_tmp_is_outside_and_a_writable_one_is_not(sandbox):
    sdk = sandbox.write("sdk/v.h", "").parent
    (sdk / "link.h").symlink_to("v.h")
    (sdk / "back").symlink_to("/tmp/l")
    shared = sandbox.write("shared/s", "").parent
    trace = sandbox.trace(
        "cat /tmp/a/sdk/link.h /opt/shared/s; touch /tmp/a/sdk/new /tmp/1 /tmp/2;"
        "for n in 1 2; do rm -f /tmp/l; ln -s $n /tmp/l; cat /tmp/a/sdk/back; done",
        mounts=(Mount(str(sdk), "/tmp/a/sdk"), Mount(str(shared), "/opt/shared", True)),
    )
    assert {p: flags for p, flags in trace.outside.items() if p.startswith(("/tmp", "/opt"))} == {
        "/tmp/a/sdk/link.h": STAT,
        "/tmp/a/sdk/v.h": READ,
        "/tmp/a/sdk/new": MISSING,
        "/tmp/a/sdk/back": STAT,
    }
    read = {access.path for access in trace.accesses if access.flags & READ}
    assert read == {"/opt/shared/s", "/tmp/1", "/tmp/2"}


def test_the_launch_is_traced_and_the_containers_set_up_is_not(sandbox):
    sandbox.write("workspace/sub/keep", "")
    trace = sandbox.trace(("true",), directory="sub", env={"PATH": "/workspace/bin:/usr/bin"})
    assert [(p.parent, p.argv) for p in trace.processes] == [(-1, ("true",))]
    assert last_step(trace) == {"sub": STAT, "bin/true": MISSING}
    assert not [
        p for p in trace.outside if re.search("^/(proc|dev|sys)|oldroot|setpriv|prlimit", p)
    ]


def test_a_gcc_build_has_every_path_that_strace_sees(sandbox):
    sandbox.write("workspace/a.c", '#include <stdio.h>\n#include "a.h"\nint main(void) {}\n')
    sandbox.write("workspace/a.h", "")
    build = ("gcc", "-Inowhere", "a.c", "-o", "a")
    trace = sandbox.trace(build, preload=False)
    (sandbox.workspace / "a").unlink()
    assert sandbox.run(("strace", "-ff", "-e%file", "-o", "calls", *build)).exit_code == 0
    text = "".join(file.read_text() for file in sandbox.workspace.glob("calls.*"))
    calls = re.findall(r'^(\w+)\((?:AT_FDCWD, )?"([^"]+)".* = (-?\d+)', text, re.M)
    assert len(calls) > 200
    ours = trace.outside | {f"/workspace/{name}": f for name, f in last_step(trace).items()}
    for call, raw, result in calls:
        path = os.path.join("/workspace", raw)
        if path.startswith(("/tmp", "/proc", "/dev")) or call == "getcwd" or path == "/workspace/.":
            continue
        if call in ("openat", "execve") and result != "-1":
            assert ours[os.path.realpath(path)] & (READ | WRITE), raw
        else:
            cuts = [path, *(path[: m.start()] for m in re.finditer(r"/\.\.", path))]
            known = {*ours, "/workspace"}
            assert known & {os.path.realpath(cut) for cut in cuts} or path in known, raw
