"""A report in the terminal, in a pipe and as Markdown, and the flags that choose among them."""

import io
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from cachesvc.cli import markdown, plain, terminal
from cachesvc.cli.stream import Stream
from cachesvc.cli.views import reports
from cachesvc.model.escaping import one_line
from cachesvc.model.findings import ReportDependency
from cachesvc.pages import findings
from tests.analyzers.binaries import run
from tests.cli.reports import FULL, LIKE_MARKUP, WORRYING, named, report
from tests.cli.terminal import on_terminal, visible
from tests.overview.sample import data_in


def parsed(text):
    html = MarkdownIt().enable("table").render(text).replace("<details open>", "<details>")
    return ElementTree.fromstring(f"<body>{html}</body>")


def test_a_piped_report_has_every_finding():
    assert [" ".join(line.split()) for line in plain.render(reports.page([FULL])).split("\n")] == [
        "app: elf x86_64 pie, 12.0 KiB (+1.0 KiB, +9.1% against v1), 12.0 KiB in memory, "
        "3.0 KiB with gzip",
        "now needs: libb.so",
        "no longer needs: libold.so",
        "requires: glibc 2.34",
        "hardening: pie, nx",
        "",
        "Symbol Change Before After",
        "std::vector<a::b>::push_back(a::b const&) +2.0 KiB 3.9 KiB 5.9 KiB",
        "void std::vector<a::b>::swap<c::d>() 0 2.9 KiB 2.9 KiB",
        "std::terminate() 0 1000 B 1000 B",
        "main 0 2.2 KiB 2.2 KiB",
        "gone -976 B 976 B 0 B",
        "",
        "Library Found at Note",
        "liba.so /lib/liba.so unused",
        "libdeep.so /lib/libdeep.so",
        "libb.so missing, new, delay import",
        "",
        "Module Version",
        "example.org/m v1.2.3",
        "",
        "Advice Saves Basis How",
        "strip 2.0 KiB exact Run strip app.",
        "lto adds 16 B measured Add -flto.",
        "",
    ]


def test_every_library_is_in_the_tree_once_whatever_needs_it():
    needs = [("a", None), ("b", "unlisted"), ("c", "a"), ("d", "d"), ("e", "c"), ("a", "e")]
    libraries = [ReportDependency(name, "needed", None, needed_by=by) for name, by in needs]
    shown = [" " * depth + library.name for depth, library in findings.tree(libraries)]
    assert shown == ["a", " c", "  e", "   a", "b", "d"]


def test_one_long_name_does_not_widen_every_line_of_a_pipe():
    rows = [("Q" * 5000, 10, None), *((f"f{n}", 10, None) for n in range(100))]
    text = plain.render(reports.page([report(rows)]))
    assert text.count("Q") == 5000 and len(text) < 25_000


@pytest.mark.parametrize("name", LIKE_MARKUP)
def test_a_name_like_markup_stays_text_on_a_terminal(monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "250")
    file = io.StringIO()
    stream = Stream(None)
    stream.write = file.write
    terminal.draw(reports.page([named(name)]), stream)
    usual = plain.render(reports.page([named("USUAL")])).count("USUAL")
    assert usual > 11
    for text in (visible(file.getvalue()), plain.render(reports.page([named(name)]))):
        assert text.count(one_line(name)) == usual
        assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("name", LIKE_MARKUP)
def test_a_name_like_markup_stays_text_in_markdown(name):
    body = parsed(markdown.comment([named(name)], over_budget=name))
    usual = parsed(markdown.comment([named("A_B")], over_budget="A_B"))
    tags = ([each.tag for each in one.iter() if each.tag != "code"] for one in (body, usual))
    assert next(tags) == next(tags)
    shown = "".join(body.itertext()).replace("`", "")
    assert shown == "".join(usual.itertext()).replace("A_B", one_line(name)).replace("`", "")
    for code in body.iter("code"):
        code.text = ""
    assert not re.search(r"[@#<&\[*_]|www|:\w", "".join(body.itertext()))


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("+1.3 MiB from libstdc++, through `f`.", "+1.3 MiB from `libstdc++`, through `f`."),
        ("Needs glibc 2.38 (was 2.34).", "Needs glibc 2.38 (was 2.34)."),
        ("1. See GH-1, 1234567 or :x:", "`1.` See `GH-1`, `1234567` or `:x`:"),
        ("`a``b` (`c`)", "``` `a``b` ``` (`c`)"),
    ],
)
def test_only_the_plain_words_of_a_sentence_are_outside_code(text, written):
    assert markdown.sentence(text) == written


def test_a_comment_leads_with_what_is_wrong_and_why_it_grew():
    member = FULL._replace(path="app/inner", inside="app", runs_on=WORRYING.runs_on)
    text = markdown.comment([WORRYING, member], over_budget="app is too large")
    assert text.split("\n\n")[1:5] == [
        "**Over budget:** app is too large",
        "- `app`: **Does not run on old**\n  - Needs `f`.\n"
        "- `app`: **Warning**: Missing library: `libb.so`.",
        "1 artifact, 12.0 KiB: **+1.0 KiB (+9.1%)** against `v1`.",
        "- `app`: +1.0 KiB from `libstdc++`, through `label` in `util.cc`",
    ]
    assert "31.0 KiB of flash (+30.0 KiB), 100 B of RAM, 3.0 KiB with gzip (-10 B) |" in text
    assert "| \u21b3 `inner` | 12.0 KiB | +1.0 KiB (+9.1%) | **does not run on old**" in text
    assert "locale, 9 B. **6.0 KiB** would go with it." in text
    assert "1. `main` in `main.cc`\n2. `label(int)` in `util.cc`\n3. `locale()`" in text


def test_a_comment_has_the_change_the_tree_and_the_advice():
    body = parsed(markdown.comment([FULL]))
    rows = [["".join(cell.itertext()) for cell in row] for row in body.iter("tr")]
    assert ["app", "12.0 KiB", "+1.0 KiB (+9.1%)"] in [row[:3] for row in rows]
    assert ["gone", "0 B", "-976 B (removed)"] in rows
    assert ["Strip symbols and debug information", "2.0 KiB", "exact", "Run strip app."] in rows
    assert [code.text for code in body.iterfind(".//li/ul/li/code")] == ["libdeep.so"]


@pytest.mark.parametrize("name", ["f", "`" * 3000, "|\x01" * 3000])
def test_a_comment_is_bounded_and_keeps_the_largest_change(name):
    rows = [(f"{name}{n}", 10, 1) for n in range(40)]
    many = [report(rows, f"{name}{n}") for n in range(300)]
    text = markdown.comment([*many, report([("big", 9000, 9000)] * 3000, "grown")])
    assert len(text) <= markdown.MAX_CHARACTERS
    body = parsed(text)
    assert body.find("details//code").text == "grown"
    assert "more artifacts are left out" in body[-1].text


def test_the_command_prints_each_form(bench):
    project = bench.project()
    project.build(expect="miss")
    assert "■" in on_terminal(project, "report", "--by", "symbols")
    comment = project.cachesvc("report", "--by", "symbols", "--limit", "0", "--markdown").stdout
    assert "main" in [code.text for code in parsed(comment).iter("code")]
    assert project.json("report", "--markdown")["markdown"].startswith("### Size report")
    assert project.json("report", "--html", "page") == {"html": str(project / "page")}
    assert project.cachesvc("report", "--html", "page").stdout.startswith("Wrote page")


def test_a_page_of_a_comparison_has_the_mangled_names_of_both_sides(bench):
    project = bench.project()
    for name in ("went", "came"):
        project.write({f"{name}.cc": f"int {name}(int n) {{ return n; }}\n"})
        run("g++", "-c", f"{name}.cc", cwd=project / ".")
    project.cachesvc("report", "came.o", "--against", "went.o", "--html", "page.html")
    (artifact,) = data_in((project / "page.html").read_text())["artifacts"]
    rows = {name: (size, *more) for name, size, _, _, *more in artifact["views"]["symbols"]}
    assert rows["went(int)"] == (0, 0, "_Z4wenti")
    size, own, mangled = rows["came(int)"]
    assert 0 < own < size and mangled == "_Z4camei"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--html", "main.c"], "is not a page"),
        (["--html", "nowhere/a.html"], "Cannot write"),
        (["--html", "a.html", "--markdown"], "both"),
        (["--against", ""], "is empty"),
        (["main.c", "--try"], "Only a build"),
    ],
)
def test_wrong_flags_are_refused_and_change_nothing(bench, words, said):
    project = bench.project()
    before = project.snapshot()
    done = project.cachesvc("report", *words)
    assert done.returncode == 125 and said in done.stderr
    assert project.snapshot() == before
