"""The HTML report, in headless Chromium."""

from itertools import combinations

import pytest

from cachesvc.model.escaping import one_line
from cachesvc.pages import report as html
from tests.cli.browser import chromium
from tests.cli.reports import FULL, LIKE_MARKUP, named, report

pytestmark = pytest.mark.heavy

NAMES = ".row > :first-child"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    def open_page(*reports, **options):
        (tmp_path / "page.html").write_text(html.document(reports, "symbols"))
        browser.open(tmp_path / "page.html", **options)
        return browser

    yield open_page
    assert browser.faults() == []


def test_a_real_program_has_its_views_and_the_page_fetches_nothing(bench, browser):
    project = bench.project()
    project.build(expect="miss")
    project.cachesvc("report", "--html", "page.html")
    browser.open(project / "page.html")
    assert browser.each("#views [aria-pressed=true]") == ["Symbols"]
    assert "main" in browser.each(NAMES)
    browser.click("#views [value=sections]")
    assert ".text" in browser.each(NAMES)
    assert "libc.so.6" in browser.each("li > :first-child")
    fetched = [each["request"]["url"] for each in browser.heard("Network.requestWillBeSent")]
    assert (fetched, browser.faults()) == ([(project / "page.html").as_uri()], [])


def test_tiles_have_the_areas_of_their_rows_and_do_not_overlap(show):
    sizes = [900, 500, 400, 130, 50, 20]
    page = show(report([(f"f{size}", size, None) for size in sizes]))
    boxes = page.each(".tile", "e.getBoundingClientRect().toJSON()")
    (whole,) = page.each("#map", "e.clientWidth * e.clientHeight")
    shares = [box["width"] * box["height"] / whole for box in boxes]
    assert shares == pytest.approx([size / sum(sizes) for size in sizes], rel=0.05)
    for a, b in combinations(boxes, 2):
        assert a["right"] <= b["left"] or a["bottom"] <= b["top"]


def test_the_mouse_and_the_keyboard_zoom_in_and_out(show):
    page = show(FULL._replace(against=None))
    assert page.each(NAMES) == ["std", "main"]
    page.click(".tile")
    assert page.each(NAMES) == ["vector<a::b>", "terminate()"]
    page.click("#trail button")
    page.press("/", "Tab", "Tab", "Tab", "Enter", "Enter")
    assert page.each("#trail button") == ["All symbols", "std", "vector<a::b>"]
    page.press("ArrowDown")
    assert page.each("#detail b") == ["void std::vector<a::b>::swap<c::d>()"]
    assert page.each(".tile.marked > :first-child") == ["swap<c::d>()"]
    page.press("Escape", "ArrowLeft")
    assert page.each(".row:focus > :first-child") == ["std"]


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("vtable for a::B", ["a", "vtable for B"]),
        ("(anonymous namespace)::f(a::b)", ["(anonymous namespace)", "f(a::b)"]),
        ("a::b (anonymous namespace)::f<c>()", ["(anonymous namespace)", "f<c>()"]),
        ("a::operator<(b::c)", ["a", "operator<(b::c)"]),
        ("a::table [clone .cold]", ["a", "table [clone .cold]"]),
        ("<a::B as c::D>::fmt", ["<a::B as c::D>", "fmt"]),
        ("net/http.(*Server).Serve", ["net", "http.*", "http.(*Server).Serve"]),
        ("lua_call", ["lua_*", "lua_call"]),
    ],
)
def test_names_are_grouped_by_their_scopes(show, name, path):
    assert show(FULL).value(f"pathOf({name!r}, 'symbols')") == path


def test_a_comparison_opens_on_what_grew_and_shrank(show):
    page = show(FULL)
    assert page.each(".row .grew") == ["+2.0 KiB"]
    assert page.each(".row .shrank") == ["-976 B"]
    assert page.each(NAMES) == [FULL.rows[0].name, "gone"]
    assert page.each("li li > :first-child") == ["libdeep.so"]
    assert page.each("li > .tag") == ["unused", "missing", "new", "delay import"]
    assert {"Run strip app.", "v1.2.3"} < set(page.each("td"))
    page.click("#modes [value=size]")
    assert page.each("#count") == ["4 rows, 12.0 KiB"]


def test_names_like_markup_stay_text(show):
    page = show(*map(named, LIKE_MARKUP))
    for index, name in enumerate(map(one_line, LIKE_MARKUP)):
        page.value(f"chooseArtifact({index})")
        for selector in ("h1", NAMES, "li > :first-child", ".advice td:last-child"):
            assert page.each(selector)[0] == name
        assert page.each("img, a, script", "e.tagName") == ["SCRIPT"] * 2


def test_100_000_symbols_are_searched_and_zoomed_with_few_elements(show):
    page = show(report([(f"f{n}x", 16, None) for n in range(100_000)]))
    assert page.each("#count") == ["100,000 rows, 1.5 MiB"]
    assert len(page.each("*", "0")) < 2000
    page.click(".tile.rest")
    assert page.each("#count") == ["99,900 rows, 1.5 MiB"]
    page.press("End", "ArrowDown")
    assert len(page.each(".row", "0")) > 200
    page.press("/", *"F9999")
    assert page.each(NAMES) == ["f9999x", *(f"f9999{n}x" for n in range(10))]
    page.press("z")
    assert page.each("#map") == ["No name matches."]


def test_the_theme_follows_the_system_until_it_is_chosen(show):
    def brightness():
        (colour,) = page.each("body", "getComputedStyle(e).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    page = show(FULL, scheme="dark", width=400)
    assert brightness() < 50
    assert page.value("document.documentElement.scrollWidth") <= 400
    page.click("#theme")
    assert brightness() > 200


def test_a_build_with_no_artifacts_or_an_empty_one_says_so(show):
    assert show().each("#kind") == ["The build has no artifacts."]
    assert show(report([("[file]", 0, None)])).each("#map") == ["Nothing to show."]
