"""A long-lived caller keeps one supervisor waiting."""

import os
import select
import signal
import subprocess
import sys
import threading

import pytest

from cachesvc.sandbox import runner


@pytest.mark.parametrize("sandbox", ["own"], indirect=True)
def test_the_next_job_takes_the_spare_unless_it_has_died(sandbox):
    runner.warm_up()
    spare = runner._spares[os.getpid()]
    runner.warm_up()
    runner.run(sandbox.job("echo $PPID", kind="none"), threading.Event(), print)
    assert int(sandbox.log) == spare.pid
    runner.warm_up()
    spare = runner._spares[os.getpid()]
    spare.kill()
    spare.wait()
    assert runner.run(sandbox.job("true", trace=True), threading.Event(), print).trace


def test_a_spare_ends_with_its_caller():
    script = (
        "import os; from cachesvc.sandbox import runner; runner.warm_up();"
        "print(runner._spares[os.getpid()].pid, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as caller:
        spare = os.pidfd_open(int(caller.stdout.readline()))
        caller.send_signal(signal.SIGKILL)
    assert select.select([spare], [], [], 30)[0]
    os.close(spare)
