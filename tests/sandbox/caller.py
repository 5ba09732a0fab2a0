"""A process that calls the sandbox: `caller.py JOB RESULT`, both pickles. The log is echoed."""

import os
import pickle
import signal
import sys
import threading
from functools import partial
from pathlib import Path

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.execute.jobs import carry_out
from cachesvc.sandbox import health, runner
from cachesvc.sandbox.landlock import kernel
from cachesvc.sandbox.spec import Limits

if __name__ == "__main__":
    cancel = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: cancel.set())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.umask(0o077)
    os.dup2(0, 77)  # a descriptor that must not reach the build
    request = pickle.loads(Path(sys.argv[1]).read_bytes())
    try:
        if isinstance(request, Limits):
            result = health.checks(request)
        elif request.steady:
            if version := os.environ.get("LANDLOCK_VERSION"):
                kernel.version = partial(min, kernel.version(), int(version))
            result = carry_out(request, cancel, lambda chunk: os.write(1, chunk))
        else:
            result = runner.run(request, cancel, lambda chunk: os.write(1, chunk))
    except CachesvcError as error:
        result = error.problem
    except KeyboardInterrupt:
        result = "interrupted"
    Path(sys.argv[2]).write_bytes(pickle.dumps(result))
