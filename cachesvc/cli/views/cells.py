"""Small pieces of wording that several views share."""

from cachesvc.cli.page import Span
from cachesvc.model.units import format_delta


def change(delta: int | None) -> Span:
    if not delta:
        return Span("" if delta is None else "0", "dim")
    return Span(format_delta(delta), "yellow" if delta > 0 else "green")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
