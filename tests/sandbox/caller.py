"""A process that calls the sandbox: `caller.py JOB RESULT`, both pickles. The log is echoed."""

import os
import pickle
import signal
import sys
import threading
from pathlib import Path

from cachesvc.model.errors import CachesvcError
from cachesvc.sandbox import health, runner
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
        else:
            result = runner.run(request, cancel, lambda chunk: os.write(1, chunk))
    except CachesvcError as error:
        result = error.problem
    except KeyboardInterrupt:
        result = "interrupted"
    Path(sys.argv[2]).write_bytes(pickle.dumps(result))
