"""Follows a build on stderr: its stages, and its log line by line."""

import codecs
import sys
import time
from typing import TYPE_CHECKING

from cachesvc.cli.stream import Stream
from cachesvc.model.escaping import log_lines, one_line
from cachesvc.model.request import Observer, Stage

if TYPE_CHECKING:
    from cachesvc.cli.terminal import StatusLine

_LONGEST_LINE = 65536  # a choice that bounds the buffer; a longer line is shown in pieces
_COUNTS_SECONDS = 10  # a choice: in a pipe each count of Steps takes a line, so they are rare
# The stages that keep a line of their own, with its opening. The others pass quickly.
_OPENINGS = {
    "ref": "Pre-warming ",
    "aside": "Building ",
    "cell": "Toolchain ",
    "wait": "",
    "fetch": "",
    "smoke": "",
    "push": "",
    "worker": "On worker ",
    "upload": "",
    "run": "Running ",
    "again": "",
}


class Progress(Observer):
    """Does nothing until the first stage is announced, so it costs a hit nothing."""

    def __init__(self, with_log: bool) -> None:
        self.logged = False
        self._with_log = with_log
        self._stream = Stream(sys.stderr)
        self._status: StatusLine | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._unfinished = ""
        self._counts, self._told_at = "", time.monotonic()

    def progress(self, stage: Stage, message: str) -> None:
        if stage != "steps":  # those come while the build writes, perhaps in the middle of a line
            self._finish_line()
        if self._status is None and self._stream.isatty():
            from cachesvc.cli import terminal

            self._status = terminal.StatusLine(self._stream)
        message = _OPENINGS.get(stage, "") + message
        if self._status:
            self._status.update(message)
        if stage in _OPENINGS or (stage == "steps" and self._is_due(message)):
            self._counts, self._told_at = message, time.monotonic()
            self._write(f"cachesvc: {one_line(message)}\n")

    def output(self, data: bytes) -> None:
        if not self._with_log:
            return
        self.logged = True
        text = self._unfinished + self._decoder.decode(data)
        end = text.rfind("\n") + 1
        if len(text) - end > _LONGEST_LINE:
            end = len(text)
        self._unfinished = text[end:]
        self._write(log_lines(text[:end]))

    def close(self) -> None:
        try:
            self._finish_line()
        finally:
            if self._status:
                self._status.close()

    def _is_due(self, counts: str) -> bool:
        has_waited = time.monotonic() - self._told_at >= _COUNTS_SECONDS
        return self._status is None and has_waited and counts != self._counts

    def _finish_line(self) -> None:
        text, self._unfinished = self._unfinished + self._decoder.decode(b"", final=True), ""
        if text:
            self._write(log_lines(text))

    def _write(self, lines: str) -> None:
        if lines:
            (self._status or self._stream).write(lines)
