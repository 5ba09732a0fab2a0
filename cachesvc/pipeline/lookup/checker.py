"""Answer Questions about the Tree and the host as they are now.

The same code answers when an Entry is made and when it is checked, so the two cannot disagree.
"""

import contextlib
import json
import os
import stat
import time
from collections.abc import Iterable, Iterator

from blake3 import blake3

from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup import observations as stored
from cachesvc.pipeline.lookup.observations import (
    ABSENT,
    CONTENT,
    CPU,
    DISTRUST,
    LINK_TARGET,
    PROCESSOR,
    PROGRAM,
    SANDBOX,
    SHAPE,
    STAMPS,
    WHOLE,
    Aspect,
    Observations,
    Question,
)
from cachesvc.pipeline.plan import FIRST_ON_PATH, Plan
from cachesvc.sandbox.view import SYSTEM_PATHS
from cachesvc.source.digest import STAMP, digest_of, encode, is_settled, stamp_of
from cachesvc.source.tree import FOLDER, LINK, Folder
from cachesvc.store.entries import Entry

_PACKAGE_DATABASES = (
    "/var/lib/dpkg/status",
    "/var/lib/rpm",
    "/usr/lib/sysimage/rpm",
    "/var/lib/pacman/local",
    "/lib/apk/db/installed",
)
_CPU_FIELDS = (
    *(b"vendor_id", b"cpu family", b"model", b"stepping", b"cache size", b"flags"),
    *(b"CPU ", b"Features"),
)


class Checker:
    """It answers each Question only once, so a new look needs a new Checker."""

    def __init__(self, context: Context, plan: Plan) -> None:
        self._context = context
        self._plan = plan
        self._began = time.time_ns()
        self._inside: Observations = {}
        self._outside: Observations = {}
        # The container shows what these lead to, even if they are links on the host.
        self._mount_points = {*(mount.target for mount in plan.mounts), *SYSTEM_PATHS}

    def inside(self, question: Question) -> str:
        answer = self._inside.get(question)
        if answer is None:
            answer = self._inside[question] = in_tree(self._plan.tree, *question)
        return answer

    def outside(self, question: Question) -> str:
        answer = self._outside.get(question)
        if answer is None:
            answer = self._outside[question] = self._on_host(*question)
        return answer

    def changed_inside(self, observations: Observations) -> list[Question]:
        return [ask for ask, answer in observations.items() if self.inside(ask) != answer]

    def changed_outside(self, observations: Observations) -> list[Question]:
        return [ask for ask, answer in observations.items() if self.outside(ask) != answer]

    def changed_since(self, digest: str) -> list[Question]:
        """`changed_outside` for stored Observations. Mostly one look at each Stamp settles it."""
        stamps, subject = self._context.stamps, "\0".join((digest, *sorted(self._mount_points)))
        if record := stamps.recall("held", subject):
            head, _, vouching = record.partition(b"\n")
            paths, others = json.loads(head)
            if _stamps_of(paths) == vouching:
                return self.changed_outside(stored.from_json(others))
        observations = stored.get(self._context.store, digest)
        paths, others = self._vouchers(observations)
        vouching = _stamps_of(paths)
        changed = self.changed_outside(observations)
        # A file that had settled before this Checker first looked is the one that it saw.
        each = (vouching[at : at + STAMP.size] for at in range(0, len(vouching), STAMP.size))
        if vouching and not changed and all(is_settled(stamp, self._began) for stamp in each):
            head = encode([paths, stored.to_json(others)])
            stamps.learn("held", subject, b"", head + b"\n" + vouching)
        return changed

    def _vouchers(self, observations: Observations) -> tuple[list[str], Observations]:
        """The paths whose Stamps answer for most Observations, and the other Observations.

        A folder's Stamp answers for the names that it lacks and the links that it holds.
        """
        shapes = {
            q.path: answer for q, answer in observations.items() if q.aspect in (SHAPE, CONTENT)
        }
        paths = {
            path
            for path, answer in shapes.items()
            if answer[0].isdigit() and not (path in self._mount_points and os.path.islink(path))
        }
        others = {
            question: answer
            for question, answer in observations.items()
            if question.aspect not in (SHAPE, CONTENT)
            or question.path.startswith(FIRST_ON_PATH)
            or not (
                question.path in paths
                or (answer.startswith((ABSENT, "link")) and os.path.dirname(question.path) in paths)
            )
        }
        return sorted(paths), others

    def untraced(self) -> Observations:
        """What stands for the host when nobody knows which of its files the build read."""
        action = self._plan.action
        paths = (*action.mounts, *(() if action.image else ("/usr/local", *_PACKAGE_DATABASES)))
        questions = (CPU, *(Question(STAMPS, path) for path in paths))
        return {question: self.outside(question) for question in questions}

    def status(self, path: str) -> os.stat_result:
        return os.stat(path, follow_symlinks=path in self._mount_points)

    def _on_host(self, aspect: Aspect, path: str) -> str:
        if aspect == STAMPS:
            return stamps_below(path, self._context.hidden)
        if aspect == PROCESSOR:
            return _cpu_model()
        if aspect == DISTRUST:
            return ABSENT if path in self._context.settings.remote.trusted_keys else "dropped"
        if aspect == LINK_TARGET:
            return os.path.realpath(path)
        if aspect == SANDBOX:
            from cachesvc.sandbox.choice import bubblewrap_starts

            falls_back = self._plan.may_fall_back and not bubblewrap_starts()
            return "landlock" if falls_back else self._plan.runs_in
        callers, name = self._plan.callers_path, path.removeprefix(FIRST_ON_PATH)
        if callers and "/" not in name and (program := callers.other_program(name)):
            return PROGRAM + program
        try:
            status = self.status(path)
            mode = status.st_mode
            if stat.S_ISLNK(mode):
                return "link " + os.readlink(path)
            # The build may be another user than the caller, so every read and execute bit counts.
            shape = f"{mode & 0o170555:o} {status.st_size if stat.S_ISREG(mode) else ''}"
            if aspect == SHAPE:
                return shape
            if stat.S_ISDIR(mode):
                return shape + self._host_names(path, status)
            if stat.S_ISREG(mode):
                real = os.path.realpath(path) if path in self._mount_points else path
                return f"{shape} {self._context.stamps.file(real, status).content}"
            return shape
        except (FileNotFoundError, NotADirectoryError):
            return ABSENT
        except OSError as error:
            return f"error {error.errno}"

    def _host_names(self, path: str, status: os.stat_result) -> str:
        stamps, stamp = self._context.stamps, stamp_of(status)
        if known := stamps.recall("names", path, stamp):
            return known.decode()
        moment = time.time_ns()
        with os.scandir(path) as listed:
            found = [(e.name, e.is_symlink(), e.is_dir(follow_symlinks=False)) for e in listed]
        digest = _names(found)
        stamps.learn_listing(digest.strip(), found)  # so that a miss can name what came or went
        if is_settled(stamp, moment):
            stamps.learn("names", path, stamp, digest.encode())
        return digest


def watcher_agrees(context: Context, plan: Plan, entry: Entry) -> bool:
    """Whether the files that an Entry read are as the Tree says, where only events vouch for it."""
    watcher = context.helpers.watchers.get(plan.project.root)
    if watcher is None or not watcher.is_watching:
        return True
    paths = stored.paths_with(CONTENT, context.store.blobs.get(entry.inside))
    return watcher.confirm(p for p in paths if (node := plan.scanned.find(p)) and node.is_file)


def _stamps_of(paths: list[str]) -> bytes:
    pack = STAMP.pack
    try:
        statuses = map(os.lstat, paths)
        return b"".join([pack(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in statuses])
    except OSError:
        return b""


def in_tree(tree: Folder, aspect: Aspect, path: str) -> str:
    node = tree.find(path)
    if node is None:
        # Making a file there works only if its folder exists, so the two absences differ.
        return ABSENT if tree.folder(path.rpartition("/")[0]) else "unreachable"
    if node.kind == LINK:
        return "link " + node.content
    # Being compiled sets a file's time in the workspace, which a look at it shows.
    shape = f"{node.kind}{'c' if node.compiled else ''} {node.size}"
    if aspect == SHAPE:
        return shape
    folder = tree.folder(path)
    if folder is None or aspect == WHOLE:
        return f"{shape} {node.content}"
    return shape + _names(
        (name, n.kind == LINK, n.kind == FOLDER) for name, n in folder.nodes.items()
    )


def _names(entries: Iterable[tuple[str, bool, bool]]) -> str:
    return " " + digest_of(encode(sorted(entries)))


def _cpu_model() -> str:
    with open("/proc/cpuinfo", "rb") as file:
        lines = {line for line in file if line.startswith(_CPU_FIELDS)}
    return digest_of(b"".join(sorted(lines)))


def walk(top: str, hidden: tuple[str, ...]) -> Iterator[tuple[str, os.stat_result]]:
    """Everything at and below a path of the host, in a fixed order."""
    pending = [os.path.realpath(top)]
    while pending:
        path = pending.pop()
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            yield path, status
            if stat.S_ISDIR(status.st_mode):
                inner = (f"{path}/{name}" for name in sorted(os.listdir(path)))
                pending += (each for each in inner if each not in hidden)


def stamps_below(top: str, hidden: tuple[str, ...]) -> str:
    if not os.path.exists(top):
        return ABSENT
    hasher = blake3()
    for path, status in walk(top, hidden):
        stamp = b"" if stat.S_ISDIR(status.st_mode) else stamp_of(status)
        hasher.update(b"%s\0%o%s" % (os.fsencode(path), status.st_mode, stamp))
    return hasher.hexdigest()
