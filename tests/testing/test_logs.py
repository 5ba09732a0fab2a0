"""Runners that a script starts, which are asked for no report."""

import sys
from pathlib import Path

import pytest

from tests.testing.projects import messages, places, run_tests

pytestmark = pytest.mark.heavy

PYTHON = {
    "test_sums.py": (
        "import unittest\nclass Sums(unittest.TestCase):\n    def test_good(self): pass\n"
        "    def test_late(self): self.skipTest('')\n"
        "    def test_adds(self):\n        self.assertEqual(1 + 1, 3)\n"
    )
}


@pytest.mark.parametrize(
    ("runner", "name"), [("unittest", "test_adds"), ("pytest", "Sums.test_adds")]
)
def test_python_under_make(bench, runner, name):
    bench.env["PATH"] = f"{Path(sys.executable).parent}:{bench.env['PATH']}"
    project = bench.project(PYTHON | {"Makefile": f"all:\ntest:\n\tpython3 -m {runner}\n"})
    result = run_tests(project, counts=(1, 1, 1))
    assert places(result) == {name: ("test_sums.py", 6)}
    assert messages(result)[name] == "AssertionError: 2 != 3"


def test_tap_that_ends_before_its_plan_fails(bench):
    project = bench.project({"t.sh": "#!/bin/sh\necho 1..2; echo ok 1\n"})
    result = run_tests(project, "--", "./t.sh", counts=(1, 1, 0))
    assert messages(result) == {"TAP plan": "1 of 2 tests reported"}


def test_tap_needs_no_numbers_and_names_may_hold_a_hash(bench):
    lines = "1..4\nok adds\nok 2nd\nok 3 - bug \\# 3 # SKIP\nnot ok 4 - bug \\# 4\n"
    project = bench.project({"tap.txt": lines})
    result = run_tests(project, "--", "cat", "tap.txt", counts=(2, 1, 1))
    assert list(messages(result)) == ["bug # 4"]


def test_a_loop_over_no_files_is_no_test(bench):
    rule = "all:\ntest:\n\tfind . -name '*.t' | sort | xargs -r -n1 sh\n\tls\n"
    run_tests(bench.project({"Makefile": rule}), counts=(0, 0, 0))


def test_a_missing_pytest_is_no_failed_test(bench):
    project = bench.project(PYTHON)
    result = run_tests(project, "--", "python3", "-S", "-m", "pytest", counts=(0, 0, 0))
    assert "No module named pytest" in result["tail_log"]


def test_each_run_of_mocha_counts(bench):
    log = "  2 passing (3ms)\n\n  1) adds\n\n  1 passing (2ms)\n  1 failing\n\n  1) adds:\n  no\n"
    result = run_tests(bench.project({"log.txt": log}), "--", "cat", "log.txt", counts=(3, 1, 0))
    assert messages(result) == {"adds": "no"}


def test_a_note_of_go_is_no_failure_and_a_slash_makes_no_second_test(bench):
    log = (
        "=== RUN   TestA\n=== RUN   TestA/GET_/a\n    a_test.go:1: note\n    a_test.go:2: bad\n"
        "--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/GET_/a (0.00s)\nFAIL\nFAIL\tx\t0.1s\n"
    )
    project = bench.project({"log.txt": log, "a_test.go": '\tt.Log("note")\n\tt.Error("bad")\n'})
    result = run_tests(project, "--", "cat", "log.txt", counts=(0, 1, 0))
    assert places(result) == {"TestA/GET_/a": ("a_test.go", 2)}


def test_a_folder_may_have_a_space_in_its_name(bench):
    log = "1..1\nnot ok 1 - a\na: my tests/a.c:3: main: Assertion `0' failed.\n"
    project = bench.project({"log.txt": log, "my tests/a.c": ""})
    result = run_tests(project, "--", "cat", "log.txt", counts=(0, 1, 0))
    assert places(result) == {"a": ("my tests/a.c", 3)}
