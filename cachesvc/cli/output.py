"""Writes an Answer in the form that suits its reader: JSON, plain text or rich."""

import errno
import json
import os
import sys
from typing import TextIO

from cachesvc.cli import plain
from cachesvc.cli.page import Answer


class Stream:
    """stdout or stderr. When its reader goes away, the rest is dropped and the work goes on."""

    def __init__(self, file: TextIO | None) -> None:
        self._file = file  # None if the caller closed it
        self.encoding = file.encoding if file else "utf-8"

    def isatty(self) -> bool:
        return bool(self._file and self._file.isatty() and os.environ.get("TERM") != "dumb")

    def write(self, text: str) -> None:
        if self._file is None:
            return
        try:
            self._file.write(text.encode(self.encoding, "backslashreplace").decode(self.encoding))
            self._file.flush()
        except OSError as error:
            # Python flushes again at exit, and would complain of what is still buffered.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._file.fileno())
            if error.errno not in (errno.EPIPE, errno.EIO):  # EIO: the terminal hung up
                raise

    def flush(self) -> None:
        """rich calls this. Every write has been flushed already."""


def deliver(answer: Answer, as_data: bool) -> None:
    stream = Stream(sys.stderr if answer.complaint and not as_data else sys.stdout)
    on_terminal = stream.isatty()
    if as_data:
        stream.write(json.dumps(answer.data, indent=2 if on_terminal else None) + "\n")
    elif on_terminal and not (answer.light or answer.complaint):
        from cachesvc.cli import terminal

        terminal.draw(answer.page, stream)
    else:
        stream.write(plain.render(answer.page, on_terminal and not os.environ.get("NO_COLOR")))
