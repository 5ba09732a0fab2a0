"""A Page as plain text: for pipes, and for a hit, which cannot afford to import rich."""

from cachesvc.cli.page import Bar, Block, Log, Page, Span, Table, span
from cachesvc.model.escaping import log_lines, one_line

STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
# A choice, about a terminal's width. A longer cell sticks out, or one C++ symbol would widen all.
_WIDEST_COLUMN = 100


def render(page: Page, colour: bool = False) -> str:
    return "".join(_block(block, colour) for block in page)


def _block(block: Block, colour: bool) -> str:
    if isinstance(block, Log):
        return log_lines(block.text)
    if isinstance(block, Table):
        return _table(block, colour)
    return "".join(_paint(_escaped(part), colour) for part in block) + "\n"


def _table(table: Table, colour: bool) -> str:
    kept = [index for index, kind in enumerate(table.layout) if kind != "b"]
    rows = [table.headings, *table.rows] if table.headings else table.rows
    grid = [[_escaped(row[index]) for index in kept] for row in rows]
    widths = [
        min(max(len(cell.text) for cell in column), _WIDEST_COLUMN)
        for column in zip(*grid, strict=True)
    ]
    lines = []
    for row in grid:
        cells = []
        for index, cell, width in zip(kept, row, widths, strict=True):
            text, gap = _paint(cell, colour), " " * (width - len(cell.text))
            cells.append(gap + text if table.layout[index] == "r" else text + gap)
        lines.append(f"  {'  '.join(cells)}".rstrip() + "\n")
    return "".join(lines)


def _escaped(cell: str | Span | Bar) -> Span:
    assert not isinstance(cell, Bar)
    text, style = span(cell)
    return Span(one_line(text), style)


def _paint(part: Span, colour: bool) -> str:
    if colour and part.style and part.text:
        return f"\x1b[{STYLES[part.style]}m{part.text}\x1b[0m"
    return part.text
