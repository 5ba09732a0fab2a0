import io

import pytest

from cachesvc.cli import plain, terminal
from cachesvc.cli.page import Bar, Span, Table
from cachesvc.cli.progress import Progress
from cachesvc.cli.stream import Stream
from cachesvc.cli.views import builds
from cachesvc.model.escaping import log_lines, one_line
from cachesvc.model.result import Artifact, Result
from tests.cli.terminal import visible


def written(write, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    write(Stream(file))
    return visible(file.buffer.getvalue().decode(encoding))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("src/größe 名.c", "src/größe 名.c"),
        ("a\nb\tc\r", r"a\nb\tc\r"),
        ("\x1b[2J\x9b\x7f", r"\x1b[2J\x9b\x7f"),
        ("\u202egnp.exe", r"\u202egnp.exe"),
        ("caf\udce9", r"caf\xe9"),
    ],
)
def test_what_a_terminal_would_obey_is_spelled_out(text, shown):
    assert one_line(text) == shown


def test_a_log_keeps_its_lines_and_tabs_and_loses_its_colours():
    assert log_lines("\x1b[01;31ma\x1b[m\tb\r\n1%\r2%\x1b[H") == "a\tb\n1%\n2%\\x1b[H\n"


def test_the_live_log_joins_what_arrives_in_pieces(capsys):
    progress = Progress(with_log=True)
    for byte in "\x1b[31mgröße\x1b[0m\r\nlast".encode() + b"\xc3":
        progress.output(bytes([byte]))
    progress.close()
    assert capsys.readouterr().err == "größe\nlast\\xc3\n"


def test_a_hit_stays_short_however_many_artifacts_it_has():
    artifacts = tuple(Artifact(f"lib{n}.so", 2048, 10, "", "elf", ()) for n in range(1000))
    result = Result("success", "Hit.", "abc", artifacts=artifacts, artifact_count=5000)
    assert plain.render(builds.brief(result)).splitlines()[3:] == [
        "  lib2.so  2.0 KiB  +10 B",
        "  and 4,997 more artifacts (cachesvc show abc)",
    ]


def test_a_plain_table_is_aligned_and_has_no_bars():
    bar = Bar(((1, "cyan"),))
    table = Table(
        "wbr", ("Name", "", "Size"), [("a", bar, "1"), (Span("longer", "red"), bar, "22")]
    )
    assert plain.render([table]) == "  Name    Size\n  a          1\n  longer    22\n"


@pytest.mark.parametrize("columns", [40, 80])
def test_a_long_path_is_whole_when_piped_and_folded_on_a_terminal(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    path = "QQQQQQQQQ/" * 30
    artifact = Artifact(path, 2048, None, "", "elf", ("libc.so.6",))
    result = Result("success", "Built.", artifacts=(artifact,), artifact_count=1)
    assert path in plain.render(builds.outcome(result))
    drawn = written(lambda stream: terminal.draw(builds.outcome(result), stream))
    assert drawn.count("Q") == path.count("Q")
    assert "2.0 KiB" in drawn


def test_an_ascii_terminal_gets_ascii_bars_and_names(monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    page = [Table("wb", (), [("é", Bar(((0.5, "green"), (0.2, "yellow"))))])]
    drawn = written(lambda stream: terminal.draw(page, stream), "ascii")
    assert drawn.split() == [r"\xe9", "#######..."]
