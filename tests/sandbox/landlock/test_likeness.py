"""A build under Landlock finds what it would in a container."""

import os
import re
import subprocess

import pytest

from cachesvc.sandbox.landlock import guards
from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.tracing.flags import MISSING, READ, WRITE

SCRIPT = r"""set -e; unset TMPDIR
name=$(mktemp); echo one > "$name"; mv "$name" /tmp/a; ln /tmp/a /tmp/b; ln -s a /tmp/c; cat /tmp/c
mkdir -p /tmp/x/y; (cd /tmp/x; ls); (cd /tmp; echo two > d; cat d); rm -r /tmp/x; ls /tmp
printf '#!/bin/sh\necho ran\n' > /tmp/run; chmod 750 /tmp/run; /tmp/run
touch -d @86400 /tmp/a; truncate -s 2 /tmp/a; touch -d @86400 /tmp/b; stat -c '%a %s %Y %h' /tmp/a
mkfifo /tmp/pipe; echo piped > /tmp/pipe & cat /tmp/pipe
echo shared > /dev/shm/s; cat /dev/shm/s; echo three > /workspace/made; cat made
mkdir -p "$PWD/sub/folder"; mv made sub/folder; ln sub/folder/made hard; cp -p hard /home/build/kept
ln -s /tmp/d link; cat link ~/kept /cachesvc/lent/file lent/file; id -un
ln /tmp/a across 2>/dev/null || echo 'two file systems'
test -w /usr || test -w lent || test -w /cachesvc/lent || (test -w . && test -w /tmp && echo own)
test -e /etc/fstab || test -e /var || echo hidden
"""


def test_the_containers_own_paths_work(fenced):
    lent = str(fenced.write("lent/file", "lent\n").parent)
    mounts = Mount(lent, "/cachesvc/lent"), Mount(lent, "/workspace/lent")
    fenced.trace(SCRIPT, mounts=mounts)
    assert fenced.log.split() == [
        *("one", "y", "two", "a", "b", "c", "d", "ran", "600", "2", "86400", "2", "piped"),
        *("shared", "three", "two", "three", "lent", "lent", "build", "two", "file", "systems"),
        *("own", "hidden"),
    ]
    assert sorted(os.listdir(fenced.workspace)) == ["hard", "link", "sub"]
    assert not fenced.workspace.is_symlink()


def test_the_trace_speaks_of_the_containers_paths(fenced):
    tool = fenced.write("real/tool", "here\n")
    (fenced.top / "alias").symlink_to(tool.parent)
    alias = str(fenced.top / "alias")
    script = (
        f"cat {alias}/tool > out; cp out $TMPDIR/a; cp out /tmp/b; cat /var/none; git status; :"
    )
    trace = fenced.trace(script, mounts=(Mount(alias, alias),))
    written = {each.path for each in trace.accesses if each.flags & WRITE}
    assert written == {"/workspace/out", "/tmp/a", "/tmp/b"}
    assert trace.outside[f"{alias}/tool"] & READ
    assert trace.outside["/var/none"] == trace.outside["/.git"] == MISSING
    assert {each.cwd for each in trace.processes} == {"/workspace"}


def test_a_build_can_talk_to_itself_through_a_socket(fenced):
    script = """s = socket.socket(AF_UNIX); s.bind('s'); s.listen()
        c = socket.socket(AF_UNIX); c.connect('s'); c.send(b'x'); assert s.accept()[0].recv(1)
        x, y = socket.socketpair(); x.send(b'x'); assert y.recv(1)
        import tempfile; tempfile.TemporaryFile(dir='/tmp').write(b'x')
        import multiprocessing; multiprocessing.Lock()
        socket.if_nameindex()"""
    assert fenced.python(script) == ["ok"] * 6
    assert fenced.outcome.refused == ()


@pytest.mark.parametrize(
    ("machine", "headers"),
    [("x86_64", "/usr/x86_64-linux-gnu/include"), ("aarch64", "/usr/aarch64-linux-gnu/include")],
)
def test_the_numbers_of_guarded_calls_are_the_kernels(machine, headers):
    numbers = guards.numbers(machine)
    text = "#include <asm/unistd.h>\n" + "".join(f"'{name}' __NR_{name}\n" for name in numbers)
    command = ["clang", f"--target={machine}-linux-gnu", "-E", "-w", "-I", headers, "-"]
    found = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert {name: int(n) for name, n in re.findall(r"'(\w+)' (\d+)", found)} == numbers


def test_a_folder_that_leads_to_something_shown_lists_what_a_container_has(fenced):
    script = """set -e; cat /etc/*-release > /dev/null; ls /etc > etc; ls / > root; ls /dev > dev
    python3 -Sc 'import os; d = os.open("/etc", 0); assert os.listdir(d) == os.listdir(d) != []'
    id -un; id -gn"""
    fenced.trace(script)
    etc, root, dev = ({*(fenced.workspace / n).read_text().split()} for n in ("etc", "root", "dev"))
    assert {"os-release", "passwd", "alternatives"} <= etc and not {"shadow", "fstab"} & etc
    assert {"usr", "bin", "workspace", "tmp"} <= root and not {"var", "sys"} & root
    assert {"null", "shm", "stdin"} <= dev
    assert fenced.log.split() == ["build", "build"]


def test_a_script_finds_its_interpreter_at_a_path_of_the_container(fenced):
    fenced.write("lent/tool", "#!/cachesvc/lent/sh -u\necho $0 $- $# $2\n").chmod(0o755)
    (fenced.top / "lent/sh").symlink_to("/bin/dash")
    mounts = (Mount(str(fenced.top / "lent"), "/cachesvc/lent"),)
    fenced.trace("/cachesvc/lent/tool a b; cp /cachesvc/lent/tool own; ./own c d", mounts=mounts)
    assert fenced.log.endswith("/cachesvc/lent/tool u 2 b\n./own u 2 d\n")


def test_asking_for_a_terminal_is_a_refusal(fenced):
    assert fenced.python("os.openpty()") == ["ENOENT"]
    assert fenced.outcome.refused == ("open a terminal",)


def test_a_probe_for_ipv6_is_no_refusal(fenced):
    assert fenced.python("socket.socket(socket.AF_INET6).bind(('::1', 0))") == ["EADDRNOTAVAIL"]
    assert fenced.outcome.refused == ()
    assert fenced.python("socket.socket(socket.AF_INET6).bind(('::1', 80))")[-1] == "EACCES"
    assert fenced.outcome.refused == ("listen on a port",)


def test_mounts_inside_each_other_are_each_in_their_place(fenced):
    for path in ("outer/deep/file", "outer/deep/home/covered", "blank/old", "inner/script"):
        fenced.write(path, path + "\n")
    secret = fenced.write("secret", "key")
    (fenced.top / "outer/link").symlink_to(secret)
    mounts = (
        Mount(str(fenced.top / "outer"), "/cachesvc/d"),
        Mount(str(fenced.top / "blank"), "/cachesvc/d/deep/home", True),
        Mount(str(fenced.top / "inner"), "/cachesvc/d/deep/home/init"),
    )
    script = """set -e; cd /cachesvc/d/deep; echo new > home/new; ls home; cat file home/init/script
    (touch new || touch file || touch home/init/new || cat ../link) 2> /dev/null || echo closed"""
    fenced.trace(script, mounts=mounts)
    assert fenced.log.split() == ["init", "new", "old", "outer/deep/file", "inner/script", "closed"]
    assert sorted(os.listdir(fenced.top / "blank")) == ["new", "old"]


def test_an_archive_of_a_whole_folder_unpacks_in_tmp(fenced):
    """That sets the mode and time of /tmp itself, through which the test's store is reached."""
    script = """set -e; mkdir -m 750 d; echo one > d/f; tar -C d -cf t .; tar -C /tmp -xf t
    cp -a d/. /tmp; touch /tmp; cat /tmp/f; stat -c %a $PWD/../tmp"""
    before = os.stat("/tmp").st_mode
    fenced.trace(script)
    assert (fenced.log.split(), os.stat("/tmp").st_mode) == (["one", "750"], before)
