"""What a process inherits, and what it has to do with other processes, survives reuse."""

import pytest

from tests.pipeline.reuse.steps.projects import comment, recipe, script
from tests.pipeline.reuse.steps.series import COMMENT, outs
from tests.rebuilds import built, last_build, programs, step

pytestmark = pytest.mark.heavy

INTERRUPTS_ITSELF = """import signal, sys, time
time.sleep(0.5)  # so that the two overlap
try:
    signal.raise_signal(signal.SIGINT)
    outcome = "missed"
except KeyboardInterrupt:
    outcome = "caught"
open(sys.argv[1], "w").write(outcome + open("in").read())
"""


def test_a_step_that_signals_another_process_does_so_in_every_build(bench):
    files = {"stop.py": 'import os\nos.kill(int(open("pid").read()), 15)\n'}
    files |= recipe("sleep 30 & echo $$! > pid; python3 stop.py; wait $$!; echo $$? > out")
    assert outs(bench, files, COMMENT) == ["143", "143"]


def test_a_step_that_lists_the_processes_is_not_stored(bench):
    # A reason is given only for a Step that is slow.
    files = {"lists": script("sleep 0.06; ls /proc > list"), "closed": script("echo 1 > out")}
    project = built(bench, files | recipe("./lists", "./closed"), "-o", "out")
    project.write(comment(project))
    project.build("-o", "out", expect="miss")
    result = last_build(project)
    assert programs(result, "reused") == {"closed"}
    assert step(result, "lists")["not_stored"]


@pytest.mark.parametrize(
    ("prefix", "query", "value"),
    [
        ("ulimit -s 4096;", "ulimit -s", 4096),
        ("ulimit -n 100;", "ulimit -n", 100),
        ("nice -n 40", "nice", 19),  # the highest, wherever it starts
    ],
    ids=["stack", "open files", "niceness"],
)
def test_a_step_that_runs_again_keeps_its_limits(bench, prefix, query, value):
    files = {"ask": script(f'read word < in; echo "$({query}) $word" > out'), "in": "1\n"}
    files |= recipe(f"{prefix} ./ask")
    assert outs(bench, files, {"in": "2\n"}) == [f"{value} 1", f"{value} 2"]


def test_steps_that_run_again_side_by_side_can_be_interrupted(bench):
    # Without -I, python lists the folder while the other job writes to it, and is not closed.
    files = {"t.py": INTERRUPTS_ITSELF, "in": "1\n"}
    files |= {"Makefile": "out: a b\n\tcat a b > out\na b:\n\tpython3 -I t.py $@\n"}
    found = outs(bench, files, {"in": "2\n"}, command=("make", "-j2"))
    assert found == ["caught1 caught1", "caught2 caught2"]


def test_a_step_sees_the_folder_that_its_shell_now_came_from(bench):
    def through(folder):
        return recipe(f"cd {folder}; cd ../w; ./read")

    files = {"w/read": script('cat "$OLDPWD/v" > ../out'), "a/v": "1\n", "b/v": "2\n"}
    assert outs(bench, files | through("a"), through("b")) == ["1", "2"]
