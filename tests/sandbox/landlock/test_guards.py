"""What a build under Landlock cannot do, tried on the test's own files, sockets and processes."""

import os
import select
import socket
import subprocess

import pytest

from cachesvc.sandbox.spec import Mount
from tests import ordinary_user


def own_path(path):
    return Mount(str(path), str(path))


def facts(path):
    status = path.stat()
    return path.read_text(), status.st_mode, status.st_mtime_ns, os.listxattr(path)


@pytest.mark.parametrize("preload", [True, False])
def test_a_hidden_file_is_absent_by_whatever_way(fenced, preload):
    fenced.write("tools/open", "open")
    secret = fenced.write("tools/private/key", "key")
    beside = fenced.write("beside", "key")
    (fenced.top / "tools/link").symlink_to(secret)
    (fenced.workspace / "link").symlink_to(secret.parent)
    script = """open(a[0] + '/open').read(); assert 'open' in os.listdir(a[0])
        open(a[0] + '/private/key')
        os.stat(a[0] + '/private/key')
        os.stat(a[0] + '/link')
        open('link/key')
        os.listdir('link')
        os.stat(a[1])
        open(os.path.relpath(a[1]))
        assert os.listdir(os.path.dirname(a[1])) == ['tools']"""
    shown = {"mounts": (own_path(fenced.top / "tools"),), "hidden": (str(secret.parent),)}
    said = fenced.python(script, fenced.top / "tools", beside, preload=preload, **shown)
    assert said == ["ok", *["ENOENT"] * 7, "ok"]


def test_it_is_absent_to_every_step(fenced):
    fenced.trace(*["! test -e /etc/fstab && ! test -e /var"] * 2, preload=False)


def test_the_kernel_refuses_a_hidden_file_to_a_call_that_passes_for_the_librarys(fenced):
    secret = fenced.write("secret", "key")
    fenced.compile(
        "marked",
        "long mark = 0x9d5c41e7L << 32 | (unsigned)(long)argv[1];"
        "return syscall(SYS_openat, AT_FDCWD, argv[1], O_RDONLY, 0, 0, mark) < 0 ? errno : 0",
    )
    assert fenced.run(("./marked", str(secret))).exit_code == 13  # EACCES


CHANGES = """open(a[0], 'a')
    os.truncate(a[0], 0)
    os.open(a[0], os.O_RDONLY | os.O_TRUNC)
    os.chmod(a[0], 0o600)
    os.utime(a[0], (1, 1))
    os.setxattr(a[0], 'user.mark', b'1')
    os.fchmod(os.open(a[0], os.O_RDONLY), 0o600)
    os.utime(os.open(a[0], os.O_RDONLY), (1, 1))
    os.chmod(f'/proc/self/fd/{os.open(a[0], os.O_PATH)}', 0o600)
    fcntl.ioctl(os.open(a[0], os.O_RDONLY), 0x40086602, bytes([64, 0, 0, 0, 0, 0, 0, 0]))
    os.symlink(os.path.abspath(a[0]), 'link'); os.chmod('link', 0o600)
    os.link(a[0], 'hard')
    os.rename(a[0], 'mine')
    os.unlink(a[0])
    open(a[0] + '.new', 'w')
    os.mkdir(a[0] + '.folder')"""


@pytest.mark.parametrize("where", ["shown", "hidden", "in the workspace"])
def test_nothing_outside_the_builds_own_folders_changes(fenced, where):
    marker = fenced.write("tools/marker", "old", 0o666)
    mounts = {
        "shown": (own_path(marker.parent),),
        "hidden": (),
        "in the workspace": (Mount(str(marker.parent), "/workspace/lent"),),
    }
    before = facts(marker)
    path = "lent/marker" if where == "in the workspace" else marker
    lines = CHANGES.splitlines()[: -2 if where == "hidden" else None]
    said = fenced.python("\n".join(lines), path, mounts=mounts[where])
    assert len(said) == len(lines)
    assert "ok" not in said
    assert (facts(marker), os.listdir(marker.parent)) == (before, ["marker"])


def test_the_gate_stays_shut_after_the_trace_is_given_up(fenced):
    marker = fenced.write("tools/marker", "old", 0o666)
    script = """ctypes.CDLL(None).chroot(b'.')
        os.chmod(a[0], 0o600)
        os.stat(a[1])
        open('/tmp/own', 'w'); os.chmod('/tmp/own', 0o600)"""
    said = fenced.python(script, marker, fenced.top / "request", mounts=(own_path(marker.parent),))
    assert said == ["ok", "EROFS", "ENOENT", "ok"]
    assert "chroot" in fenced.outcome.untraced


@pytest.mark.parametrize("network", [False, True])
def test_the_hosts_sockets_are_out_of_reach(fenced, network):
    tools = fenced.write("tools/file", "").parent
    abstract = f"cachesvc-test-{os.urandom(8).hex()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as named,
        socket.socket(socket.AF_UNIX) as nameless,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        udp.bind(("127.0.0.1", 0))
        folder = os.open(tools, os.O_PATH)
        named.bind(f"/proc/self/fd/{folder}/s")
        datagrams.bind(f"/proc/self/fd/{folder}/d")
        os.close(folder)
        nameless.bind(f"\0{abstract}")
        named.listen()
        nameless.listen()
        script = """socket.socket().connect(('127.0.0.1', int(a[0])))
            socket.socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', int(a[1])))
            os.chdir(a[2]); socket.socket(AF_UNIX).connect('s')
            socket.socket(AF_UNIX).connect('\\0' + a[3])
            socket.socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', 'd')
            socket.socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', 'd')"""
        ports = tcp.getsockname()[1], udp.getsockname()[1]
        said = fenced.python(
            script, *ports, tools, abstract, mounts=(own_path(tools),), network=network
        )
        reached = select.select([tcp, udp, named, nameless, datagrams], [], [], 0)[0]
        assert reached == ([tcp, udp] if network else [])
    assert said.count("ok") == len(reached)


def test_another_process_of_the_same_user_does_not_seem_to_exist(fenced):
    user = {"user": ordinary_user.UID} if fenced.ordinary and ordinary_user.IS_ROOT else {}
    with subprocess.Popen(["sleep", "60"], start_new_session=True, **user) as other:
        script = """os.kill(int(a[0]), 15)
            os.killpg(int(a[0]), 15)
            os.pidfd_open(int(a[0]))
            resource.prlimit(int(a[0]), resource.RLIMIT_CPU, (0, 0))
            os.setpriority(os.PRIO_PROCESS, int(a[0]), 19)
            os.sched_setaffinity(int(a[0]), {0})
            open(f'/proc/{a[0]}/environ')
            child = os.fork() or os.execlp('sleep', 'sleep', '9'); os.kill(child, 9); os.wait()"""
        try:
            assert fenced.python(script, other.pid) == [*["ESRCH"] * 6, "ENOENT", "ok"]
            assert other.poll() is None
        finally:
            other.kill()


def test_a_build_has_no_capability_and_leaves_no_process(fenced):
    fenced.trace("setsid sleep 60 & echo $!; grep -E '^(CapPrm|NoNew)' /proc/self/status")
    left, *rights = fenced.log.split()
    assert rights == ["CapPrm:", "0" * 16, "NoNewPrivs:", "1"]
    assert not os.path.exists(f"/proc/{left}")


def test_what_a_container_would_allow_is_reported(fenced):
    assert fenced.python("socket.create_server(('127.0.0.1', 0))") == ["EACCES"]
    assert fenced.outcome.refused == ("listen on a port",)
