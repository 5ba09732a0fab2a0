"""What CI pushes, others pull: through a folder, WebDAV and S3."""

import json
import os
import random

import pytest

from cachesvc.remote.blobs import PART_BYTES
from tests import ordinary_user
from tests.remote.team import FILES, pulled, push, said
from tests.workbench import CACHESVC, HELLO

pytestmark = pytest.mark.heavy


def test_a_pushed_build_is_a_hit_elsewhere_and_names_its_producer(any_team):
    ci = any_team.ci(HELLO, CACHESVC_PRODUCER="nightly")
    ci.commit()
    push(ci)
    reader = any_team.member(HELLO)
    assert reader.build("--dry-run")["cache"]["tier"] == "remote"
    first = pulled(reader)
    assert reader.run("./app") == "1"
    assert first["artifacts"][0]["dependencies"] == ["libc.so.6"]
    again = reader.build(expect="hit")["cache"]
    assert (again["tier"], again["producer"]) == ("local", "nightly")
    assert again["commit"] == first["cache"]["commit"] == ci.git("rev-parse", "HEAD")
    assert "cc " in reader.cachesvc("log").stdout
    stats = reader.json("stats")
    assert (stats["local_hits"], stats["remote_hits"], stats["pushed_bytes"]) == (1, 1, 0)
    assert 0 < stats["pulled_bytes"] <= ci.json("stats")["pushed_bytes"] * 2
    assert "Remote hits" in reader.cachesvc("stats").stdout


def test_only_missing_blobs_are_sent_and_large_ones_arrive_whole(any_team):
    noise = random.Random(1).randbytes(2 * PART_BYTES + 5)
    files = {"Makefile": "out:\n\tcat in > out; cp big copy; : > empty\n", "big": noise}
    ci = any_team.ci(FILES | files)
    push(ci)
    first = ci.json("stats")["pushed_bytes"]
    ci.write({"in": "two"})
    push(ci)
    assert first > len(noise) > 100 * (ci.json("stats")["pushed_bytes"] - first)
    reader = any_team.member(FILES | files)
    pulled(reader)
    assert [(reader / name).read_bytes() for name in ("copy", "empty")] == [noise, b""]


def test_a_push_that_builds_nothing_still_holds_the_budgets(team):
    limits = '[targets.default.budget]\napp = { size = 100, growth = "1%", against = "gone" }\n'
    for outcome in ("bypass", "hit"):
        ci = team.ci(HELLO | {"cachesvc.toml": limits})
        ci.commit()
        result = ci.json("prewarm", "--push")["builds"][0]["result"]
        assert (result["status"], result["cache"]["outcome"]) == ("over_budget", outcome)
        assert "not checked: Cannot find the git ref gone" in said(result)
    assert "remote" in result["summary"]  # fetched, not built again


def test_two_pushers_at_once_both_reach_readers(any_team):
    texts = ("one", "one", "two")
    pushers = [any_team.ci(FILES | {"in": text}).start("prewarm", "--push") for text in texts]
    for pusher in pushers:
        said_by_it = pusher.communicate(timeout=120)
        assert pusher.returncode == 0, said_by_it
    for text in texts[1:]:
        reader = any_team.member(FILES | {"in": text})
        pulled(reader)
        assert (reader / "out").read_text() == text


def test_gc_and_evict_remove_shared_entries(any_team):
    ci = any_team.ci()
    for text in ("one", "two"):
        ci.write({"in": text})
        push(ci)
    assert ci.json("gc", "--remote", "--max-age", "1d")["entries"] == 0
    reader = any_team.member(FILES | {"README": "edited"})
    assert reader.json("evict", "--remote", pulled(reader)["build_id"])["entries"] == 1
    reader.build(expect="miss")
    pulled(any_team.member(FILES | {"in": "two"}))
    assert ci.json("gc", "--remote", "--max-size", "1KB")["entries"] == 1
    any_team.member(FILES | {"in": "two"}).build(expect="miss")


def test_gc_drops_the_oldest_and_keeps_what_others_share(team):
    ci = team.ci()
    for age, text in ((9, "one"), (5, "two"), (0, "three")):
        before = set(team.objects.rglob("*"))
        ci.write({"in": text})
        push(ci)
        for path in set(team.objects.rglob("*")) - before:
            os.utime(path, (moment := path.stat().st_mtime - age * 86400, moment))
    (team.objects / f"blobs/{0:064}-0").write_text("of a push that is under way")
    left = ci.json("gc", "--remote", "--max-age", "7d")
    assert left["entries"] == 1
    assert left["size_bytes"] == sum(p.stat().st_size for p in team.objects.glob("*/*"))
    pulled(team.member(FILES | {"in": "two"}))
    assert ci.json("gc", "--remote", "--max-size", f"{left['size_bytes'] - 100}")["entries"] == 1
    pulled(team.member(FILES | {"in": "two"}))  # it was used last
    team.member(FILES | {"in": "three"}).build(expect="miss")
    assert (team.objects / f"blobs/{0:064}-0").exists()


def test_another_user_hits_despite_a_file_that_the_build_never_read(team):
    push(team.ci(HELLO | {"README": ""}))
    reader = team.member(HELLO | {"README": "edited"})
    done = ordinary_user.run(
        [CACHESVC, "build", "--json"],
        cwd=reader.path,
        env=reader.bench.env,
        own=[team.path],
        capture_output=True,
    )
    assert json.loads(done.stdout)["cache"]["tier"] == "remote"


def test_another_header_tool_or_source_is_a_miss_that_says_so(team):
    tools = team.path / "tools"
    tools.mkdir()
    (tools / "header").write_text("1")
    (tools / "cc").write_text("#!/bin/sh\necho 1\n")
    (tools / "cc").chmod(0o755)
    arguments = ("--mount", tools, "-e", f"MORE={tools}/header", "-e", f"CC={tools}/cc")
    push(team.ci(), *arguments)

    cache = team.member(FILES | {"in": "two"}).build(*arguments, expect="miss")["cache"]
    assert (cache["reason"], cache["changed"]) == ("input_changed", ["in"])
    unrelated = team.member({"Makefile": "out: other\n\tcat other > out\n", "other": "one"})
    assert unrelated.build(*arguments, expect="miss")["cache"]["reason"] == "new"
    for name, reason, changed in (
        ("header", "outside_changed", f"{tools}/header"),
        ("cc", "toolchain_changed", "cc"),
    ):
        (tools / name).write_text("#!/bin/sh\necho 2\n")
        result = team.member().build(*arguments, expect="miss")
        assert (result["cache"]["reason"], result["cache"]["changed"]) == (reason, [changed])
        assert "nearest Entry does not fit" in said(result)


def test_prewarm_takes_globs_skips_what_is_there_and_sums_up(team):
    ci = team.ci(HELLO)
    ci.commit()
    grown = HELLO["main.c"] + "char table[50000] = {1};\n"
    for branch, text in (("topic/<b>|broken", "nonsense"), ("topic/grown", grown)):
        ci.git("checkout", "-qb", branch, "main")
        ci.write({"main.c": text})
        ci.commit()
    push(ci, "--ref", "topic/grown")
    ci.json("clear")
    refs = ("--ref=topic/*", "--ref=none/*", "--ref=main")
    done = ci.cachesvc("prewarm", "--push", *refs, "--summary=../sum.md", "--base=main")
    assert done.returncode != 0
    rows = [line.split() for line in done.stdout.splitlines()[1:5]]
    assert [
        (row[0], {"error", "failed", "present", "pushed"}.intersection(row)) for row in rows
    ] == [
        ("none/*", {"error"}),
        ("topic/<b>|broken", {"failed"}),
        ("topic/grown", {"present"}),
        ("main", {"pushed"}),
    ]
    summary = (ci / "../sum.md").read_text()
    assert r"| `topic/<b>\|broken` |" in summary
    assert "`table`" in summary.partition("### `topic/grown`")[2]
    assert len(list(team.objects.glob("entries/*"))) == 2


def test_an_entry_that_was_pushed_again_is_still_found_after_gc(team):
    ci = team.ci()
    push(ci)
    for path in team.objects.glob("*/*"):
        os.utime(path, (moment := path.stat().st_mtime - 86400, moment))
    push(ci, "--clean")
    assert ci.json("gc", "--remote", "--max-age", "7d")["entries"] == 0
    pulled(team.member())
