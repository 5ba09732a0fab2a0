"""The descriptors that a Step inherits: what they are, and what it reads and writes through them.

null     /dev/null, or a pipe that is empty for good
pipe     one to write to, or an unnamed file to append to, such as `make -O` gives
in       a file to read; its offset afterwards is an effect
out      a file to write at its end, and `append` likewise with O_APPEND
"""

import errno
import os
import select
from collections.abc import Callable
from stat import S_ISREG

from cachesvc.sandbox.steps.files import Files, digest_from
from cachesvc.sandbox.steps.pipes import Outlet, Pipes, Tap, open_to_write
from cachesvc.sandbox.steps.states import CONTENT
from cachesvc.sandbox.steps.step import Descriptor, RunningStep
from cachesvc.sandbox.steps.versions import Versions
from cachesvc.sandbox.steps.waiting import Waiting, borrow
from cachesvc.sandbox.tracing.tasks import Task

_UNNAMED = " (deleted)"
_PROC_FILE_BYTES = 4096  # one page holds `stat` and `io`, and more children than matter here
_JOB_SERVER_WORDS = (b"--jobserver-auth=", b"--jobserver-fds=")


class _OutFile:
    def __init__(self, number: int, name: str, start: int, inode: int, reader: int) -> None:
        self.number, self.name, self.start, self.inode = number, name, start, inode
        self.reader = reader  # not the build's description: that would keep a program "busy"
        self.opener = 0  # the process that opened it for the Step
        self.company: list[bytes] | None = None


class Descriptors:
    """`inspect` comes first. Then either `capture` and `collect`, or a replay's `write`."""

    def __init__(self, step: RunningStep, outer: "Descriptors | None", pipes: Pipes) -> None:
        self._step, self._outer, self._pipes = step, outer, pipes
        self._process = step.process.leader
        self.found: list[Descriptor] = []
        self._taps: dict[int, Tap] = {}
        self._inputs: dict[int, int] = {}  # by number, the build's own description
        self._files: list[_OutFile] = []

    @property
    def outlets(self) -> list[Outlet]:
        return [tap.outlet for tap in self._taps.values()]

    def inspect(self, task: Task, environment: bytes, files: Files) -> None:
        """Gives the Step a flaw if one of them is of no kind above."""
        shared: dict[tuple[str, int], list[int]] = {}
        offsets: dict[int, int] = {}
        for name in sorted(os.listdir(f"/proc/{task.id}/fd"), key=int):
            try:
                _, offset, _, flags = task.file(f"fdinfo/{name}").split(None, 4)[:4]
            except FileNotFoundError:
                continue  # another thread has closed it
            if not int(flags, 8) & os.O_CLOEXEC:
                link = os.fsdecode(task.read_link(b"fd/" + name.encode()))
                appends = 0 if link.startswith("pipe:") else os.O_APPEND
                way = int(flags, 8) & (os.O_ACCMODE | appends)
                shared.setdefault((link, way), []).append(int(name))
                offsets[int(name)] = int(offset)
        for (link, way), numbers in shared.items():
            if link == "/dev/null":
                self.found += (((number,), "null", "", 0) for number in numbers)
            elif (
                len(numbers) > 1
                and link.startswith("/")
                and not way & os.O_APPEND
                and not _are_one(self._process, numbers)
            ):
                self._step.flaw = "it has one file open twice"
            elif not (link.startswith("pipe:") and {*numbers} <= _job_server(environment)):
                self._add(tuple(numbers), link, way, offsets[numbers[0]], files)
        self.found.sort()

    def _add(
        self, numbers: tuple[int, ...], link: str, way: int, offset: int, files: Files
    ) -> None:
        place, is_read = f"/proc/{self._process}/fd/{numbers[0]}", way & os.O_ACCMODE == os.O_RDONLY
        is_unnamed = link.endswith(_UNNAMED)
        if link.startswith("pipe:") and not is_read:
            self.found.append((numbers, "pipe", link, 0))
            # What a build makes may crash. Its parent's next words would then overtake the relay.
            is_own = files.is_writable(os.fsdecode(self._step.programs[0].path))
            is_direct = not self._pipes.is_relayed(link)
            if is_own and is_direct and _is_output_of_parent(self._process, link):
                self._step.flaw = "it shares a pipe with the process that started it"
        elif link.startswith("pipe:") and _is_exhausted(place):
            self.found += (((number,), "null", "", 0) for number in numbers)
        elif not S_ISREG((status := os.stat(place)).st_mode) or link.startswith("/proc/"):
            self._step.flaw = "it was given a pipe to read, a socket or a device"
        elif is_read and not is_unnamed:
            self.found.append((numbers, "in", files.usual_name(link), offset))
        elif is_unnamed and way & os.O_APPEND and not is_read:
            self.found.append((numbers, "pipe", link, 0))
        elif is_read or (way & os.O_ACCMODE == os.O_RDWR and status.st_size):
            self._step.flaw = "it was given an unnamed file to read"
        else:
            name = files.usual_name(link) if files.is_writable(link) and not is_unnamed else ""
            start = status.st_size
            reader = _reopen(place, link, lambda path: os.open(path, os.O_RDONLY | os.O_CLOEXEC))
            self._files.append(_OutFile(numbers[0], name, start, status.st_ino, reader))
            self.found.append((numbers, "append" if way & os.O_APPEND else "out", name, start))
            if offset != start and not way & os.O_APPEND:
                self._step.flaw = "it was given a file to write in the middle of"

    def capture(self, waiting: Waiting, copies: str, copied: list[tuple[int, Outlet]]) -> None:
        """`copies` is the kind of pipe whose text the parent only passes on, if it has one."""
        self.connect(copies, copied)
        for numbers, kind, _, _ in self.found:
            if kind == "in":
                self._inputs[numbers[0]] = borrow(self._process, numbers[0])
            elif kind == "pipe":
                writer = self._pipes.pipe_for(self._taps[numbers[0]])
                try:
                    for number in numbers:
                        waiting.give(writer, number)
                finally:
                    os.close(writer)
        for file in self._files:
            file.opener = self._opener_of(file.inode)
            file.company = _company(self._process, file.opener)

    def connect(self, copies: str, copied: list[tuple[int, Outlet]]) -> None:
        """Finds where each pipe really leads, and names it after that."""
        pipes, step = self._pipes, self._step
        for at, (numbers, kind, link, _) in enumerate(self.found):
            if kind != "pipe" or numbers[0] in self._taps:
                continue
            into = pipes.known(link)
            if into is None:
                is_copied = copies == ("unnamed" if link.endswith(_UNNAMED) else "pipe")
                writer = _reopen(f"/proc/{self._process}/fd/{numbers[0]}", link, open_to_write)
                into = Outlet(f"{link}#{step.number}", writer, [] if is_copied else None)
                pipes.add(link, into)
                if is_copied and step.parent:
                    copied.append((step.parent.number, into))
            tap = self._taps[numbers[0]] = pipes.tap(step, into)
            self.found[at] = numbers, kind, tap.outlet.name, 0

    def write(self, number: int, copy: str, moment: int) -> None:
        """For a replay: passes on the content of a file. A file that it goes to gets that time."""
        with open(copy, "rb") as source:
            if number in self._taps:
                self._pipes.write(self._taps[number], source.read())
            else:
                with open(borrow(self._process, number), "wb") as target:
                    target.writelines(source)
                    target.flush()
                    os.utime(target.fileno(), ns=(moment, moment))
        os.unlink(copy)

    def seek(self, number: int, offset: int) -> None:
        description = borrow(self._process, number)
        try:
            os.lseek(description, offset, os.SEEK_SET)
        finally:
            os.close(description)

    def drain(self) -> None:
        for tap in self._taps.values():
            self._pipes.drain(tap)

    def collect(self, versions: Versions) -> None:
        """Sets the Step's `streams`. An input has its offset, and a Digest of "end" or ""."""
        step = self._step
        for number, tap in self._taps.items():
            step.streams[number] = tap.size, tap.digest()
            if not step.streams[number][1]:
                step.flaw = "it wrote too much to a pipe"
            elif tap.outlet.is_broken:
                step.flaw = "the reader of its output left before the end"
        for number, description in self._inputs.items():
            offset = os.lseek(description, 0, os.SEEK_CUR)
            step.streams[number] = offset, "end" if offset >= os.fstat(description).st_size else ""
        for file in self._files:
            status, digest = os.fstat(file.reader), ""
            written = status.st_size - file.start
            if status.st_nlink > 1:
                step.taint = "it was given a file to write that has several links"
            if file.name and written and versions.latest(file.name).stamp[3] == file.inode:
                version = versions.current(file.name, step)
                digest = "" if file.start else versions.state(version, CONTENT)[2]
                if version.holder:
                    version.holder.unsettled.add(file.name)
            if written and not (step.flaw or step.replayed):
                company = _company(self._process, file.opener)
                is_alone = company is not None and company == file.company
                if written < 0 or not is_alone or file.name in step.shared:
                    step.flaw = "it shared an open file with another process"
            if written > 0 and not step.flaw:
                digest = digest or digest_from(file.reader, file.start)
            step.streams[file.number] = written, digest

    def keep(self, files: Files) -> bool:
        streams = self._step.streams
        for number, tap in self._taps.items():
            if tap.size:
                files.keep_bytes(tap.chunks, streams[number][1])
        return all(
            files.keep(file.reader, file.start, streams[file.number][1])
            for file in self._files
            if streams[file.number][0]
        )

    def close(self) -> None:
        for descriptor in (*self._inputs.values(), *(file.reader for file in self._files)):
            os.close(descriptor)
        for outlet in self.outlets:
            self._pipes.release(outlet)
        self._inputs, self._files, self._taps = {}, [], {}

    def _opener_of(self, inode: int) -> int:
        outer = self._outer
        while outer and any(file.inode == inode for file in outer._files):
            outer = outer._outer
        # With none, the supervisor opened it for the outermost Step.
        return outer._process if outer else self._outermost()._process

    def _outermost(self) -> "Descriptors":
        return self._outer._outermost() if self._outer else self


def _are_one(process: int, numbers: list[int]) -> bool:
    """Whether they share an offset, and so their flags: after `>f 2>&1`, and not `>f 2>f`."""
    borrowed: list[int] = []
    try:
        borrowed += (borrow(process, number) for number in numbers)
        if not S_ISREG(os.fstat(borrowed[0]).st_mode):
            return True
        before = [os.get_blocking(each) for each in borrowed]
        os.set_blocking(borrowed[0], not before[0])  # which means nothing for a file
        after = [os.get_blocking(each) for each in borrowed]
        os.set_blocking(borrowed[0], before[0])
        return all(old != new for old, new in zip(before, after, strict=True))
    except OSError:
        return False
    finally:
        for each in borrowed:
            os.close(each)


def _reopen(place: str, link: str, opener: Callable[[str], int]) -> int:
    """The supervisor may be root, so another thread must not put something else there meanwhile."""
    handle = os.open(place, os.O_PATH | os.O_CLOEXEC)
    try:
        if os.readlink(own := f"/proc/self/fd/{handle}") != link:
            raise FileNotFoundError(errno.ENOENT, "it was replaced")
        return opener(own)
    finally:
        os.close(handle)


def _is_output_of_parent(process: int, link: str) -> bool:
    parent = int(_read(f"/proc/{process}/stat").rpartition(b")")[2].split()[1])
    places = (f"/proc/{parent}/fd/{number}" for number in (1, 2))
    return any(os.path.islink(place) and os.readlink(place) == link for place in places)


def _company(process: int, opener: int) -> list[bytes] | None:
    """What the processes above one have written so far, up to the one that opened a shared file.

    None unless each has one thread and one child. If this is the same before and after a Step,
    whatever came into the file is the Step's. The counts include those of children that ended.
    """
    found = []
    try:
        while process != opener:
            process = int(_read(f"/proc/{process}/stat").rpartition(b")")[2].split()[1])
            children = _read(f"/proc/{process}/task/{process}/children").split()
            if len(children) != 1 or os.stat(f"/proc/{process}/task").st_nlink != 3:
                return None
            found.append(_read(f"/proc/{process}/io").split()[3])  # wchar
    except OSError:
        return None
    return found


def _read(path: str) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, _PROC_FILE_BYTES)
    finally:
        os.close(file)


def _is_exhausted(place: str) -> bool:
    pipe = os.open(place, os.O_RDONLY | os.O_NONBLOCK)
    try:
        poll = select.poll()
        poll.register(pipe, select.POLLIN)
        return poll.poll(0) == [(pipe, select.POLLHUP)]
    finally:
        os.close(pipe)


def _job_server(environment: bytes) -> set[int]:
    flags = (b"\0" + environment).partition(b"\0MAKEFLAGS=")[2].partition(b"\0")[0]
    words = (
        word.partition(b"=")[2] for word in flags.split() if word.startswith(_JOB_SERVER_WORDS)
    )
    return {int(number) for word in words for number in word.split(b",") if number.isdigit()}
