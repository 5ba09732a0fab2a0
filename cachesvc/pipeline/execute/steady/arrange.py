"""Bring a job's folders to their places below the steady folder, and back again.

What the job may write to is moved there, and a link stays behind for the caller. A read-only mount
becomes a link. Inside the job's own folders it becomes a copy, since programs such as Node go by a
file's real path; the copy is kept beside the workspace for its next job.
"""

import contextlib
import os
import stat
import subprocess
from collections.abc import Iterator

from cachesvc.sandbox.job import Job
from cachesvc.sandbox.landlock.fence import SHARED_MEMORY, places_of
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.spec import WORKSPACE, Mount
from cachesvc.sandbox.view import within
from cachesvc.source.digest import name_for, stamp_of
from cachesvc.store import disk


@contextlib.contextmanager
def arranged(job: Job) -> Iterator[None]:
    places, steady = places_of(job), job.steady
    for name in ("tmp", "home"):
        make_folder(f"{job.scratch}/{name}", None)
    copies = _copies(f"{os.path.dirname(job.scratch)}/copies", places.copied)
    links = {target: source for source, target, _ in places.linked}
    placed = [m.target for m in (*places.moved, *places.linked) if m.source != m.target]
    for source, target, _ in places.linked:
        if source != target:
            links.pop(target, None)
            links = dict(_around(source, target, placed)) | links
    links |= {WORKSPACE: steady + job.place} if job.place else {}
    with contextlib.ExitStack() as undo:
        undo.callback(disk.remove, steady)
        os.makedirs(steady + SHARED_MEMORY)
        os.mkdir(f"{steady}/etc")
        for path, text in places.files.items():
            with open(steady + path, "w") as file:
                file.write(text)
        for source, target, _ in sorted((*places.moved, *copies), key=lambda m: len(m.target)):
            undo.enter_context(_vacated(steady, target))
            undo.enter_context(_moved(source, steady + target))
        for target, source in sorted(links.items()):
            if not any(within(target, other) and target != other for other in links):
                undo.enter_context(_vacated(steady, target))
                os.symlink(source, steady + target)
        yield


def _around(source: str, target: str, placed: list[str]) -> Iterator[tuple[str, str]]:
    """The links for a mount. If others lie inside it, it is a folder of links to the rest."""
    if not any(other.startswith(target + "/") for other in placed):
        yield target, source
    elif os.path.isdir(source) and not os.path.islink(source):
        for name in os.listdir(source):
            if f"{target}/{name}" not in placed:
                yield from _around(f"{source}/{name}", f"{target}/{name}", placed)


def _copies(folder: str, mounts: tuple[Mount, ...]) -> list[Mount]:
    names = [name_for(m.source, m.target, stamp_of(os.stat(m.source)).hex()) for m in mounts]
    if names:
        os.makedirs(folder, exist_ok=True)
        for name in {*os.listdir(folder)} - {*names}:
            disk.remove(f"{folder}/{name}")
    for mount, name in zip(mounts, names, strict=True):
        if not os.path.lexists(f"{folder}/{name}"):
            words = (
                "-aH",
                "--no-preserve=ownership",
                "--reflink=auto",
                mount.source,
                f"{folder}/new",
            )
            done = subprocess.run(["/bin/cp", *words], input=b"", capture_output=True)
            if done.returncode:
                raise OSError(done.stderr.decode(errors="replace").strip())
            os.rename(f"{folder}/new", f"{folder}/{name}")
    return [m._replace(source=f"{folder}/{name}") for m, name in zip(mounts, names, strict=True)]


@contextlib.contextmanager
def _vacated(steady: str, target: str) -> Iterator[None]:
    """Makes the way to a path and sets aside what is there, as a mount would cover it."""
    place, aside = steady + target, f"{steady}/.{name_for(target)}"
    missing, folder = [], os.path.dirname(place)
    while not os.path.lexists(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    if not _has_no_link(folder):
        raise NotADirectoryError(f"{folder[len(steady) :]} is a link in the container")
    os.makedirs(os.path.dirname(place), exist_ok=True)
    if os.path.lexists(place):
        _rename(place, aside)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # the job has put something there
            if _has_no_link(os.path.dirname(place)):
                if os.path.islink(place):
                    os.unlink(place)
                if os.path.lexists(aside):
                    _rename(aside, place)
                for each in missing:
                    os.rmdir(each)


@contextlib.contextmanager
def _moved(source: str, place: str) -> Iterator[None]:
    status = os.lstat(source)
    _rename(source, place)
    try:
        os.symlink(place, source)
        yield
    finally:
        disk.remove(source)
        if os.path.lexists(place) and os.path.samestat(status, os.lstat(place)):
            _rename(place, source)


def _has_no_link(path: str) -> bool:
    return os.path.realpath(path) == path


def _rename(old: str, new: str) -> None:
    """A folder must be writable to get another parent."""
    mode = os.lstat(old).st_mode
    is_closed = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR
    if is_closed:
        os.chmod(old, mode | stat.S_IWUSR)
    os.rename(old, new)
    if is_closed:
        os.chmod(new, mode)
