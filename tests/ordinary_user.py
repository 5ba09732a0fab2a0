"""Runs a command as an unprivileged user when the tests run as root, and directly otherwise.

The user is just a number. Folders that it could not pass (/root, pytest's own) are replaced, in a
private mount namespace, by open ones that hold only the way to the paths that it needs.
"""

import ctypes
import json
import os
import stat
import subprocess
import sys
from pathlib import Path

IS_ROOT = os.geteuid() == 0
UID = 54321 if IS_ROOT else os.geteuid()

_CLONE_NEWNS, _MS_BIND, _MS_REC, _MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000


def run(argv, *, cwd, env=None, own=(), **options):
    """subprocess.run as the user, who is first given the temporary folders in `own`."""
    return subprocess.run(command(argv, cwd=cwd, own=own), cwd=cwd, env=env, **options)


def command(argv, *, cwd, own=()):
    """The argv for Popen. It ends in an exec, so the pid is the command's own.

    The user reaches `cwd`, `own`, this checkout and this Python.
    """
    argv = [os.fspath(word) for word in argv]
    if not IS_ROOT:
        return argv
    for folder in own:
        subprocess.run(["chown", "-hR", f"{UID}:{UID}", "--", folder], check=True)
    python = [sys.executable, sys._base_executable, sys.prefix, sys.base_prefix]
    paths = [os.path.abspath(path) for path in (cwd, __file__, *own, *python)]
    paths += [str(path) for path in Path(__file__).absolute().parents[1].iterdir()]
    return [sys.executable, "-I", "-S", __file__, json.dumps(paths), *argv]


def _call(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}{arguments}: {os.strerror(ctypes.get_errno())}")


def _mount(source, target, kind, flags, data=None):
    _call("mount", os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), data)


def _closed_folders(paths):
    """Each folder on the way that the user cannot pass, with the names needed in it."""
    closed = {}
    for path in map(Path, {*paths, *map(os.path.realpath, paths)}):
        for entry in (path, *path.parents[:-1]):
            status = entry.parent.stat()
            if status.st_uid != UID and not status.st_mode & stat.S_IXOTH:
                closed.setdefault(entry.parent.resolve(), set()).add(entry.name)
    return closed


def _open_up(folder, names):
    descriptor = os.open(folder, os.O_PATH)
    _mount("tmpfs", folder, b"tmpfs", 0, b"mode=755")
    for name in names:
        old, new = Path(f"/proc/self/fd/{descriptor}", name), folder / name
        if old.is_symlink():
            new.symlink_to(old.readlink())
            continue
        if old.is_dir():
            new.mkdir()
        else:
            new.touch()
        _mount(old, new, None, _MS_BIND | _MS_REC)


def _become_user(paths, argv):
    _call("unshare", _CLONE_NEWNS)
    _mount("none", "/", None, _MS_REC | _MS_PRIVATE)
    for folder, names in sorted(_closed_folders(paths).items()):
        _open_up(folder, names)
    os.chdir(paths[0])
    os.setgroups([])
    os.setgid(UID)
    os.setuid(UID)
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    _become_user(json.loads(sys.argv[1]), sys.argv[2:])
