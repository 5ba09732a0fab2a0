"""Sizes and durations as people type and read them."""

import pytest

from cachesvc.model.units import (
    format_delta,
    format_duration,
    format_size,
    parse_duration,
    parse_size,
)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("512", 512),
        ("2 MiB", 2 << 20),
        ("2MB", 2_000_000),
        ("10G", 10 << 30),
        ("4Gi", 4 << 30),
        (" 1.5\u00a0kib ", 1536),
        (".5k", 512),
    ],
)
def test_a_size_is_read_in_its_unit(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("0.5s", 0.5), ("15 min", 900), ("12H", 43200), ("7d", 604800), ("1w", 604800)],
)
def test_a_duration_is_read_in_its_unit(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
@pytest.mark.parametrize("text", ["", "-1", "1,5m", "1,000", "1e3", "nan", "2 laps", "9" * 400])
def test_a_doubtful_quantity_is_refused_with_an_example(parse, text):
    with pytest.raises(ValueError, match="such as"):
        parse(text)


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (0, "0 B"),
        (1023, "1023 B"),
        (1230, "1.2 KiB"),
        (102_399, "100 KiB"),
        (302_744, "296 KiB"),
        ((1 << 20) - 1, "1.0 MiB"),
        (10 << 30, "10.0 GiB"),
        (3 << 40, "3.0 TiB"),
    ],
)
def test_a_size_is_shown_in_the_unit_that_it_rounds_to(size, text):
    assert format_size(size) == text


def test_a_change_in_size_has_a_sign():
    assert [format_delta(size) for size in (1230, -1230, 0)] == ["+1.2 KiB", "-1.2 KiB", "0 B"]


def test_a_duration_is_shown_in_a_fitting_unit():
    shown = [format_duration(time) for time in (42, 412, 119_000, 600_000, 9_000_000)]
    assert shown == ["42 ms", "0.4 s", "119.0 s", "10 min", "2.5 h"]
