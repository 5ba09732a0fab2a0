"""A build that ends after its sources changed says so, spares newer outputs, and fools no make."""

import os
import signal
import sys

import pytest

from tests.compatibility.programs import Checkout
from tests.mcp.client import Sleeper, connect
from tests.server.site import Site
from tests.workbench import CACHESVC, HELLO, wait_until

pytestmark = pytest.mark.heavy

FILES = HELLO | {
    "Makefile": "app: main.c value.h $(wildcard more/*.c)\n\t$(CC) -o app $(filter %.c,$^)\n",
    "more/one.c": "int one;\n",
    "README": "Nothing reads this.",
    "docs/page": "Nor this.",
}
EDIT = "echo '#define VALUE 2' > value.h"
# cachesvc, but it runs a shell command just before the first call of one of its functions.
INTERRUPTED = """
import pkgutil, subprocess, sys
owner, name, script, most_walked = sys.argv[1:5]
del sys.argv[1:5]
owner = pkgutil.resolve_name(owner)
original = getattr(owner, name)
def interrupted(*args, **options):
    setattr(owner, name, original)
    subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.DEVNULL)
    return original(*args, **options)
setattr(owner, name, interrupted)
pkgutil.resolve_name("cachesvc.pipeline.lookup.freshness")._MOST_WALKED = int(most_walked)
from cachesvc.__main__ import run
run()
"""
BUILT = "cachesvc.pipeline.deliver.analyze", "analyze"
FAILED = "cachesvc.pipeline.deliver.record", "ran"
PULLING = "cachesvc.pipeline.sharing.pull", "pull"
RECEIVING = "cachesvc.client.checkout:Client", "receive"
STAGING = "cachesvc.pipeline.deliver.restore:_Restore", "_write"


def meanwhile(project, script, moment=BUILT, *, is_large=False):
    """The project, for a build that `script` overtakes."""
    program = sys.executable, "-c", INTERRUPTED, *moment, script, 0 if is_large else 5000
    return Checkout(project.bench, project.path, program)


def late_note(result):
    return next((note for note in result["notes"] if "sources changed" in note), None)


def is_up_to_date(project):
    return project.run("sh", "-c", "make -q; echo $?") == "0"


def assert_outdated(project, result, changed="value.h"):
    assert f"({changed})" in late_note(result)
    assert project.run("./app") == "1"
    assert not is_up_to_date(project)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    ("script", "changed"),
    [
        (EDIT, "value.h"),
        (f"{EDIT}; touch -d 2001-01-01 value.h", "value.h"),
        ("rm more/one.c", "more/one.c"),
        ("rm -r more", "more"),
        ("echo 'int two;' > more/two.c; touch -d 2001-01-01 more/two.c", "more/two.c"),
        ("echo '# new' > cachesvc.toml", "cachesvc.toml"),
    ],
)
def test_outputs_of_earlier_sources_are_not_up_to_date(bench, script, changed, is_large):
    project = bench.project(FILES)
    result = meanwhile(project, script, is_large=is_large).build(expect="miss")
    assert_outdated(project, result, changed)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_change_that_the_build_cannot_notice_is_not_mentioned(bench, is_large):
    project = bench.project(FILES | {".gitignore": "*.swp"})
    script = "echo more >> README; touch docs/new .main.c.swp; rm docs/page"
    assert meanwhile(project, script, is_large=is_large).build(expect="miss")["notes"] == []
    assert is_up_to_date(project)


def test_the_entry_serves_the_earlier_sources_when_they_return(bench):
    project = bench.project(FILES)
    meanwhile(project, EDIT).build(expect="miss")
    project.write(FILES)
    assert project.build(expect="hit")["notes"] == []
    assert is_up_to_date(project)


@pytest.mark.parametrize(
    ("builder", "moment"),
    [("make", BUILT), ("make", STAGING), (f"{CACHESVC} build", BUILT)],
    ids=["make", "make during the restore", "cachesvc"],
)
def test_newer_outputs_stay(bench, builder, moment):
    project = bench.project(FILES)
    project.json("gc")  # or the inner build's first collection would wait for the outer one
    result = meanwhile(project, f"{EDIT}; {builder}", moment).build(expect="miss")
    assert "newer outputs: app" in late_note(result)
    assert project.run("./app") == "2"
    assert is_up_to_date(project)
    assert not [name for name in project.snapshot() if "cachesvc" in name]


def test_outputs_that_a_later_hit_found_in_place_stay(bench):
    project = bench.project(FILES | {"value.h": "#define VALUE 2\n"})
    project.build(expect="miss")
    project.write(FILES)
    result = meanwhile(project, f"{EDIT}; {CACHESVC} build").build(expect="miss")
    assert "newer outputs: app" in late_note(result)
    assert project.run("./app") == "2"


def test_outputs_that_are_older_still_are_replaced(bench):
    project = bench.project(FILES | {"value.h": "#define VALUE 0\n"})
    project.build(expect="miss")
    project.write(FILES)
    assert_outdated(project, meanwhile(project, EDIT).build(expect="miss"))


@pytest.mark.parametrize("outcome", ["miss", "hit"])
def test_a_source_saved_during_the_restore_is_newer_than_the_outputs(bench, outcome):
    project = bench.project(FILES)
    if outcome == "hit":
        project.build("--no-restore", expect="miss")
    meanwhile(project, EDIT, STAGING).build(expect=outcome)
    assert not is_up_to_date(project)


def test_a_build_that_restores_nothing_says_so_too(bench):
    project = bench.project(FILES)
    assert "value.h" in late_note(meanwhile(project, EDIT).build("--no-restore", expect="miss"))


def test_a_failure_says_that_its_errors_are_of_earlier_sources(bench):
    project = bench.project(FILES | {"value.h": "#error not yet\n"})
    result = meanwhile(project, EDIT, FAILED).build()
    assert result["status"] == "failed" and "value.h" in late_note(result)


def test_a_slow_pull_is_checked(bench, tmp_path):
    (tmp_path / "remote").mkdir()
    project = bench.project(FILES)
    keys = project.json("keygen")
    bench.env["CACHESVC_REMOTE"] = f"file://{tmp_path}/remote"
    bench.env["CACHESVC_TRUSTED_KEYS"] = keys["public_key"]
    project.json("prewarm", "--push", env={"CACHESVC_SIGNING_KEY": keys["signing_key"]})
    project.json("clear")
    assert_outdated(project, meanwhile(project, f"{EDIT}; sleep 0.3", PULLING).build(expect="hit"))


def sleeping(sleeper):
    return FILES | {"Makefile": FILES["Makefile"] + f"\t-sleep {sleeper.seconds}\n"}


def wake(sleeper):
    for process in sleeper.ids():
        os.kill(process, signal.SIGTERM)


@pytest.mark.parametrize("is_edited", [True, False])
def test_a_request_that_waited_for_an_equal_one_is_checked(bench, is_edited):
    sleeper = Sleeper()
    project = bench.project(sleeping(sleeper))
    first = project.start("build")
    wait_until(sleeper.is_running)
    second = project.start("build")
    assert "Waiting" in second.stderr.readline()
    project.run("sh", "-c", f"{EDIT if is_edited else ':'}; sleep 0.3")
    wake(sleeper)
    for process in (first, second):
        assert ("sources changed" in process.communicate(timeout=60)[0]) == is_edited
    assert is_up_to_date(project) != is_edited


def test_a_watched_checkout_is_checked(bench):
    sleeper = Sleeper()
    project = bench.project(sleeping(sleeper) | {f"docs/{n}": "" for n in range(1000)})
    with connect(bench, project.path) as agent:
        agent.call("describe_workspace")
        reply = agent.start("compile")
        wait_until(sleeper.is_running)
        project.run("sh", "-c", EDIT)
        wake(sleeper)
        assert_outdated(project, reply.result(60).structured_content)


def test_a_build_on_a_server_is_checked(tmp_path):
    with Site(tmp_path).serving() as site:
        project, flags = site.user(files=FILES).laptop, ("--server", site.url)
        unread = meanwhile(project, "echo more >> README", RECEIVING)
        assert unread.build(*flags, expect="miss")["notes"] == []
        assert is_up_to_date(project)
        edited = meanwhile(project, f"{EDIT}; sleep 0.3", RECEIVING)
        assert_outdated(project, edited.build(*flags, expect="hit"))
        overtaken = meanwhile(project, "echo '#define VALUE 3' > value.h; make", RECEIVING)
        assert "newer outputs" in late_note(overtaken.build(*flags, expect="miss"))
        assert project.run("./app") == "3"
