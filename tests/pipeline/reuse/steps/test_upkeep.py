"""What `--clean`, `verify`, `evict` and `gc` do to Steps."""

import pytest

from tests.pipeline.reuse.steps.projects import comment, recipe, script
from tests.rebuilds import built, last_build, programs, rebuild, step

OUT = ("-o", "out")
RANDOM = {"draw": script("cat /proc/sys/kernel/random/uuid > out")} | recipe("./draw")


def test_clean_and_verify_reuse_nothing(bench):
    project = built(bench, RANDOM, *OUT)
    first = (project / "out").read_text()
    verdict = project.json("verify", *OUT)
    assert (verdict["cache"]["steps"]["reused"], len(verdict["differences"])) == (0, 1)
    assert project.build("--clean", *OUT, expect="bypass")["cache"]["workspace"] == "empty"
    assert step(last_build(project), "draw")["reason"] == "clean"
    assert (project / "out").read_text() != first


@pytest.mark.heavy
def test_evict_removes_the_steps_that_a_build_replayed(bench):
    first = (built(bench, RANDOM, *OUT) / "out").read_text()
    project = bench.project(RANDOM, "second")
    project.write(comment(project))
    result = project.build(*OUT, expect="miss")
    assert (project / "out").read_text() == first
    assert project.cachesvc("evict", result["build_id"]).returncode == 0
    assert project.build(*OUT, expect="miss")["cache"]["steps"]["reused"] == 0
    assert (project / "out").read_text() != first


@pytest.mark.heavy
def test_gc_keeps_the_steps_that_fit_the_cap(bench):
    def reused_after_gc(cap):
        assert project.json("gc", "--max-size", f"{cap}MiB")["size_bytes"] <= cap << 20
        return programs(rebuild(project, comment(project), *OUT), "reused") & files.keys()

    files = {"large": script("seq 1000000 > numbers"), "small": script("echo 1 > out")}
    project = built(bench, files | recipe("./large", "./small"), *OUT)
    assert reused_after_gc(100) == {"large", "small"}
    assert reused_after_gc(3) == {"small"}
