"""What `stats --html` puts in its page."""

import shutil
import time

import pytest

from cachesvc.store import counters, history
from cachesvc.store.counters import costs
from tests.overview import past, sample


@pytest.fixture
def copy(built, bench):
    """A project with a copy of the store, the store, and its Records."""
    shutil.copytree(built[0].bench.store, bench.store, ignore=shutil.ignore_patterns("workspaces"))
    store = past.store_at(bench.store)
    return bench.project({}), store, history.newest(store, None, 0)


def test_the_figures_are_those_of_the_builds(built):
    project, (_, failed, edit, _, cold) = built
    data, stats = sample.written(project), project.json("stats")
    for field in ("hits", "misses", "saved_ms", "steps_saved_ms", "build_ms"):
        assert sample.total(data, field) == stats[field] > 0
    (use,) = data["overview"]["projects"]
    assert (use["name"], use["reasons"]) == ("project", stats["reasons"])
    assert {each["name"]: each["ms"] for each in use["files"]} == {
        sample.HEADER: edit["duration_ms"],
        "main.c": failed["duration_ms"],
    }
    runs = {each["name"].split()[-1]: each["times"] for each in use["steps"]}
    assert (runs["slow.c"], runs["main.c"]) == (1, 3)
    assert not [each for each in use["steps"] if each["name"].startswith("make")]
    (sizes,) = (each["points"] for each in use["sizes"] if each["path"] == "app")
    assert [sizes[0][1], sizes[-1][1]] == [each["artifacts"][0]["size"] for each in (cold, edit)]
    on_disk = sum(part["size"] for part in data["disk"]["parts"])
    assert on_disk == pytest.approx(stats["size_bytes"], rel=0.3)


def test_steps_lie_on_the_timeline_in_the_order_that_they_ran(built):
    steps = sample.written(built[0])["overview"]["builds"][-1]["opened"]["steps"]
    (make,) = (each for each in steps if each["command"].startswith("make"))
    (slow,) = (each for each in steps if each["command"].endswith("slow.c"))
    (link,) = (each for each in steps if each["command"].startswith("cc -o app"))
    assert make["start_ms"] == 0 and make["children"] >= 3
    assert 0 < slow["start_ms"] < slow["start_ms"] + slow["duration_ms"] <= link["start_ms"]
    assert link["start_ms"] + link["duration_ms"] <= make["duration_ms"] + 1


def test_the_figures_reach_further_back_than_the_history(copy):
    project, store, records = copy
    made = [*records, *past.repeat(store, records, 5500, 300)]
    assert history.newest(store, None, 0)[-1].build.started > time.time() - 290 * past.DAY
    data = sample.written(project, "--since", "365d")
    assert sample.total(data, "hits") + sample.total(data, "misses") == len(made)
    (use,) = data["overview"]["projects"]
    edits = [each for each in made if each.build.result.cache.changed == (sample.HEADER,)]
    assert {each["name"]: each["times"] for each in use["files"]}[sample.HEADER] == len(edits)
    points = next(each["points"] for each in use["sizes"] if each["path"] == "app")
    assert points[0][0] < time.time() - 295 * past.DAY and len(points) < 200

    month = sample.written(project)
    first = counters.day_at(time.time() - 29 * past.DAY)
    recent = [each for each in made if counters.day_at(each.build.started) >= first]
    assert sample.total(month, "hits") + sample.total(month, "misses") == len(recent)


def test_misses_that_the_release_recorded_have_their_costs_too(copy):
    project, store, records = copy
    made = [*records, *past.repeat(store, records, 50, 10, as_released=True)]
    edits = [each.build for each in made if each.build.result.cache.changed == (sample.HEADER,)]
    (use,) = sample.written(project)["overview"]["projects"]
    spent = sum(each.result.duration_ms for each in edits)
    assert {"name": sample.HEADER, "times": len(edits), "ms": spent} in use["files"]
    assert len(edits) > 1 and len(use["sizes"][0]["points"]) > 10


def test_costs_expire_with_the_counts(copy):
    project, store, records = copy
    past.repeat(store, records, 100, 800)
    project.json("gc")
    times = [s["at"] for row in store.index.read(lambda t: costs.rows(t, "")) for s in row["sizes"]]
    assert 300 < (time.time() - min(times)) / past.DAY < 402


def test_a_build_whose_blobs_were_evicted_still_opens(copy):
    project, _, records = copy
    for digest in (records[-1].build.log, records[-1].step_reports):
        (project.bench.store / "v1/blobs" / digest).unlink()
    opened = sample.written(project)["overview"]["builds"][-1]["opened"]
    assert (opened["log"], opened["steps"]) == (None, None)
    assert opened["artifacts"][0]["artifact"]["path"] == "app"


def test_a_file_that_is_no_page_is_not_replaced(bench):
    project = bench.project()
    assert "is not a page" in project.cachesvc("stats", "--html", "main.c").stderr
    assert "main" in (project / "main.c").read_text()
