"""Has glibc's loader load the library into chosen programs, unseen by the build.

LD_PRELOAD would show in the environment, and a real /etc/ld.so.preload would reach programs that
refuse the library aloud. So that file exists only in the answers to one loader's calls:

    access PRELOAD_LIST, open PRELOAD_LIST, open LIBRARY; then the library itself opens LOG

Each open is answered with a descriptor. The same calls from anyone else, or later, go on as usual.
"""

import errno
import fcntl
import mmap
import os

from cachesvc.sandbox.tracing import programs, seccomp
from cachesvc.sandbox.tracing.paths import ABSENT, READ_ONLY, View
from cachesvc.sandbox.tracing.preload import library_path
from cachesvc.sandbox.tracing.preload.logs import Logs
from cachesvc.sandbox.tracing.record import Program

PRELOAD_LIST = b"/etc/ld.so.preload"
# Made up, and below /dev so that no look at them is recorded. library.c has the last two.
LIBRARY, LOG, DRAIN = b"/dev/cachesvc/library.so", b"/dev/cachesvc/log", b"/dev/cachesvc/drain"
PATHS = frozenset((PRELOAD_LIST, LIBRARY, LOG, DRAIN))
_CALLS = ((PRELOAD_LIST, False), (PRELOAD_LIST, True), (LIBRARY, True), (LOG, True))  # True: open

# glibc's loaders, by the psABI of each CPU.
_LOADERS = {"x86_64": b"/lib64/ld-linux-x86-64.so.2", "aarch64": b"/lib/ld-linux-aarch64.so.1"}
# A sanitizer's runtime must come first among the libraries, and wraps the same functions.
_SANITIZERS = (b"san.so", b"san_init")
_HARMLESS_VARIABLES = (b"LD_LIBRARY_PATH=", b"LD_RUN_PATH=")
_SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SEAL
# Loading costs five notifications and three injected descriptors, about as much as this many
# logged calls save. A program that has averaged fewer over this many runs goes without.
_FEWEST_RECORDS, _TRIAL_RUNS = 12, 3


class Library:
    """Sealed copies of the two files. A descriptor of the real one would let a build change it."""

    def __init__(self, machine: str) -> None:
        """Raises OSError if the library cannot be used here."""
        if not seccomp.can_inject():
            raise OSError(errno.ENOSYS, "Linux is older than 5.9")
        with open(library_path(machine), "rb") as file:
            self.code = _sealed(file.read())
        self.preload_list = _sealed(LIBRARY + b"\n")
        try:
            # If a security policy forbids this, each loader would complain in the log.
            mmap.mmap(self.code, 1, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC).close()
        except (OSError, ValueError) as error:
            self.close()
            raise OSError(errno.ENOEXEC, f"it cannot be mapped ({error})") from None

    def close(self) -> None:
        os.close(self.code)
        os.close(self.preload_list)


def load_library(machine: str) -> Library | None:
    try:
        return Library(machine)
    except OSError:
        return None


def _sealed(content: bytes) -> int:
    file = os.memfd_create("cachesvc", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    os.write(file, content)
    fcntl.fcntl(file, fcntl.F_ADD_SEALS, _SEALS)
    return file


class Offers:
    """Chooses the programs of one step that get the library, and answers their loaders."""

    def __init__(
        self, library: Library | None, view: View, logs: Logs, machine: str, listener: int
    ) -> None:
        self._library = library if view.mode(PRELOAD_LIST) == ABSENT else None
        self._view, self._logs, self._listener = view, logs, listener
        self._loader = _LOADERS[machine]
        self._suitable: dict[bytes, bool] = {}  # by ELF file
        self._plain: dict[bytes, bool] = {}  # by environment
        self._next_call: dict[Program, int] = {}  # an index of _CALLS
        self.promised: set[int] = set()  # the threads that were told of LIBRARY, until they open it
        self._is_withdrawn = False

    def withdraw(self) -> None:
        """From now on every call notifies."""
        self._is_withdrawn = True
        self._logs.close_all()

    def consider(self, program: Program, elf: bytes, loader: bytes) -> None:
        """At an exec. `elf` is the file that the kernel maps, and `loader` its PT_INTERP."""
        if not self._library or self._is_withdrawn or loader != self._loader:
            return
        runs, records = self._logs.history(program)
        if runs >= _TRIAL_RUNS and records < runs * _FEWEST_RECORDS:
            return
        if elf not in self._suitable:
            self._suitable[elf] = self._is_suitable(elf)
        if program.environment not in self._plain:
            self._plain[program.environment] = not any(
                word.startswith(b"LD_") and not word.startswith(_HARMLESS_VARIABLES)
                for word in program.environment.split(b"\0")
            )
        if self._suitable[elf] and self._plain[program.environment]:
            self._next_call[program] = 0

    def _is_suitable(self, elf: bytes) -> bool:
        if self._view.area(elf)[1] != READ_ONLY:
            return False
        file = self._view.open(elf)
        try:
            strings = programs.dynamic_strings(file)
        finally:
            os.close(file)
        return strings is not None and not any(name in strings for name in _SANITIZERS)

    def answer(self, call: bytes, thread: int, program: Program, path: bytes, opens: bool) -> bool:
        """Takes a call on one of PATHS, by its id. Returns whether it has had its reply."""
        if path == DRAIN:
            self._logs.drain()
            return False
        index = self._next_call.get(program)
        if index is None or _CALLS[index] != (path, opens):
            return False
        assert self._library
        if not opens:
            answered = seccomp.reply(self._listener, call + seccomp.SUCCEED)
        elif path == PRELOAD_LIST:
            if answered := seccomp.inject(self._listener, call, self._library.preload_list):
                self.promised.add(thread)
        elif path == LIBRARY:
            answered = self.give_library(call, thread)
        else:
            answered = seccomp.inject(self._listener, call, self._logs.create(program, thread))
        if answered and path == LOG:
            del self._next_call[program]
        elif answered:  # if not, a signal may have withdrawn the call, and it comes again
            self._next_call[program] = index + 1
        return answered

    def give_library(self, call: bytes, thread: int) -> bool:
        """A promise is kept even after the trace was given up, or the loader would complain."""
        assert self._library
        # Opened anew, since the loader reads from the descriptor's offset.
        file = os.open(b"/proc/self/fd/%d" % self._library.code, os.O_RDONLY | os.O_NONBLOCK)
        try:
            if answered := seccomp.inject(self._listener, call, file):
                self.promised.discard(thread)
            return answered
        finally:
            os.close(file)
