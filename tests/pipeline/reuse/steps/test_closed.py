"""A Step with more to it than its key, Observations and effects always runs, and says why."""

import pytest

from tests.pipeline.reuse.steps.projects import recipe, script
from tests.rebuilds import built, programs, rebuild, step

# By name: what the program does, the line that runs it, and words of the reason.
OPEN = {
    "links": ("echo a > a; ln a b", "./links", "several links"),
    "piped": ("cat > c", "echo c | ./piped", "a pipe to read"),
    "daemon": ("sleep 60 >/dev/null 2>&1 &", "./daemon", "outlived it"),
    "signal": ("sh -c 'kill -9 $$'; true", "./signal", "a signal ended"),
}


def test_a_step_that_is_not_closed_is_not_stored(bench):
    # A reason is given only for a Step that is slow.
    files = {name: script(f"sleep 0.06; {body}") for name, (body, _, _) in OPEN.items()}
    files |= {"closed": script("cat a b c > out")}
    lines = [line for _, line, _ in OPEN.values()]
    project = built(bench, files | recipe(*lines, "./closed"), "-o", "out")
    # The shell around a pipe is closed, so it is given another line.
    result = rebuild(
        project, recipe(*(line.replace("|", " |") for line in lines), "./closed"), "-o", "out"
    )
    assert programs(result, "reused") == {"closed"}
    for name, (_, _, reason) in OPEN.items():
        assert reason in step(result, name)["not_stored"]
    assert "not stored, as a process outlived it" in project.cachesvc("show", "--steps").stdout


@pytest.mark.heavy
@pytest.mark.parametrize(
    "lines",
    [
        ("echo 0 > a; ln a b", "./work in a", "cat b > out"),
        ("cat in | ./work /dev/stdin out",),
        ("./work in a & sleep 0.01; echo 0 > b; wait; cat a b > out",),
    ],
    ids=["through another link", "through a pipe", "from the background"],
)
def test_an_edit_reaches_the_output(bench, lines):
    files = {"work": script("cat $1 > $2"), "in": "1\n"}
    project = built(bench, files | recipe(*lines), "-o", "out")
    rebuild(project, {"in": "2\n"}, "-o", "out")
    assert (project / "out").read_text().startswith("2\n")
