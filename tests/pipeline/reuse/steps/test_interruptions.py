"""A build that is stopped leaves nothing that misleads the next."""

import contextlib
import json
import os
import signal

import pytest

from tests.pipeline.reuse.steps.projects import (
    HEADER,
    LINK,
    TWO,
    made_with,
    recipe,
    script,
)
from tests.rebuilds import built, compiled, lay_out, programs, rebuild, step
from tests.workbench import wait_until

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["cancelled", "killed"])
def test_the_build_after_an_interrupted_patch_is_right(bench, ending):
    fifo = bench.project({}, "gate") / "fifo"
    os.mkfifo(fifo)
    args = ("--mount", fifo.parent)
    project = built(bench, made_with(LINK), *args)
    project.write(HEADER | {"two.c": f'#include "{fifo}"\n'})
    process = project.start("build", "--json", *args)
    try:
        # The compiler now waits for the text of its header.
        writer = wait_until(lambda: opened_once_read(fifo))
    finally:
        process.send_signal(ending)
        out, err = process.communicate()
    os.close(writer)
    assert "Running make" not in err
    assert ending == signal.SIGKILL or json.loads(out)["status"] == "cancelled"
    assert "main.c" not in compiled(rebuild(project, TWO, *args))
    assert project.run("./app") == "32"


def opened_once_read(fifo):
    with contextlib.suppress(OSError):
        return os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)


def test_a_build_that_passes_its_time_limit_keeps_its_finished_steps(bench):
    files = {"first": script("echo 1 > a"), "second": script("echo 2 > out; sleep $(cat pause)")}
    project = lay_out(bench, files | {"pause": "600"} | recipe("./first", "./second"))
    assert project.build("-o", "out", "--timeout", "4")["status"] == "timeout"
    result = rebuild(project, {"pause": "0"}, "-o", "out")
    assert (programs(result, "reused"), step(result, "second")["outcome"]) == ({"first"}, "ran")
