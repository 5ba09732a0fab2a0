"""The page of one store, in headless Chromium."""

import pytest

from cachesvc.model.units import format_duration
from tests.cli.browser import chromium
from tests.overview import sample
from tests.workbench import wait_until

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture(scope="module")
def file(built):
    return sample.open_page(built[0])


@pytest.fixture
def page(browser, file):
    browser.open(file)
    yield browser
    assert browser.faults() == []


def open_all(page):
    page.each(".build", "e.open = true")
    wait_until(lambda: len(page.each(".opened .log")) == 5)


def test_it_shows_the_figures_and_fetches_nothing(page, built, file):
    stats = built[0].json("stats")
    assert page.each("#figures dd")[::3] == ["40%", "5"]
    assert page.each("#figures dd")[1].endswith(format_duration(stats["saved_ms"])[-2:])
    assert page.each("#trends .readout")[0].endswith("40%: 2 hits, 3 misses")
    assert page.each("#costs section:first-child li") == [
        "A source changed67%2",
        "Not built before33%1",
    ]
    assert page.each("#sizes .grew")[0].startswith("+48.")
    assert page.each("summary .tag") == ["Hit", "Failed", "Miss", "Hit", "Miss"]
    open_all(page)
    assert [e["request"]["url"] for e in page.heard("Network.requestWillBeSent")] == [file.as_uri()]


def test_users_text_stays_text(page):
    open_all(page)
    assert page.each("img, i:not([class])") == []
    assert sample.HEADER in page.each("#costs code")
    assert sample.MARKUP in page.each(".messages.bad li")[0]
    assert page.each(".log")[0].endswith(f"</script>{sample.MARKUP}\\u202egnp.exe")


def test_the_keyboard_alone_reads_a_chart_and_opens_a_build(page):
    page.press("Tab", "Tab", "Tab", "Home")
    assert page.each("#trends .readout")[0].endswith("No builds")
    page.press("/", *"not built", "Tab", "Enter")
    assert page.each("summary .tag") == ["Miss"]
    wait_until(lambda: page.each(".timeline"))
    page.press("Tab", "Home")
    assert page.each(".timeline + .readout code")[0].startswith("make")
    bars = page.each(".track > i", "e.getBoundingClientRect().toJSON()")
    assert bars[0]["left"] < bars[-1]["left"] <= bars[0]["right"]
    assert ".text" in page.each(".opened .ranked code")
    page.press("Escape")
    assert page.each(".build[open]") == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_both_schemes(page, file, scheme):
    page.open(file, scheme, width=390)
    open_all(page)
    assert page.value("document.documentElement.scrollWidth") <= 390
    (colour,) = page.each("body", "getComputedStyle(e).backgroundColor")
    assert (int(colour[4:].split(",")[0]) > 128) == (scheme == "light")


def test_an_empty_store_says_how_to_begin(page, bench):
    page.open(sample.open_page(bench.project()))
    assert page.each("section:not([hidden]) h2") == [
        "No builds yet",
        "Disk use",
        "Queue and workers",
    ]
