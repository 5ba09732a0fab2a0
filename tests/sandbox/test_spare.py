"""A long-lived caller keeps one supervisor waiting."""

import os
import select
import signal
import subprocess
import sys
import threading

import pytest

from cachesvc.sandbox import runner, spares


@pytest.mark.parametrize("sandbox", ["own"], indirect=True)
def test_the_next_job_takes_the_spare_unless_it_has_died(sandbox):
    spares.warm_up()
    spare = spares._spares[os.getpid()]
    spares.warm_up()
    runner.run(sandbox.job("echo $PPID", kind="none"), threading.Event(), print)
    assert int(sandbox.log) == spare.pid
    spares.warm_up()
    spare = spares._spares[os.getpid()]
    spare.kill()
    spare.wait()
    assert runner.run(sandbox.job("true", trace=True), threading.Event(), print).trace


def test_a_spare_ends_with_its_caller():
    script = (
        "import os; from cachesvc.sandbox import spares; spares.warm_up();"
        "print(spares._spares[os.getpid()].pid, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as caller:
        spare = os.pidfd_open(int(caller.stdout.readline()))
        caller.send_signal(signal.SIGKILL)
    assert select.select([spare], [], [], 30)[0]
    os.close(spare)
