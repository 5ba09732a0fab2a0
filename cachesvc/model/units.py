"""Sizes and durations, as people type and read them."""

import re

_QUANTITY = r"(\d{1,18}(?:\.\d{1,18})?|\.\d{1,18})\s*([a-z]*)"
_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_SECONDS = {
    name: seconds
    for names, seconds in (
        (("", "s", "sec", "secs", "second", "seconds"), 1),
        (("m", "min", "mins", "minute", "minutes"), 60),
        (("h", "hr", "hrs", "hour", "hours"), 3600),
        (("d", "day", "days"), 86400),
        (("w", "week", "weeks"), 7 * 86400),
    )
    for name in names
}


def _quantity(text: str, units: dict[str, int], example: str) -> float:
    found = re.fullmatch(_QUANTITY, text.strip().lower())
    if not found or found[2] not in units:
        raise ValueError(f"{text!r} is not {example}")
    return float(found[1]) * units[found[2]]


def parse_size(text: str) -> int:
    """MB is 1000 kB; MiB and a bare M are 1024 KiB. Raises ValueError."""
    return round(_quantity(text, _BYTES, 'a size such as "500 MB" or "2 GiB"'))


def parse_duration(text: str) -> float:
    """In seconds, which is also what a bare number means. Raises ValueError."""
    return _quantity(text, _SECONDS, 'a duration such as "90s", "12h" or "7d"')


def format_size(size: int) -> str:
    value = float(size)
    for unit in ("B", "KiB", "MiB", "GiB"):
        if round(abs(value)) < 1024:
            return f"{value:.{0 if unit == 'B' or abs(value) >= 99.95 else 1}f} {unit}"
        value /= 1024
    return f"{value:.1f} TiB"


def format_delta(size: int) -> str:
    return ("+" if size > 0 else "") + format_size(size)


def percent_change(size: int, delta: int) -> str:
    """Of a thing that is `size` after the change."""
    if not size or size == delta:
        return "new" if size else "removed"
    return f"{delta / (size - delta):+.1%}"


def format_duration(milliseconds: int) -> str:
    if milliseconds < 100:
        return f"{milliseconds} ms"
    if milliseconds < 120_000:
        return f"{milliseconds / 1000:.1f} s"
    if milliseconds < 7_200_000:
        return f"{milliseconds / 60_000:.0f} min"
    return f"{milliseconds / 3_600_000:.1f} h"
