"""When the command must run again, stored Steps stand in for what has not changed."""

import subprocess

import pytest

from tests import ordinary_user
from tests.pipeline.reuse.steps.projects import (
    BROKEN,
    HEADER,
    LINK,
    SOURCES,
    TWO,
    comment,
    made_with,
    recipe,
    script,
)
from tests.rebuilds import built, compiled, last_build, lay_out, programs, rebuild, step
from tests.workbench import CACHESVC

WILDCARD = "app: $(patsubst %.c,%.o,$(sort $(wildcard *.c)))\n\t$(CC) -o $@ $^\n"
OUT = ("-o", "out")


def test_a_makefile_comment_and_a_new_file_replay_the_rest(bench):
    project = built(bench, made_with(WILDCARD))
    result = rebuild(project, comment(project), workspace="warm")
    assert (result["cache"]["steps"], programs(result)) == ({"reused": 4, "ran": 0}, {"make"})
    result = rebuild(project, {"three.c": "int three;\n"})
    assert (result["cache"]["steps"], compiled(result)) == ({"reused": 3, "ran": 2}, {"three.c"})


@pytest.mark.heavy
def test_a_renamed_source_is_compiled_alone_and_new_flags_compile_all(bench):
    project = built(bench, made_with(WILDCARD))
    assert compiled(rebuild(project, {"two.c": None, "2.c": SOURCES["two.c"]})) == {"2.c"}
    result = rebuild(project, {"Makefile": "CFLAGS = -O2\n" + WILDCARD}, workspace="empty")
    assert compiled(result) == {"main.c", "one.c", "2.c"}


@pytest.mark.heavy
def test_a_return_to_an_earlier_branch_with_an_edit_compiles_only_that(bench):
    project = lay_out(bench, made_with(WILDCARD) | {".gitignore": "app\n"})
    project.commit()
    project.build(expect="miss")
    project.git("checkout", "-qb", "other")
    project.write(HEADER | {"main.c": SOURCES["main.c"].replace("+", "-"), "new.c": "int new;\n"})
    project.commit()
    project.build(expect="miss")
    project.git("checkout", "-q", "main")
    assert compiled(rebuild(project, TWO)) == {"two.c"}


@pytest.mark.heavy
def test_another_command_and_another_project_use_the_same_steps(bench):
    project = built(bench, made_with(LINK), "--", "make", "-j1")
    result = rebuild(project, {}, "--", "make", "-j2", "app")
    assert result["cache"]["steps"] == {"reused": 4, "ran": 0}
    assert compiled(rebuild(lay_out(bench, made_with(LINK), "other"), TWO)) == {"two.c"}


@pytest.mark.heavy
def test_a_first_build_that_fails_keeps_the_steps_that_passed(bench):
    project = lay_out(bench, made_with(LINK) | BROKEN)
    assert project.build()["status"] == "failed"
    assert compiled(rebuild(project, TWO)) == {"two.c"}


@pytest.mark.heavy
@pytest.mark.parametrize("setting", ["linux32", "ulimit -f 99999;", "umask 077;"])
def test_what_a_process_inherits_beside_its_variables_counts(bench, setting):
    files = {"ask": script("(cat in; uname -m; ulimit -f; umask) > out"), "in": "1\n"}
    project = built(bench, files | recipe("./ask"), *OUT)
    plain = (project / "out").read_text()
    rebuild(project, recipe(f"{setting} ./ask"), *OUT)
    assert (project / "out").read_text() != plain
    rebuild(project, {"in": "2\n"}, *OUT)
    assert (project / "out").read_text()[1:] != plain[1:]


def test_a_step_is_replayed_neither_twice_nor_in_the_build_that_stored_it(bench):
    def drawn(times):
        project.write(recipe(*["@./draw"] * times, "@touch out"))
        project.build(*OUT, expect="miss")
        return set(project.cachesvc("log").stdout.split())

    project = bench.project({"draw": script("cat /proc/sys/kernel/random/uuid")})
    first, second = drawn(2), drawn(3)
    assert (len(first), len(second), first < second) == (2, 3, True)


@pytest.mark.heavy
def test_date_and_cheap_programs_always_run(bench):
    # So many dates take enough CPU time to be stored, were it another program.
    files = {"dates": "now\n" * 30000, "work": script("touch out")}
    project = built(bench, files | recipe("date -f dates +", "/bin/true", "./work"), *OUT)
    result = rebuild(project, comment(project), *OUT)
    assert programs(result) == {"make", "date", "true"}


def test_a_failed_step_is_stored_only_from_a_build_that_passed(bench):
    def ran(edits, status):
        project.write(edits)
        assert project.build(*OUT)["status"] == status
        return programs(last_build(project)) - {"make"}

    files = {
        "work": script(": > out"),
        "probe": script("exit 3"),
        "check": script("read code < verdict; exit $code"),
        "verdict": "1\n",
    }
    project = bench.project(files | recipe("./work", "-./probe", "./check"))
    assert ran({}, "failed") == {"work", "probe", "check"}
    assert ran(comment(project), "failed") == {"probe", "check"}
    assert ran({"verdict": "0\n"}, "success") == {"probe", "check"}
    assert ran(comment(project), "success") == set()
    assert "Error 3 (ignored)" in project.cachesvc("log").stdout


def test_times_that_a_step_set_are_kept_and_the_others_keep_their_order(bench):
    # The pauses outlast a tick of the clock that dates files.
    made = "for name in z a m; do sleep 0.02; echo > $name; done; touch -d @1000000000 old"
    lines = ("touch first", "./unpack", "sleep 0.02", "touch last")
    listing = "(stat -c %Y old; ls -tr old first z a m last) > out"
    project = built(bench, {"unpack": script(made)} | recipe(*lines, "touch out"), *OUT)
    result = rebuild(project, recipe(*lines, listing), *OUT)
    assert step(result, "unpack")["outcome"] == "reused"
    assert (project / "out").read_text().split() == ["1000000000", "old", "first", *"zam", "last"]


@pytest.mark.heavy
def test_every_kind_of_effect_is_placed(bench):
    effects = (
        "mkdir -p d/e d/empty; echo a > d/e/f; ln -s e/f d/link; echo b >> d/log; rm d/gone\n"
        "cp d/from d/new; mv d/new d/to; chmod 751 d/to; chmod 500 d/e"
    )
    before = "mkdir d; for name in log gone from; do echo $$name > d/$$name; done"
    listing = "(find d -printf '%p %M %l\\n' | sort; cat d/log d/to d/link) > out"
    project = built(bench, {"work": script(effects)} | recipe(before, "./work", "touch out"), *OUT)
    result = rebuild(project, recipe(before, "./work", listing), *OUT)
    assert step(result, "work")["outcome"] == "reused"


@pytest.mark.heavy
def test_a_large_output_reaches_a_slow_reader_whole(bench):
    def piped(reader):
        return recipe(f"./talk | (sleep 0.3; {reader}) > out")

    files = {"talk": script("read count < count; seq $count"), "count": "400000\n"}
    project = built(bench, files | piped("tail -n 1"), *OUT)
    assert (project / "out").read_text() == "400000\n"
    assert step(rebuild(project, piped("cksum"), *OUT), "talk")["outcome"] == "reused"
    assert "talk" in programs(rebuild(project, {"count": "300000\n"}, *OUT))
    rebuild(project, piped("head -n 1"), *OUT)  # it leaves before the end


def test_an_ordinary_user_gets_patch_and_replay(bench):
    def start(*args, env=None):
        # Once only: a later chown would change the Stamps of what was kept.
        own = [] if bench.store.exists() else [bench.path]
        argv = ordinary_user.command([CACHESVC, *args], cwd=project.path, own=own)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(argv, cwd=project.path, env=bench.env, text=True, **pipes)

    locked = "read value; mkdir d; echo $value > d/f; chmod 444 d/f; chmod 555 d; echo $value"
    files = {"gen": script(locked), "in": "1\n"} | recipe("./gen <in >made", "cat made d/f >out")
    project = lay_out(bench, files)
    project.start = start
    project.build(*OUT, expect="miss")
    result = rebuild(project, {"in": "2\n"}, *OUT)
    assert (step(result, "gen")["changed"], "make" in programs(result)) == (["in"], False)
    # With another line for its shell, it is gen itself that is replayed, with its inherited files.
    result = rebuild(project, recipe("./gen >made <in", "cat d/f made in >out"), *OUT)
    assert step(result, "gen")["outcome"] == "reused"
    assert (project / "out").stat().st_uid == ordinary_user.UID


def test_what_a_step_of_an_abandoned_patch_read_outside_the_project_still_counts(bench):
    main = '#include <stdio.h>\n#include <v.h>\nint main(void) { printf("%d\\n", V + ADDED); }\n'
    sdk = bench.project({"v.h": "#define V 1\n"}, "sdk")
    # The file `extra` is a new path, which ends the Patch after the compile.
    makefile = "app: main.o\n\tcc -o $@ main.o\n\t! ./app | grep -q 11 || touch extra\n"
    makefile += f"main.o: main.c\n\tcc -I{sdk.path} -c main.c\n"
    args = ("--mount", sdk.path, "--", "make")
    project = built(bench, {"Makefile": makefile, "main.c": main.replace("ADDED", "0")}, *args)
    project.write({"main.c": main.replace("ADDED", "10")})
    project.build(*args, expect="miss")
    assert project.run("./app") == "11"
    sdk.write({"v.h": "#define V 22\n"})
    project.build(*args, expect="miss")
    assert project.run("./app") == "32"
