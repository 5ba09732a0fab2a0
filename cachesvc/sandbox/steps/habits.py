"""Applies what toolchains/programs.py knows of a program to one run of it."""

import os

from cachesvc.sandbox.steps.files import Files
from cachesvc.sandbox.steps.states import EMPTINESS, SIZE
from cachesvc.sandbox.steps.step import RunningStep

Words = dict[str, tuple[bytes, ...]]  # by the name of a program's file

_MOST_SCRIPT_BYTES = 16 << 20  # a choice. A larger file is taken to ask for sizes


class Member:
    """A Program's place in a Step, and what it is taken to use of the files that it examines."""

    def __init__(self, step: RunningStep) -> None:
        self.step = step
        self.size_aspect = SIZE
        self.size_words: tuple[bytes, ...] = ()
        self.time_words: tuple[bytes, ...] = ()


class Habits:
    def __init__(self, files: Files, ignores_sizes: Words, time_words: Words) -> None:
        self._files, self._ignores_sizes, self._time_words = files, ignores_sizes, time_words

    def member(self, step: RunningStep, program: bytes, runner: bytes, argv: bytes) -> Member:
        """`runner` is the interpreter of a script, or else the program again."""
        member = Member(step)
        for name in (self.known_name(runner), self.known_name(program)):
            member.time_words = self._time_words.get(name.rstrip("0123456789."), member.time_words)
            if name in self._ignores_sizes:
                member.size_aspect, member.size_words = EMPTINESS, self._ignores_sizes[name]
        if any(word in argv for word in member.size_words):
            member.size_aspect, member.size_words = SIZE, ()
        step.reads_times |= any(word in argv for word in member.time_words)
        return member

    def known_name(self, program: bytes) -> str:
        """Empty for a program of the project's own, which may be called `test` by chance."""
        path = os.fsdecode(program)
        return "" if self._files.is_writable(path) else os.path.basename(path)

    def reads(self, member: Member, path: str) -> None:
        """A file that it reads may be a script that makes it care for sizes or times."""
        try:
            with open(self._files.open(path), "rb") as file:
                text = file.read(min(os.fstat(file.fileno()).st_size, _MOST_SCRIPT_BYTES))
        except OSError:
            return
        member.step.reads_times |= any(word in text for word in member.time_words)
        if member.size_words:
            squeezed = text.lower().translate(None, b" \t\r\n")
            if len(text) == _MOST_SCRIPT_BYTES or any(w in squeezed for w in member.size_words):
                member.size_aspect, member.size_words = SIZE, ()
