"""`cachesvc test` and the cache: outputs, hits, Steps, and what counts as a failure."""

import pytest

from tests.testing.projects import (
    CMAKE,
    MAKE,
    SLOW,
    WRONG_SUM,
    messages,
    places,
    programs_run,
    run_tests,
)

pytestmark = pytest.mark.heavy


def digests(result):
    return {each["path"]: each["digest"] for each in result["artifacts"]}


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_only_the_tests_that_an_edit_reaches_or_that_failed_run_again(bench, sandbox):
    project, flags = bench.project(CMAKE), ("--sandbox", sandbox)
    first = run_tests(project, *flags, counts=(2, 0, 0))
    again = run_tests(project, *flags, counts=(2, 0, 0))
    assert again["cache"]["outcome"] == "hit"
    assert project.json("show")["tests"] == first["tests"]

    project.write(WRONG_SUM)
    for _ in range(2):
        failed = run_tests(project, *flags, counts=(1, 1, 0))
        assert places(failed) == {"adds": ("tests/adds.c", 4)}
        assert "sum(1, 2) == 3" in messages(failed)["adds"]
        assert programs_run(project) & {"adds", "slow"} == {"adds"}
    assert digests(failed) == digests(project.build(*flags))

    project.write({"sum.c": "int sum(int a, int b) { return b + a + 0 * a; }\n"})
    run_tests(project, *flags, counts=(2, 0, 0))
    assert programs_run(project) & {"adds", "slow"} == {"adds"}


def test_the_checkout_gets_the_outputs_of_build_and_the_two_commands_both_hit(bench):
    built, tested = bench.project(MAKE, "built"), bench.project(MAKE, "tested")
    result = run_tests(tested, counts=(1, 0, 0))
    built.build()
    assert tested.snapshot() == built.snapshot()
    assert [*digests(result)] == ["app"]
    tested.build()
    assert run_tests(tested, counts=(1, 0, 0))["cache"]["outcome"] == "hit"
    tested.build(expect="hit")
    assert tested.snapshot() == built.snapshot()


@pytest.mark.parametrize("recipe", ["$(CC) -O2 -s -o app app.c sum.c", "rm app"])
def test_tests_that_change_an_output_leave_it_as_build_makes_it(bench, recipe):
    files = MAKE | {"Makefile": f"{MAKE['Makefile']}\t{recipe}\n"}
    built, tested = bench.project(files, "built"), bench.project(files, "tested")
    for edit in ({}, {}, {"app.c": "int main(void) { return 7; }\n"}):
        for project in (built, tested):
            project.write(edit)
        (tested / "app").unlink(missing_ok=True)
        run_tests(tested, counts=(1, 0, 0))
        built.build()
        assert tested.snapshot() == built.snapshot()


def test_clean_runs_every_test(bench):
    project = bench.project(MAKE | {"tests/adds.c": f"int main(void) {{ {SLOW} }}\n"})
    run_tests(project, counts=(1, 0, 0))
    assert run_tests(project, "--clean", counts=(1, 0, 0))["cache"]["outcome"] == "bypass"
    assert "adds" in programs_run(project)


def test_a_failure_that_ends_with_0_fails_and_runs_again(bench):
    source = (
        f'#include <stdio.h>\nint main(void) {{ {SLOW} puts("1..2\\nok 1\\nnot ok 2 - b"); }}\n'
    )
    project = bench.project(MAKE | {"tests/adds.c": source})
    for _ in range(2):
        assert [*places(run_tests(project, counts=(1, 1, 0)))] == ["b"]
        assert "adds" in programs_run(project)


def test_output_that_cannot_be_read_says_so_and_gives_its_tail(bench):
    source = '#include <stdio.h>\nint main(void) { puts("all is well"); }\n'
    project = bench.project(MAKE | {"tests/adds.c": source})
    for _ in ("miss", "hit"):
        result = run_tests(project, counts=(1, 0, 0))
        assert "could not be read" in result["summary"]
        assert result["tail_log"].endswith("all is well\n")
    project.write(MAKE | WRONG_SUM)
    assert [*places(run_tests(project, counts=(0, 1, 0))).values()] == [("tests/adds.c", 4)]
    assert "tests/adds.c:4: failed: " in project.cachesvc("test").stdout


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("", "Found no tests"),
        ("check:\n\t@echo 'none yet'\n", "found none"),
        ("test: app\n", "none"),
    ],
)
def test_no_test_run_is_a_failure_with_the_reason_and_the_outputs(bench, rule, reason):
    project = bench.project(MAKE | {"Makefile": f"app: app.c sum.c\n\t$(CC) -o $@ $^\n{rule}"})
    summary = run_tests(project, counts=(0, 0, 0))["summary"]
    assert summary.startswith("No test was run.")
    assert reason in summary
    assert (project / "app").exists()


def test_errors_of_the_build_and_of_a_test_program_have_their_places(bench):
    project = bench.project(MAKE | {"tests/adds.c": "int main(void) {\n  return x;\n}\n"})
    error = run_tests(project, counts=(0, 0, 0))["errors"][0]
    assert (error["file"], error["line"]) == ("tests/adds.c", 2)
    project.write({"app.c": "int main(void) { return y; }\n"})
    result = project.json("test")
    assert (result["status"], result["tests"]) == ("failed", None)
    assert result["errors"][0]["file"] == "app.c"


def test_a_target_or_a_command_names_the_tests_and_nothing_need_be_built(bench):
    project = bench.project(
        {
            "cachesvc.toml": '[targets.default]\ntest = "./one.sh"\n',
            "one.sh": "#!/bin/sh\necho 1..1; echo ok 1\n",
            "two.sh": "#!/bin/sh\necho 1..3; echo ok 1; echo 'ok 2 # SKIP'; echo ok 3\n",
        }
    )
    run_tests(project, counts=(1, 0, 0))
    run_tests(project, "--", "./two.sh", counts=(2, 0, 1))
    assert project.json("test", "--filter", "a")["error"]["code"] == "cannot_filter"


def test_a_smoke_test_that_is_a_runner_runs_the_tests_and_never_passes_on_none(bench):
    project = bench.project(CMAKE)
    smoke = project.build("--smoke", "ctest --test-dir build")["smoke"]
    assert smoke["status"] == "passed"
    assert "2 tests passed" in smoke["tail_log"]
    result = project.build("--smoke", "ctest --test-dir build -R nothing")
    assert (result["status"], result["smoke"]["status"]) == ("failed", "failed")
    assert "No test was run" in result["smoke"]["tail_log"]
    project.write(WRONG_SUM | {"smoke.sh": "#!/bin/sh\nctest --test-dir build\n"})
    smoke = project.build("--smoke", "./smoke.sh")["smoke"]
    assert (smoke["status"], "1 test failed (adds)" in smoke["tail_log"]) == ("failed", True)
    smoke = project.build("--smoke", "sh -c 'cd build && ctest'")["smoke"]
    assert (smoke["status"], "1 test failed (adds)" in smoke["tail_log"]) == ("failed", True)


def test_an_untraced_build_has_the_same_tests_and_outputs(bench):
    bench.config.write_text("trace = false")
    project = bench.project(MAKE)
    assert [*digests(run_tests(project, counts=(1, 0, 0)))] == ["app"]
    assert not (project / "adds").exists()


def test_an_edit_that_changes_no_verdict_runs_one_test_and_no_build_tool(bench):
    project = bench.project(CMAKE)
    run_tests(project, counts=(2, 0, 0))
    project.write({"tests/slow.c": 'const char *more = "so that it grows";\nint main(void) {}\n'})
    run_tests(project, counts=(2, 0, 0))
    assert programs_run(project) & {"adds", "slow", "ctest", "ninja"} == {"slow"}
    assert project.build(expect="miss")["cache"]["steps"]["ran"] <= 1


def test_a_test_that_fails_under_clean_is_not_passed_by_its_earlier_run(bench):
    body = f"{SLOW} char c; getrandom(&c, 1, 0); return c & 1;"
    toss = f"#include <sys/random.h>\nint main(void) {{ {body} }}\n"
    project = bench.project(MAKE | {"tests/adds.c": toss})
    for status in ("success", "failed"):
        assert any(project.json("test", "--clean")["status"] == status for _ in range(40))
    assert project.json("test")["cache"]["outcome"] == "miss"
    assert "adds" in programs_run(project)
