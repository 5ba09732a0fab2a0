"""Every miss names its cause, and notes name what a build could not see."""

import json
import shutil

import pytest

from cachesvc.store import stamps
from cachesvc.store.store import Store
from tests.workbench import HELLO, SYSTEM_PATH

pytestmark = pytest.mark.heavy

COPY = {"Makefile": "out:\n\tcat a b > out\n", "a": "1", "b": "1", "README": "1"}


def cause(result):
    return result["cache"]["reason"], result["cache"]["changed"]


def notes_on(result, word):
    return [note for note in result["notes"] if word in note]


@pytest.fixture
def built(bench):
    project = bench.project(COPY)
    assert cause(project.build("--", "make", expect="miss")) == ("new", [])
    return project


def test_editing_what_the_build_never_read_hits(bench):
    project = bench.project(HELLO | {"README": "1", "docs/a.md": "1"})
    project.build(expect="miss")
    project.write({"README": "a longer text", "docs/a.md": "2", "docs/b.md": "new"})
    project.build(expect="hit")
    assert project.run("./app") == "1"


def test_a_miss_names_only_the_files_that_the_build_read(built):
    built.write({"a": "2", "b": "2", "README": "2"})
    result = built.build("--", "make", expect="miss")
    assert cause(result) == ("input_changed", ["a", "b"])
    assert "(a, b changed)" in result["summary"]


def test_a_miss_is_explained_by_the_nearest_entry(built):
    built.write({"a": "2"})
    built.build("--", "make", expect="miss")
    built.write({"a": "1", "b": "2"})
    assert cause(built.build("--dry-run", "--", "make")) == ("input_changed", ["b"])


def test_a_listing_names_the_file_that_came_or_went(bench):
    project = bench.project({"Makefile": "out:\n\techo src/* > out\n", "src/a": "", "src/b": ""})
    project.build(expect="miss")
    (project / "src/b").rename(project / "src/c")
    assert cause(project.build("--dry-run")) == ("input_changed", ["src/b", "src/c"])


@pytest.fixture
def listed(bench):
    """A project whose build has listed the folder `sdk` of the host."""
    sdk = bench.project({"kept": "", "old": "", "kind": ""}, "sdk")
    project = bench.project({"Makefile": f"out:\n\techo {sdk.path}/* | cat - a > out\n", "a": "1"})
    project.build("--mount", sdk.path, expect="miss")
    return project, sdk


def test_a_listing_of_the_host_names_what_came_or_went(listed):
    project, sdk = listed
    sdk.run("sh", "-c", "mv old new; rm kind; mkdir kind")
    names = [str(sdk / name) for name in ("kind", "new", "old")]
    result = project.build("--mount", sdk.path, expect="miss")
    assert cause(result) == ("outside_changed", names)
    sdk.write({"newer": ""})
    project.write({"a": "2"})
    result = project.build("--mount", sdk.path, expect="miss")
    assert cause(result) == ("input_changed", ["a", str(sdk / "newer")])


def test_a_listing_that_is_forgotten_names_the_folder(bench, listed):
    project, sdk = listed
    index = Store(str(bench.store), 1 << 30).index
    index.update(lambda txn: [txn.delete(key) for key in list(txn.keys(stamps.PREFIX))])
    sdk.write({"new": ""})
    assert cause(project.build("--mount", sdk.path)) == ("outside_changed", [str(sdk.path)])


def test_a_listed_folder_with_another_mode_is_named_itself(listed):
    project, sdk = listed
    sdk.write({"new": ""})
    sdk.path.chmod(0o751)
    assert cause(project.build("--mount", sdk.path)) == ("outside_changed", [str(sdk.path)])


def test_each_change_of_the_action_is_named(bench, built):
    tools = bench.project({"make": '#!/bin/sh\nexec /usr/bin/make "$@"\n'}, "tools")
    other_make = {"PATH": f"{tools.path}:{SYSTEM_PATH}"}
    for args, env, reason, changed in [
        (("--", "make", "-k"), None, "command_changed", ["-k"]),
        (("-e", "MODE=1", "--", "make"), None, "environment_changed", ["MODE"]),
        (("--", "make"), {"CFLAGS": "-O1"}, "environment_changed", ["CFLAGS"]),
        (("--", "make"), other_make, "toolchain_changed", ["make"]),
        (("--mount", tools.path, "--", "make"), None, "settings_changed", ["mounts"]),
        (("-o", "out", "--", "make"), None, "settings_changed", ["outputs"]),
        (("--sandbox", "none", "--", "make"), None, "settings_changed", ["sandbox"]),
        (("--clean", "--", "make"), None, "clean", []),
    ]:
        assert cause(built.build("--dry-run", *args, env=env)) == (reason, changed)


def test_a_change_is_explained_against_the_same_command(built):
    built.build("--", "make", "-k", expect="miss")
    result = built.build("--dry-run", "-e", "MODE=1", "--", "make")
    assert cause(result) == ("environment_changed", ["MODE"])


def test_a_dry_run_gives_the_verdict_and_changes_nothing(built):
    (built / "out").unlink()
    before, counts = built.snapshot(), built.json("stats")
    built.build("--dry-run", "--", "make", expect="hit")
    assert built.snapshot() == before
    built.write({"a": "2"})
    predicted = built.build("--dry-run", "--", "make", expect="miss")
    after = built.json("stats")
    assert [after[name] - counts[name] for name in ("hits", "misses", "entries")] == [0, 0, 0]
    assert len(built.json("history")["builds"]) == 1
    assert cause(built.build("--", "make")) == cause(predicted) == ("input_changed", ["a"])


def test_stats_count_misses_by_reason_and_by_file(built):
    for edit in ({"a": "2"}, {"a": "3"}, {"b": "2"}, {"README": "2"}):
        built.write(edit)
        built.build("--", "make")
    stats = built.json("stats")
    assert (stats["hits"], stats["misses"]) == (1, 4)
    assert stats["reasons"] == [
        {"name": "input_changed", "misses": 3},
        {"name": "new", "misses": 1},
    ]
    assert stats["files"] == [
        {"name": str(built / "a"), "misses": 2},
        {"name": str(built / "b"), "misses": 1},
    ]
    assert str(built / "a") in built.cachesvc("stats").stdout


def test_a_git_ignored_file_that_appears_later_is_the_reason_for_a_miss(bench):
    makefile = "-include local.mk\nout:\n\techo '[$(MODE)]' > out\n"
    project = bench.project({"Makefile": makefile, ".gitignore": "local.mk\n"})
    project.build(expect="miss")
    project.write({"local.mk": "MODE=1"})
    result = project.build(expect="miss")
    assert (result["cache"]["changed"], result["notes"]) == (["local.mk"], [])
    assert (project / "out").read_text() == "[1]\n"


def test_a_failure_names_the_git_ignored_folder_that_it_lacked(bench):
    files = {"main.c": HELLO["main.c"], "generated/value.h": "", ".gitignore": "generated"}
    result = bench.project(files).build("--", "cc", "-Igenerated", "-E", "main.c")
    assert result["status"] == "failed"
    assert notes_on(result, 'include = ["/generated')


@pytest.mark.parametrize("value", ["2", "not C"])
def test_earlier_build_products_get_no_note(bench, value):
    makefile = HELLO["Makefile"] + "CFLAGS = -MMD\n-include main.d\n"
    project = bench.project(HELLO | {"Makefile": makefile, ".gitignore": "app\n*.o\n*.d\n"})
    project.run("make")
    project.write({"value.h": f"#define VALUE {value}\n"})
    result = project.build()
    assert result["status"] == ("success" if value == "2" else "failed")
    assert notes_on(result, "looked for") == []


def test_a_failure_names_the_mount_that_it_lacked(bench):
    sdk = bench.project({"value.h": HELLO["value.h"]}, "sdk")
    project = bench.project({"main.c": HELLO["main.c"]})
    command = ("--", "cc", f"-I{sdk.path}", "-E", "main.c", "-o", "out")
    assert notes_on(project.build(*command), f"--mount {sdk.path}")
    project.build("--mount", sdk.path, *command, expect="miss")


def test_a_repeated_failure_says_that_nothing_has_changed(bench):
    sdk = bench.project({"status": "1"}, "sdk")
    project = bench.project({"Makefile": f"out:\n\texit $$(cat {sdk / 'status'})\n"})
    first = project.build("--mount", sdk.path)
    assert (first["status"], notes_on(first, "Nothing has changed")) == ("failed", [])
    (note,) = notes_on(project.build("--mount", sdk.path), "Nothing has changed")
    assert first["build_id"] in note
    sdk.write({"status": "2"})
    assert notes_on(project.build("--mount", sdk.path), "Nothing has changed") == []


def test_verify_accepts_a_reproducible_build(built):
    done = built.cachesvc("verify", "--json", "--", "make")
    assert (done.returncode, json.loads(done.stdout)["differences"]) == (0, [])


def test_verify_with_nothing_cached_says_what_to_do(bench):
    done = bench.project(COPY).cachesvc("verify")
    assert done.returncode == 125
    assert "cachesvc build" in done.stderr


def test_verify_names_the_output_and_the_section_that_differ(bench):
    script = (
        "#!/bin/sh\nread id < /proc/sys/kernel/random/uuid\necho same > steady\n"
        'cc -DID=\\"$id\\" -Wl,--build-id=none main.c -o app\n'
    )
    source = "#include <stdio.h>\nint main(void) { puts(ID); }\n"
    project = bench.project({"build.sh": script, "main.c": source})
    project.build("--", "./build.sh", expect="miss")
    before = project.snapshot()
    done = project.cachesvc("verify", "--json", "--", "./build.sh")
    assert done.returncode == 1
    assert json.loads(done.stdout)["differences"] == [
        {"path": "app", "change": "content", "sections": [".rodata"]}
    ]
    assert project.snapshot() == before


def test_an_evicted_entry_is_the_reason(built):
    build_id = built.json("show")["build_id"]
    assert [built.json("evict", build_id)["entries"] for _ in range(2)] == [1, 0]
    assert cause(built.build("--", "make", expect="miss")) == ("evicted", [])
    assert built.json("evict", "fedcba987")["error"]["code"] == "unknown_build"


def test_gc_evicts_the_least_recently_used(bench):
    project = bench.project({"Makefile": "out:\n\tyes $$(cat a) | head -c 2000000 > out\n"})
    for value in "1231":
        project.write({"a": value})
        project.build()
    assert project.json("gc")["entries"] == 0
    freed = project.json("gc", "--max-size", "5.7MiB")
    assert freed["entries"] == 1
    assert freed["freed_bytes"] >= 2_000_000
    for value, reason in (("1", None), ("3", None), ("2", "evicted")):
        project.write({"a": value})
        assert cause(project.build("--dry-run")) == (reason, [])


def checks(project):
    return {check["name"]: check for check in project.json("doctor")["checks"]}


def test_doctor_finds_a_damaged_entry_and_removes_it(bench, built):
    assert {checks(built)[name]["status"] for name in ("store", "entries", "tracing")} == {"ok"}
    for blob in (bench.store / "v1/blobs").iterdir():
        if blob.read_bytes() == b"11":
            blob.write_bytes(b"12")
    found = checks(built)["entries"]
    assert (found["status"], bool(found["cure"])) == ("warning", True)
    assert built.json("stats")["entries"] == 0


def test_doctor_gives_the_cure_for_a_store_that_cannot_be_made(bench, built):
    shutil.rmtree(bench.store)
    bench.store.write_text("")
    found = checks(built)["store"]
    assert found["status"] == "fault"
    assert "CACHESVC_DIR" in found["cure"]
