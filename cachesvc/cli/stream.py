"""A standard stream that can take any text, and survives the loss of its reader."""

import errno
import os
from typing import TextIO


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
