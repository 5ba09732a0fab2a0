"""Runs the installed command on a pseudo-terminal."""

import contextlib
import os
import re
import subprocess
import termios

from tests.workbench import CACHESVC


def on_terminal(project, *args, env=None, columns=100):
    """All that reached the terminal, from stdout and stderr, with its escape sequences."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (40, columns))
    process = subprocess.Popen(
        [CACHESVC, *args],
        cwd=project.path,
        env=project.bench.env | {"TERM": "xterm-256color"} | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    data = b""
    with contextlib.suppress(OSError):  # EIO is how a terminal ends
        while chunk := os.read(ours, 65536):
            data += chunk
    os.close(ours)
    process.wait(timeout=60)
    screen = data.decode().replace("\r\n", "\n")
    assert "Traceback" not in screen, screen
    return screen


def visible(screen):
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", screen)
