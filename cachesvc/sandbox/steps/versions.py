"""Follows each writable path from Version to Version, with the Steps that made and used each.

Every change by name is announced before it happens, and starts a Version. Its State is taken later:
when another Step uses it, when its maker starts a child, or when its maker ends. A write through
an open descriptor is not announced. It shows as a Stamp that has moved, and starts a Version that
`continues` the one before.
"""

import os
from collections.abc import Iterable
from stat import S_IRUSR, S_ISDIR, S_ISREG
from time import monotonic_ns

from cachesvc.sandbox.steps.files import Files, digest_from
from cachesvc.sandbox.steps.states import CONTENT, KIND, State
from cachesvc.sandbox.steps.step import RunningStep

# The mode, size, mtime and inode, and then the number of links, which is not compared.
Stamp = tuple[int, int, int, int, int]
PackedVersion = tuple[int, int, State | None, Stamp, bool, bool, dict[int, int]]

_NO_STAMP: Stamp = (0, 0, 0, 0, 0)


class Version:
    """With no maker, it is what the job found."""

    __slots__ = (
        "born",
        "continues",
        "holder",
        "maker",
        "path",
        "readers",
        "stamp",
        "state",
        "users",
    )

    def __init__(self, path: str, maker: RunningStep | None, continues: bool = False) -> None:
        self.path, self.maker, self.continues = path, maker, continues
        self.holder = maker  # the Step that opened the file
        self.born = monotonic_ns() if maker else 0
        self.state: State | None = None
        self.stamp = _NO_STAMP
        self.users: dict[RunningStep, int] = {}  # with the aspect that each saw
        self.readers: list[RunningStep] | None = None  # see `find_readers`

    def pass_readers(self, heir: "Version") -> None:
        for reader in self.readers or ():
            if reader.ended is None:
                heir.users[reader] = CONTENT


class Versions:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._chains: dict[str, list[Version]] = {}
        self._last_listings: dict[str, dict[str, int]] = {}
        self._writers: dict[str, list[RunningStep]] = {}  # that may still have the file open

    def latest(self, path: str) -> Version:
        chain = self._chains.get(path)
        if chain is None:
            chain = self._chains[path] = [Version(path, None)]
            self._take(chain[0], self._files.status(path))
        return chain[-1]

    def current(self, path: str, writer: RunningStep | None = None) -> Version:
        """With its State. `writer` has had the file as an inherited descriptor."""
        version = self.latest(path)
        if version.maker is None and writer is None:
            return version
        status = self._files.status(path)
        if version.state is not None:
            if _stamp_of(status)[:4] == version.stamp[:4]:
                return version
            before, holder = version, version.holder
            version = Version(path, writer or holder, continues=True)
            version.holder, version.readers = holder or writer, before.readers
            before.pass_readers(version)
            self._chains[path].append(version)
        self._take(version, status)
        return version

    def state(self, version: Version, aspect: int) -> State:
        """Reads the file if the aspect needs its Digest."""
        assert version.state
        mode, size, content, moment = version.state
        if aspect == CONTENT and not content and S_ISREG(mode):
            try:
                file = self._files.open(version.path)
            except OSError:
                return version.state
            try:
                if _stamp_of(os.fstat(file))[:4] == version.stamp[:4]:
                    version.state = mode, size, digest_from(file), moment
            finally:
                os.close(file)
        return version.state

    def use(self, step: RunningStep, path: str, aspect: int) -> None:
        version = self.latest(path)
        if aspect == CONTENT:
            version.readers = None
        if version.users.get(step, 0) >= aspect or (version.maker is step and aspect != CONTENT):
            return
        if version.maker is not step or version.state:
            version = self.current(path)
            version.users[step] = aspect
            if version.holder is not step:
                self.state(version, aspect)
                if version.holder and version.holder.ended is None:
                    step.unsteady.add(path)

    def use_absent(self, step: RunningStep, path: str) -> None:
        """A path is absent because its folder lacks it, or because a folder above is."""
        known = self._chains.get(path)
        if known and step in known[-1].users:
            return
        missing = self.first_missing(path)
        self.use(step, missing.rpartition("/")[0], KIND)
        self.use(step, missing, KIND)

    def first_missing(self, path: str) -> str:
        """The outermost part of the way to `path` that is no folder, or `path` itself."""
        above = path.rpartition("/")[0]
        if not self._files.is_writable(above):
            return path
        missing = self.first_missing(above)
        if missing != above:
            return missing
        version = self.latest(above)
        state = version.state  # a folder stays one until a change is announced
        if not (state and S_ISDIR(state[0])):
            state = self.current(above).state
        return path if state and S_ISDIR(state[0]) else above

    def use_listing(self, step: RunningStep, path: str) -> None:
        self.current(path).users[step] = CONTENT
        if path not in step.listings:
            step.listings[path] = self.names(path)

    def names(self, path: str) -> dict[str, int]:
        """Equal listings in a row are one object, which is sent once."""
        names = self._files.names(path)
        if self._last_listings.get(path) != names:
            self._last_listings[path] = names
        return self._last_listings[path]

    def change(self, step: RunningStep, path: str) -> None:
        version = self.latest(path)
        if version.maker is not step or version.state is not None:
            self.find_readers(step, version)
            self._chains[path].append(Version(path, step))
            version.pass_readers(self._chains[path][-1])
        if path not in step.changed:
            self.note_writer(step, path)
        step.changed.add(path)
        step.unsettled.add(path)

    def note_writer(self, step: RunningStep, path: str) -> None:
        """If two Steps write one file side by side, its growth is not all of either's making."""
        others = [each for each in self._writers.get(path, ()) if each.ended is None]
        for other in others:
            if not (step.is_within(other) or other.is_within(step)):
                step.shared.add(path)
                other.shared.add(path)
        self._writers[path] = [*others, step]

    def find_readers(self, writer: RunningStep, version: Version) -> None:
        """Other Steps that have the file open can read what is written to it, with no call by name.

        The answer holds for the Versions that continue this one, until somebody opens it again.
        """
        if version.readers is None and (version.state is None or S_ISREG(version.state[0])):
            openers = {step for step, aspect in version.users.items() if aspect == CONTENT}
            version.readers = [
                step
                for step in (openers | {version.holder}) - {writer}
                if step and step.ended is None and _can_tell(step, version.path, self._files)
            ]

    def vouch(self, placed: Iterable[tuple[str, State, bool]]) -> None:
        """Takes the States of what was just placed, without reading it again."""
        for path, (mode, size, content, _), _ in placed:
            version = self.current(path)
            if S_ISREG(mode) and version.state and version.state[:2] == (mode, size):
                version.state = mode, size, content, version.state[3]

    def below(self, path: str) -> list[tuple[str, int]]:
        """Everything in a folder, parents first: each path from there on, and its kind."""
        found, status = [("", 0o040000)], self._files.status(path)
        for inner, kind in found if status and S_ISDIR(status.st_mode) else ():
            if S_ISDIR(kind):
                found += ((f"{inner}/{n}", k) for n, k in self._files.names(path + inner).items())
        return found[1:]

    def settle(self, step: RunningStep) -> None:
        """Takes the States of what a Step has changed since it last started a child."""
        for path in step.unsettled:
            self.current(path)
        step.unsettled.clear()

    def finish(self, step: RunningStep) -> None:
        """Takes the States and Digests of what a Step leaves."""
        for path in step.unsteady:
            self.current(path)
        for path in step.changed | step.inherited_changes if step.changed else ():
            latest = self.latest(path)
            if latest.holder is step or path in step.unsettled:
                version = self.current(path)
                if version.state and S_ISDIR(version.state[0]):  # its time may have been set
                    self._take(version, self._files.status(path))
                self.state(version, CONTENT)
            elif latest.stamp[0] and latest.holder and latest.holder.is_within(step):
                # It may have had the file open while a child changed it by name.
                self.state(self.current(path, step), CONTENT)
        step.unsettled.clear()

    def pack(self) -> dict[str, list[PackedVersion]]:
        return {
            path: [
                (
                    version.maker.number if version.maker else -1,
                    version.born,
                    version.state,
                    version.stamp,
                    version.continues,
                    version.stamp[2:4] != before.stamp[2:4],
                    {step.number: aspect for step, aspect in version.users.items()},
                )
                for before, version in zip(chain[:1] + chain, chain, strict=False)
            ]
            for path, chain in self._chains.items()
            if len(chain) > 1 or chain[0].users
        }

    def _take(self, version: Version, status: os.stat_result | None) -> None:
        version.state, version.stamp = self._files.state(version.path, status), _stamp_of(status)


def _can_tell(step: RunningStep, path: str, files: Files) -> bool:
    """Even a descriptor to write with tells the size, but a shell only hands it on."""
    for process in step.processes:
        folder = f"/proc/{process.leader}/fd"
        try:
            names = os.listdir(folder)
        except OSError:
            continue  # it has ended
        for place in (f"{folder}/{name}" for name in names):
            try:
                if files.usual_name(os.readlink(place)) == path and (
                    not step.ignores_sizes or os.lstat(place).st_mode & S_IRUSR
                ):
                    return True
            except OSError:
                continue
    return False


def _stamp_of(status: os.stat_result | None) -> Stamp:
    if status is None:
        return _NO_STAMP
    if S_ISDIR(status.st_mode):  # its size and time follow its names, which have Versions
        return status.st_mode, 0, 0, status.st_ino, 1
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ino, status.st_nlink
