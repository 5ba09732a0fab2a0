"""The file that advice is about, and the words for its toolchain."""

import re
import shlex
from collections.abc import Iterable
from typing import Literal, NamedTuple

from analyzers.inspection import Advice
from analyzers.report import Report

FILE = "{file}"  # in a command: only the caller knows the path by which the user sees it
_MOST_LISTED = 10  # a choice, to keep a sentence readable
LONGEST_EXAMPLE = 100  # of a symbol's name in a sentence; a choice, for the same reason
_CROSS_COMPILER = re.compile(r"(.+-.+)-(?:gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(?:-[\w.]+)?")


class Subject(NamedTuple):
    report: Report
    compiler: str | None
    language: Literal["c", "go", "rust"] = "c"  # it decides how flags are given
    triple: str | None = None  # of the binutils for a target that is not this machine
    go_version: str = ""

    @property
    def is_firmware(self) -> bool:
        """Then savings are of flash, which holds neither symbols nor the file's padding."""
        return self.report.flash_size is not None

    @property
    def strip_tool(self) -> str:
        if cross := _CROSS_COMPILER.fullmatch(self.compiler or ""):
            return f"{cross[1]}-strip"
        return f"{self.triple}-strip" if self.triple else "strip"

    def link_with(self, flag: str) -> str:
        """The start of a sentence that passes a flag to the C compiler that links."""
        if self.language == "rust":
            return f"Add `-C link-arg={flag}` to RUSTFLAGS"
        if self.language == "go":
            return f"Build with `-ldflags=-extldflags={flag}`"
        return f"Link with `{flag}`"


def naming(advice: Advice, path: str) -> Advice:
    """With the file's path in its command, as one word that is no option."""
    word = shlex.quote(f"./{path}" if path.startswith("-") else path)
    return advice._replace(how=advice.how.replace(f" {FILE}`", f" {word}`"))


def ranked(advice: Iterable[Advice]) -> tuple[Advice, ...]:
    return tuple(sorted(advice, key=lambda each: -each.saves))


def aligned(size: int, alignment: int) -> int:
    return size + -size % max(alignment, 1)


def abridged(names: list[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + (" and more" if names[_MOST_LISTED:] else "")
