"""What an ecosystem fills in to read a log. It stands apart from `interface`: a hit reads none."""

from collections.abc import Callable
from typing import NamedTuple

from toolchains.records import Diagnostic


class LogContext(NamedTuple):
    """Where a log was written, for turning its paths into the project's."""

    workspace: str
    directory: str  # in the project, where the build started
    exists: Callable[[str], bool]
    read: Callable[[str], str] = lambda _: ""
    named: Callable[[str], list[str]] = lambda _: []  # the sources that have a name
    has_error: bool = False  # another ecosystem has found an error, so an echo adds nothing


class LogParser(NamedTuple):
    """How to read its errors and warnings."""

    diagnostics: Callable[[str, LogContext], list[Diagnostic]]
    # A log, less those of its own messages that would pass for a C compiler's.
    without_own_messages: Callable[[str], str] = lambda log: log
