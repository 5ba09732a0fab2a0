"""The program's entry point. `python -m cachesvc` is the same as `cachesvc`."""

import gc
import os
import sys


def run() -> None:
    if sys.getfilesystemencoding() != "utf-8":
        _restart_in_utf8()
    # Collecting garbage during the imports, and taking the interpreter apart afterwards, would be
    # a fifth of a hit's time. Every write is flushed as it is made. The threshold is a choice:
    # high, but not off, since a server starts here too.
    gc.set_threshold(50_000)
    from cachesvc.cli import main

    os._exit(main())


def _restart_in_utf8() -> None:
    """Keys hold text, so the bytes that a build gets for it must not depend on the locale."""
    terminal = {"PYTHONIOENCODING": sys.getfilesystemencoding()}
    argv = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
    os.execve(sys.executable, argv, terminal | os.environ | {"PYTHONUTF8": "1"})


if __name__ == "__main__":
    run()
