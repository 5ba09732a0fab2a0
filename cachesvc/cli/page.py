"""What a command has to say, before it is drawn as plain text or by rich.

All text here is literal. Only the renderers escape it, so no view can forget to.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Span(NamedTuple):
    """`style` is a key of plain.STYLES, all of which rich knows too."""

    text: str
    style: str = ""


class Bar(NamedTuple):
    """Shares of a full bar, each from 0 to 1 with its style. Plain text leaves bars out."""

    parts: tuple[tuple[float, str], ...]


class Table(NamedTuple):
    """`layout` has a letter for each column: l left, r right, w left and wrapping, b a Bar."""

    layout: str
    headings: tuple[str, ...]  # may be empty
    rows: Sequence[tuple[str | Span | Bar, ...]]

    def columns(self, kept: Sequence[int]) -> "Table":
        return Table(
            "".join(self.layout[at] for at in kept),
            tuple(self.headings[at] for at in kept),
            [tuple(row[at] for at in kept) for row in self.rows],
        )


class Log(NamedTuple):
    """Lines that a build wrote."""

    text: str


Line = Sequence[str | Span]
Block = Line | Table | Log
Page = Iterable[Block]  # views are generators, so --json never pays for one


class Answer(NamedTuple):
    data: object  # for --json
    page: Page
    status: int = 0
    to_stderr: bool = False  # an error or a question, which is drawn as plain text
    skip_rich: bool = False  # the page is not worth importing rich for


def span(text: str | Span) -> Span:
    return text if isinstance(text, Span) else Span(text)
