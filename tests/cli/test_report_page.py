"""The HTML report and the page of a history, in headless Chromium and Firefox."""

import subprocess
from itertools import combinations

import pytest

from cachesvc.model.escaping import one_line
from cachesvc.model.findings import ReportAdvice, ReportDefinition
from cachesvc.model.size_history import History, HistoryArtifact, HistoryCommit, Jump
from cachesvc.pages import history
from cachesvc.pages import report as html
from tests.cli.browser import chromium
from tests.cli.firefox import firefox
from tests.cli.reports import FULL, LIKE_MARKUP, WORRYING, named, report

pytestmark = pytest.mark.heavy

NAMES = ".row > .name"
BOX = "e.getBoundingClientRect().toJSON()"
ZOOM = "document.querySelectorAll('#trail button').length"
PHONE = {"width": 390, "height": 700}


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    def open_page(*reports, text=None, over_budget=None, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        path.write_text(text or html.document(reports, "symbols", over_budget))
        browser.open(path, **options)
        assert browser.value("document.documentElement.scrollWidth <= innerWidth")
        return browser

    yield open_page
    assert browser.faults() == []


def choose(page, selector, index):
    page.each(selector, f"(e.selectedIndex = {index}, e.dispatchEvent(new Event('change')))")


def in_sight(page, selector):
    """The text of those elements that are wholly in the window."""
    test = "(b => b.height && b.top >= 0 && b.bottom <= innerHeight + 1)(e.getBoundingClientRect())"
    return [*filter(None, page.each(selector, f"{test} && e.textContent"))]


@pytest.mark.parametrize("browser", [chromium], indirect=True)
def test_a_real_build_over_its_budget_says_so_and_the_page_fetches_nothing(bench, browser):
    project = bench.project()
    (project / "cachesvc.toml").write_text('[targets.default.budget]\n"app" = "1 KiB"\n')
    assert project.cachesvc("build").returncode == 123
    project.cachesvc("report", "--html", "page.html")
    browser.open(project / "page.html")
    (alert,) = in_sight(browser, ".alert")
    assert alert.startswith("Over budget: app is ")
    assert browser.each("#views [aria-pressed=true]") == ["Symbols"]
    listed = subprocess.run(["nm", "-S", project / "app"], capture_output=True, text=True).stdout
    (size,) = (int(line.split()[1], 16) for line in listed.splitlines() if line.endswith(" main"))
    rows = browser.each(".row", "[...e.children].map(cell => cell.textContent)")
    assert ["main", f"{size} B"] in [row[:2] for row in rows]
    browser.click("#views [value=units]")
    assert "Build with -g" in in_sight(browser, "#notes li")[0]
    browser.click("#views [value=sections]")
    assert ".text" in browser.each(NAMES) and browser.each("#notes li") == []
    assert "libc.so.6" in browser.each(".libraries li > :first-child")
    fetched = [each["request"]["url"] for each in browser.heard("Network.requestWillBeSent")]
    assert (fetched, browser.faults()) == ([(project / "page.html").as_uri()], [])


def test_what_is_wrong_is_on_a_phones_first_screen(show):
    page = show(WORRYING, over_budget="app is 1 KiB too large", **PHONE)
    assert in_sight(page, ".alert") == [
        "Over budget: app is 1 KiB too large",
        "Does not run on old Needs f.",
        "Warning: Missing library: libb.so.",
    ]
    assert in_sight(page, "#figures dd") == [
        *("12.0 KiB", "+1.0 KiB (+9.1%) against v1", "31.0 KiB", "+30.0 KiB"),
        *("100 B", "3.0 KiB", "-10 B"),
    ]
    assert page.each(".causes code") == ["label"]
    assert page.each(".chain li") == ["main main.cc", "label(int) util.cc", "locale() "]
    assert page.each("#reasons p") == ["locale, 9 B. 6.0 KiB would go with it."]


def test_a_warning_of_another_artifact_leads_to_it(show):
    sound, uncompared = report([("f", 9, None)], "a"), report([("g", 9, None)], "b", against="old")
    page = show(sound, uncompared, **PHONE)
    assert in_sight(page, ".alert li") == ["b: not compared"]
    page.click(".alert .link")
    assert in_sight(page, "h1, .alert") == ["b", "Not compared: the base, old, is damaged"]


def test_a_file_in_a_folder_opens_from_its_row(show):
    folder = report([("bin/a", 9, None), ("notes", 1, None)], "dist", by="sections")
    page = show(folder, report([("f", 9, None)], "dist/bin/a", inside="dist"))
    page.click(".row")
    assert page.each(f"h1, {NAMES}") == ["bin/a", "f"]
    page.click("#kind .link")
    assert page.each(f"h1, {NAMES}") == ["dist", "a", "notes"]


@pytest.mark.parametrize("width", [390, 1024])
def test_advice_is_in_readable_sentences(show, width):
    advice = ReportAdvice("drop_unused_libraries", 2048, "exact", "Link with `-Wl,--as-needed`.")
    page = show(FULL._replace(advice=(advice,)), width=width)
    assert page.each(".advice li > *") == [
        *("Drop unused libraries", "Saves 2.0 KiB, exact", "Link with -Wl,--as-needed.")
    ]
    assert page.each(".advice p", BOX)[0]["width"] > 300


def test_the_largest_functions_are_listed_flat_with_their_overhead_apart(show):
    rows = [("lua_a", 500, None), ("big", 400, None), ("lua_b", 300, None), ("[.text]", 9, None)]
    definitions = tuple(ReportDefinition(name, size - 60, ()) for name, size, _ in rows[:3])
    page = show(report(rows, definitions=definitions))
    assert page.each("#columns > *") == ["Name", "Code", "Overhead", "Size"]
    assert page.each(NAMES) == ["lua_a", "big", "lua_b", "[.text]"]
    assert page.each(".row:first-child .cell") == ["440 B", "60 B", "500 B"]
    page.click("[value=grouped]")
    assert page.each(".row:first-child > *") == ["lua_*", "680 B", "120 B", "800 B"]


def test_a_search_shows_the_part_that_matched_also_of_a_mangled_name(show):
    scope = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >::"
    names = [f"{scope}append(char const*, unsigned long, Needle&)", f"{scope}swap()"]
    definitions = (ReportDefinition(names[1], 5, ("_ZNSs4swapC1Ev", "_ZNSs4swapC2Ev")),)
    page = show(report([(name, 9, None) for name in names], definitions=definitions), **PHONE)
    for typed, part in (("needle&", "Needle&"), ("4swapc2", "4swapC2"), ("swap(", "swap(")):
        page.press("/", *typed)
        assert page.each("mark")[-1] == part
        mark, holder = page.each("mark", BOX)[-1], page.each(":has(> mark)", BOX)[-1]
        assert mark["right"] <= holder["right"]
        page.press("Escape", "Tab")


def test_a_search_among_changes_says_what_did_not_change(show):
    page = show(FULL)
    page.press("/", *"std")
    assert page.each("#count") == ["1 row, +2.0 KiB; 2 more did not change"]
    page.press(*"::term")
    assert page.each("#empty", "e.firstChild.textContent") == ["std::terminate() did not change."]
    page.click("#empty .link")
    assert page.each(NAMES) == ["terminate()"]


def test_back_and_reload_return_to_where_the_reader_was(show):
    many = [(f"a::b::f{n}", 16, None) for n in range(3000)]
    page = show(report([*many, ("a::c", 9000, None), ("d", 9000, None)]))
    for selector in (".tile", ".tile", "#map > .rest"):
        page.click(selector)
    trail = ["All symbols", "a", "b", "2,900 smaller"]
    assert page.each("#trail button") == trail
    page.reload()
    assert page.each("#trail button") == trail
    for length in (3, 2, 1):
        page.back()
        page.until(f"{ZOOM} == {length}")
        assert page.each("#trail button") == trail[:length]


def test_a_tapped_tile_has_its_details_in_sight(show):
    page = show(WORRYING._replace(against=None), **PHONE)
    page.tap(".tile:not(.open)")
    page.until(f"{ZOOM} == 2")
    assert in_sight(page, "#detail b") == [FULL.rows[0].name]
    assert in_sight(page, "#map > :first-child")


def test_tiles_have_the_areas_of_their_rows_and_do_not_overlap(show):
    sizes = [900, 500, 400, 130, 50, 20]
    page = show(report([(f"f{size}", size, None) for size in sizes]))
    boxes = page.each(".tile", BOX)
    (whole,) = page.each("#map", "e.clientWidth * e.clientHeight")
    shares = [box["width"] * box["height"] / whole for box in boxes]
    assert shares == pytest.approx([size / sum(sizes) for size in sizes], rel=0.05)
    for a, b in combinations(boxes, 2):
        assert a["right"] <= b["left"] or a["bottom"] <= b["top"]


def test_the_mouse_and_the_keyboard_zoom_in_and_out(show):
    page = show(FULL._replace(against=None))
    page.press("/", "ArrowDown", "ArrowRight")
    assert page.each("#trail button") == ["All symbols", "std"]
    page.press("Escape")
    assert page.each(".row:focus > .name") == ["push_back(a::b const&)"]
    page.click("[value=grouped]")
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


def test_names_are_grouped_by_their_scopes(show):
    paths = {
        "vtable for a::B": ["a", "vtable for B"],
        "(anonymous namespace)::f(a::b)": ["(anonymous namespace)", "f(a::b)"],
        "a::b (anonymous namespace)::f<c>()": ["(anonymous namespace)", "f<c>()"],
        "a::operator<(b::c)": ["a", "operator<(b::c)"],
        "a::table [clone .cold]": ["a", "table [clone .cold]"],
        "<a::B as c::D>::fmt": ["<a::B as c::D>", "fmt"],
        "net/http.(*Server).Serve": ["net", "http.*", "http.(*Server).Serve"],
        "lua_call": ["lua_*", "lua_call"],
    }
    page = show(FULL)
    assert {name: page.value(f"pathOf({name!r}, 'symbols')") for name in paths} == paths


def test_a_comparison_opens_on_what_grew_and_shrank(show):
    page = show(FULL)
    assert page.each(".row .grew") == ["+2.0 KiB"]
    assert page.each(".row .shrank") == ["-976 B"]
    assert page.each(NAMES) == ["push_back(a::b const&)", "gone"]
    assert page.each("li li > :first-child") == ["libdeep.so"]
    assert page.each("li > .tag") == ["unused", "missing", "new", "delay import"]
    assert page.each("td") == ["example.org/m", "v1.2.3"]
    page.click("#modes [value=size]")
    assert page.each("#count") == ["4 rows, 12.0 KiB"]


def test_names_like_markup_stay_text(show):
    page = show(*map(named, LIKE_MARKUP))
    for index, name in enumerate(map(one_line, LIKE_MARKUP)):
        choose(page, "#artifact", index)
        page.press("/", "ArrowDown")
        for selector in ("h1", "#detail b", ".libraries span", ".advice p", ".chain code"):
            assert page.each(selector)[0] == name
        assert page.each("img, a, script", "e.tagName") == ["SCRIPT"] * 2


@pytest.mark.parametrize("browser", [chromium], indirect=True)
def test_100_000_symbols_are_searched_and_zoomed_with_few_elements(show):
    page = show(report([(f"f{n}x", 16, None) for n in range(100_000)]))
    assert page.each("#count") == ["100,000 rows, 1.5 MiB"]
    assert len(page.each("*", "0")) < 2500
    page.click(".tile.rest")
    assert page.each("#count") == ["99,900 rows, 1.5 MiB"]
    page.press("End", "ArrowDown")
    assert len(page.each(".row", "0")) > 200
    page.press("/", *"F9999")
    assert page.each(NAMES) == ["f9999x", *(f"f9999{n}x" for n in range(10))]
    page.press("z")
    assert page.each("#empty") == ["No name matches."]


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
    assert show(report([("[file]", 0, None)])).each("#empty") == ["Nothing to show."]


def commit(number, size, subject="Work"):
    files = (HistoryArtifact(f"a-{number}.js", size, "a-*.js"), HistoryArtifact("b", 1024, "b"))
    return HistoryCommit(str(number) * 40, subject, files if size else (), None if size else "Oh")


def test_a_history_is_a_plot_with_its_jumps_explained(show):
    commits = (commit(1, 1024), commit(2, 0), commit(3, 9216, LIKE_MARKUP[0]), commit(4, 8192))
    jumps = (Jump("3" * 40, "a-3.js", 8192, "From `zip`"), Jump("4" * 40, "a-4.js", -1024, "Less"))
    page = show(text=history.document(History(commits, jumps), "v1..v2"), **PHONE)
    assert page.each("#kind") == ["v1..v2: 4 commits, of which 1 did not build"]
    assert page.each("#figures dd") == ["2.0 KiB", "9.0 KiB", "+7.0 KiB"]
    assert page.each(".column") == ["", "", "1", "2"]
    higher, lower = page.each(".column > .number", BOX)
    assert higher["top"] < lower["top"]
    explained = ["+8.0 KiBa-3.js", f"33333333{LIKE_MARKUP[0]}", "From zip"]
    assert page.each(".jumps li:first-child p") == explained
    page.press("Tab", "Tab", "Tab", "ArrowLeft")
    assert page.each(".readout")[0].endswith(" 10,240 bytes, +8.0 KiB. From zip")
    page.press("ArrowLeft")
    assert page.each(".readout") == ["22222222 Work Not built: Oh"]
    choose(page, "#series", 1)
    page.reload()
    assert page.each("h1, #figures dd") == ["a-4.js", "1.0 KiB", "8.0 KiB", "+7.0 KiB"]
    assert page.each("img") == []


def test_a_history_of_commits_that_all_failed_says_why(show):
    page = show(text=history.document(History((commit(1, 0),), ()), "v1"))
    assert page.each("td") == ["11111111WorkOh", "not built", ""]
