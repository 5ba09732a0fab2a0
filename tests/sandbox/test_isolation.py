"""What a build sees of the host, and what it can do to it."""

import os
import socket

import pytest

from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.view import shows
from tests import ordinary_user


def own_path(path, writable=False):
    return Mount(str(path), str(path), writable)


def test_the_build_is_the_same_unprivileged_user_for_every_caller(sandbox):
    sandbox.run(
        "id -un; id -u; uname -n; grep -E '^(CapEff|CapBnd|NoNew)' /proc/self/status; >made"
    )
    assert sandbox.log.split() == [
        *("build", "65534", "cachesvc"),
        *("CapEff:", "0" * 16, "CapBnd:", "0" * 16, "NoNewPrivs:", "1"),
    ]
    owner = ordinary_user.UID if sandbox.ordinary else 65534
    assert (sandbox.workspace / "made").stat().st_uid == owner != 0


def test_only_the_builds_own_folders_are_writable(sandbox):
    folders = "/ /usr /etc /home /dev /workspace /tmp /home/build /dev/shm"
    sandbox.run(f"for f in {folders}; do test -w $f && echo $f; done; ls /home; ls -d /root /var")
    assert sandbox.log.split()[:5] == ["/workspace", "/tmp", "/home/build", "/dev/shm", "build"]
    assert sandbox.log.count("No such file") == 2


def test_a_listener_on_the_host_is_out_of_reach(sandbox, kind):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f": </dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        outcome = sandbox.run(("bash", "-c", connect), kind=kind)
    assert outcome.exit_code == (0 if kind == "none" else 1)


def test_the_container_shows_what_the_view_says(sandbox):
    expected = {
        "home/secret": False,
        "home/tools/cc": True,
        "home/tools/config": False,
        "home/tools/store/blob": False,
        "home/tools/store/cache/object": True,
        "home/tools-other/cc": False,
        "home/single": True,
        "both/file": False,
    }
    paths = [str(sandbox.write(name, f"{name}\n")) for name in expected]
    top, home = sandbox.top, sandbox.top / "home"
    home.chmod(0o700)
    mounted = (home / "tools/store/cache", home / "tools", home / "single", top / "both")
    mounts = tuple(map(own_path, mounted))
    masked = (home, home / "tools/config", home / "tools/store", home / "tools/gone", top / "both")
    hidden = tuple(map(str, masked))
    sandbox.run(("sh", "-c", 'cat "$@" 2>/dev/null', "sh", *paths), mounts=mounts, hidden=hidden)
    assert sandbox.log.split() == [name for name, shown in expected.items() if shown]
    assert [shows(path, mounts, hidden) for path in paths] == list(expected.values())


def test_a_hidden_folder_below_usr_is_empty(sandbox):
    assert os.listdir("/usr/include")
    assert sandbox.run(("ls", "-A", "/usr/include"), hidden=("/usr/include",)).exit_code == 0
    assert sandbox.log == ""


def test_a_hidden_path_stays_hidden_below_a_mount_with_another_name(sandbox):
    secret = sandbox.write("tools/private/key", "key")
    mounts = (Mount(str(sandbox.top / "tools"), "/opt/tools"),)
    sandbox.run("find /opt/tools", mounts=mounts, hidden=(str(secret.parent),))
    assert sandbox.log.split() == ["/opt/tools", "/opt/tools/private"]


@pytest.mark.parametrize("writable", [False, True])
def test_a_mount_is_read_only_unless_marked(sandbox, writable):
    file = sandbox.write("shared/file", "old\n", 0o666)
    sandbox.run(f"echo new >'{file}'", mounts=(own_path(file.parent, writable),))
    assert file.read_text() == ("new\n" if writable else "old\n")


def test_a_step_cannot_move_the_way_to_a_mount(sandbox):
    mounts = (Mount(str(sandbox.write("tool", "here\n")), "/tmp/a/b/tool"),)
    moves = "exec 2>/dev/null; ! mv /tmp/a /tmp/z && ! mv /tmp/a/b /tmp/a/z"
    assert sandbox.run(moves, "cat /tmp/a/b/tool", mounts=mounts).steps_passed == 2
    assert sandbox.log == "here\n"


@pytest.mark.parametrize("mount", [own_path("/no/such/folder"), own_path("/"), own_path("/tmp")])
def test_an_impossible_mount_is_refused(sandbox, mount):
    assert sandbox.run("true", mounts=(mount,)).code == "bad_mount"


@pytest.mark.parametrize(
    ("path", "hidden", "shown"),
    [
        ("/usr/bin/cc", (), True),
        ("/usr/bin/cc", ("/", "/usr"), True),
        ("/usr2/cc", (), False),
        ("/etc/shadow", (), False),
        ("/etc/passwd", (), False),
        ("/usr/local/me/key", ("/usr/local/me",), False),
        ("/opt/renamed/cc", (), False),
        ("/opt/source/cc", (), False),
    ],
)
def test_the_view_of_system_paths_and_renamed_mounts(path, hidden, shown):
    assert shows(path, (Mount("/opt/source", "/opt/renamed"),), hidden) is shown
