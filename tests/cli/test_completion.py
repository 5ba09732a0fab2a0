"""Each shell, set up as the docs say, completes commands, flags and their values."""

import os
import re
import select
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from cachesvc.cli.arguments import COMMANDS
from tests.workbench import CACHESVC

README = Path(__file__).parents[2] / "README.md"
SET_UP = {
    "bash": ("bash --norc -i", 'eval "$(cachesvc completion bash)"'),
    "zsh": ("zsh -f -i", 'autoload -U compinit; compinit -uD; eval "$(cachesvc completion zsh)"'),
    "fish": ("fish --no-config -i", "cachesvc completion fish | source"),
}
TYPED = {
    "prew": "prewarm",
    "build --dry": "build --dry-run",
    "mcp --sand": "mcp --sandbox",
    "build --sandbox bub": "build --sandbox bubblewrap",
    "report --by sym": "report --by symbols",
    "report --json --against prog": "report --json --against program.elf",
    "report prog": "report program.elf",
    "build -C fol": "build -C folder",
    "token rev": "token revoke",
    "stats --dry": "stats --dry",
}
# Stands in for the command once the script is loaded, and shows the line that the shell completed.
ECHO = '#!/bin/sh\necho "ran:$*:end"\n'


@contextmanager
def terminal(project, shell):
    """Gives a function that types some keys, and waits for a pattern to show."""
    ours, theirs = os.openpty()
    path = f"{project.path}/bin:{project.bench.env['PATH']}"
    process = subprocess.Popen(
        ["setsid", "--ctty", *shell.split()],
        cwd=project.path,
        env=project.bench.env | {"PATH": path, "TERM": "dumb"},
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    )

    def enter(keys, awaited):
        os.write(ours, keys.encode() + b"\n")
        screen = ""
        while not (found := re.search(awaited, screen)):
            assert select.select([ours], [], [], 60)[0], screen
            screen += os.read(ours, 65536).decode(errors="replace")
        return found

    try:
        yield enter
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("shell", SET_UP)
def test_a_tab_completes(bench, shell):
    project = bench.project({"program.elf": "", "folder/file": "", "folly": "", "echo": ECHO})
    (project / "bin").mkdir()
    (project / "bin/cachesvc").symlink_to(CACHESVC)
    program, line = SET_UP[shell]
    assert line.rpartition("; ")[2].replace("|", r"\|") in README.read_text()
    with terminal(project, program) as enter:
        enter(f"{line}; ./echo loaded", "ran:loaded")
        (project / "echo").replace(project / "bin/cachesvc")
        completed = {typed: enter(f"cachesvc {typed}\t", "ran:(.*?)/?:end")[1] for typed in TYPED}
    assert completed == TYPED


def test_every_command_is_offered(bench):
    project = bench.project({})
    script = f"{CACHESVC} completion fish | source; complete -C 'cachesvc '"
    offered = {row.split("\t")[0] for row in project.run("fish", "-Nc", script).splitlines()}
    assert offered == set(COMMANDS)
