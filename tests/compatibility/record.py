"""Adds a release to `releases/`, from that release's installed program. Run it on x86-64:

    python -m tests.compatibility.record PROGRAM COMMIT

What is recorded is never made again: a test that fails on it has found a break.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.compatibility import stored, surface

_PARTS = (surface.flags, surface.settings, surface.commands, surface.server, surface.mcp)


def record(executable, commit):
    program = (os.path.abspath(executable),)
    version = subprocess.check_output([*program, "--version"], text=True).split()[-1]
    release = Path(__file__).with_name("releases") / version
    if release.exists():
        sys.exit(f"{release} exists. A release is recorded once.")
    commit = subprocess.check_output(["git", "rev-parse", commit], text=True)
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch, "release")
        made.mkdir()
        (made / "commit").write_text(commit)
        _save(made / "stored.json", stored.write(program, made / "stored.tar.gz"))
        parts = {part.__name__: part(program, Path(scratch, part.__name__)) for part in _PARTS}
        _save(made / "surface.json", parts)
        shutil.copytree(made, release)


def _save(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    record(*sys.argv[1:])
