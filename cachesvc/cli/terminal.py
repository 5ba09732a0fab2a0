"""Draws with rich. Text reaches it only as Text or Segment, in which markup means nothing."""

from typing import IO, cast

import rich.box
import rich.progress
import rich.table
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.text import Text

from cachesvc.cli.page import Bar, Log, Page, Span, Table, span
from cachesvc.cli.stream import Stream
from cachesvc.model.escaping import log_lines, one_line


def draw(page: Page, stream: Stream) -> None:
    console = _console(stream)
    for block in page:
        if isinstance(block, Log):
            stream.write(log_lines(block.text))
        elif isinstance(block, Table):
            console.print(Padding(_table(block, console), (0, 0, 0, 2), expand=False))
        else:
            # The terminal wraps long lines itself, so a path can still be copied or clicked.
            console.print(Text.assemble(*map(_text, block)), soft_wrap=True)


class StatusLine:
    """A spinner with the current stage and the time so far, kept below the log."""

    def __init__(self, stream: Stream) -> None:
        self._display = rich.progress.Progress(
            rich.progress.SpinnerColumn("dots" if stream.encoding == "utf-8" else "line"),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn(
                "{task.description}", markup=False, table_column=rich.table.Column(ratio=1)
            ),
            console=_console(stream),
            expand=True,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._display.add_task("", total=None)

    def update(self, message: str) -> None:
        self._display.update(self._task, description=one_line(message))
        self._display.start()

    def write(self, lines: str) -> None:
        """`lines` are escaped already. As one Segment they skip rich's layout, which is slow."""
        self._display.console.print(Segments([Segment(lines)]), crop=False)

    def close(self) -> None:
        self._display.stop()


def _console(stream: Stream) -> Console:
    return Console(file=cast(IO[str], stream), markup=False, emoji=False, highlight=False)


def _table(table: Table, console: Console) -> rich.table.Table:
    drawn = rich.table.Table(
        box=rich.box.SIMPLE_HEAD if table.headings else None,
        show_header=bool(table.headings),
        show_edge=False,
        pad_edge=False,
        collapse_padding=bool(table.headings),
        border_style="dim",
    )
    for index, kind in enumerate(table.layout):
        drawn.add_column(
            _text(table.headings[index] if table.headings else ""),
            justify="right" if kind == "r" else "left",
            no_wrap=kind != "w",
            overflow="crop" if kind == "b" else "fold",
        )
    for row in table.rows:
        drawn.add_row(*(_cell(cell, console) for cell in row))
    return drawn


def _cell(cell: str | Span | Bar, console: Console) -> RenderableType:
    if not isinstance(cell, Bar):
        return _text(cell)
    width = min(console.width // 5, 30)
    full, empty = "#." if console.options.ascii_only else "■·"
    bar, reached = Text(), 0.0
    for share, style in cell.parts:
        reached = min(reached + share, 1)
        bar.append(full * (round(reached * width) - len(bar)), style)
    return bar.append(empty * (width - len(bar)), "dim")


def _text(part: str | Span) -> Text:
    text, style = span(part)
    return Text.assemble((one_line(text), style))
