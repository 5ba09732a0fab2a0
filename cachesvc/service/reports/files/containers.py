"""Folders and archives, opened: the files in them as Subjects."""

import os
import posixpath
import tempfile
from collections.abc import Callable, Mapping
from typing import NamedTuple

from analyzers.client import AnalysisFailed
from analyzers.contents import DEEPEST, Allowance, Contents, allowance_for, names_archive
from analyzers.inspection import Surroundings
from cachesvc.service.reports.files.subjects import Subject, Subjects
from cachesvc.store.blobs import Damaged


class Container(NamedTuple):
    format: str
    sizes: Mapping[str, int]  # of every file, by its name within
    reported: tuple[str, ...]  # those that get a report of their own
    member: Callable[[str], Subject | None]  # None for a file that was not unpacked
    problem: str | None = None  # why some files are missing


def is_folder(subject: Subject) -> bool:
    return os.path.isdir(subject.file)


class Opener:
    """Opens the containers of one report, and keeps what it unpacks until it is closed."""

    def __init__(self) -> None:
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._opened: dict[str, Contents | None] = {}  # by file, which both sides may share
        self._nesting: dict[str, tuple[str, int]] = {}  # by copy: the outermost archive, the depth
        self._left: dict[str, Allowance] = {}  # by outermost archive

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()

    def open(self, side: Subjects, subject: Subject) -> Container | None:
        """Of a build's outputs and a container's files, only those named as archives are tried."""
        is_given = not (subject.node or subject.inside)
        if not (is_given or names_archive(subject.path)):
            return None
        if subject.file not in self._opened:
            self._opened[subject.file] = self._contents(subject)
        contents = self._opened[subject.file]
        if contents is None:
            return None
        place = side.around(subject).place
        member = _members(subject, contents, side.surroundings._replace(place=place))
        return Container(
            contents.format, contents.sizes, contents.reported, member, contents.problem
        )

    def _contents(self, subject: Subject) -> Contents | None:
        outermost, depth = self._nesting.get(subject.file, (subject.file, 1))
        left = self._left.get(outermost)
        try:
            if depth > DEEPEST:
                return _unopened(f"archives are opened only {DEEPEST} deep")
            if subject.node:
                subject.context.store.blobs.stream(subject.node.content, None)
            left = left or allowance_for(os.path.getsize(subject.file))
            into = "" if is_folder(subject) else self._new_folder()
            contents = subject.context.analyzer.contents(subject.file, into, left)
        except AnalysisFailed as error:
            return _unopened(str(error).partition(f"{subject.file}: ")[2])
        except Damaged:
            return _unopened("its bytes are no longer in the cache")
        except OSError as error:
            return _unopened(error.strerror or str(error))
        if contents is None and names_archive(subject.path):
            return _unopened("it does not start as an archive does")
        if contents:
            self._left[outermost] = contents.left
            self._nesting |= dict.fromkeys(contents.files.values(), (outermost, depth + 1))
        return contents

    def _new_folder(self) -> str:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="cachesvc-report-")
        return tempfile.mkdtemp(dir=self._scratch.name)


def _unopened(problem: str) -> Contents:
    return Contents("unknown", {}, (), {}, Allowance(0, 0), problem)


def _members(
    whole: Subject, contents: Contents, outside: Surroundings
) -> Callable[[str], Subject | None]:
    """An archive stands for a folder of its own name, but a Debian package is installed at /."""
    top = "/" if contents.format == "deb" else outside.place
    files = {posixpath.join(top, name): copy for name, copy in contents.files.items()}
    if contents.format == "deb":  # /lib is a link to /usr/lib, and the loader names either
        merged = {path.removeprefix("/usr"): copy for path, copy in files.items()}
        files = {f"/usr{path}": copy for path, copy in merged.items()} | merged | files

    def member(name: str) -> Subject | None:
        path = os.path.normpath(os.path.join(whole.path, name))
        if contents.format == "folder":
            file = os.path.join(whole.file, name)
            return Subject(
                whole.context, path, file, inside=whole.path, surroundings=Surroundings(file)
            )
        if name not in contents.files:
            return None
        place = posixpath.join(top, name)
        # Android, a JVM's own loader or the first library to load puts its neighbours in reach.
        folders = [] if contents.format == "deb" else [os.path.dirname(place)]
        around = Surroundings(place, files, outside.compiler, (*folders, *outside.library_folders))
        return Subject(
            whole.context,
            path,
            contents.files[name],
            inside=whole.path,
            surroundings=around,
            packed_as=name,
        )

    return member
