"""Get the inspection of a file under way early: lief is slow to load, and has its own worker."""

import contextlib
import threading
from collections.abc import Callable
from itertools import islice

from analyzers import magic
from analyzers.inspection import Inspection
from cachesvc.service.reports.files.subjects import Subject, Subjects

_MOST_TRIED = 16  # files. A choice: a build lists its programs first, and may have thousands


def prepare(current: Subjects) -> None:
    """A wrong guess costs only time."""
    for subject in islice(current.by_path.values(), _MOST_TRIED):
        with contextlib.suppress(OSError), open(subject.file, "rb") as file:
            head = file.read(magic.HEAD)
            if head.startswith((magic.ELF, *magic.MACHO)) or magic.is_pe(head):
                subject.context.analyzer.start_inspector()
                return


def begin(current: Subjects, subject: Subject) -> Callable[[], Inspection]:
    """Return what waits for the inspection, or raises as that did."""
    outcome: list[Inspection | BaseException] = []

    def inspect() -> None:
        try:
            outcome.append(current.inspect(subject))
        except BaseException as error:
            outcome.append(error)

    def result() -> Inspection:
        thread.join()
        if isinstance(outcome[0], BaseException):
            raise outcome[0]
        return outcome[0]

    # Not an executor, whose threads would hold up the exit after Ctrl-C.
    thread = threading.Thread(target=inspect, daemon=True)
    thread.start()
    return result
