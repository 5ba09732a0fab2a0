"""The right answer: a plain native build of a fresh copy of the sources."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.differential.subject import File, Folder, Invocation, Message


class Inputs(NamedTuple):
    sources: frozenset[tuple[str, File]]
    mounted: frozenset[tuple[str, File]]
    invocation: Invocation


class Reference(NamedTuple):
    exit_code: int
    outputs: dict[str, File | str]  # a link is its target
    messages: set[Message]


def contents(root: Path) -> dict[str, File | str]:
    found = {}
    for folder, folders, names in os.walk(root):
        folders[:] = set(folders) - {".git"}
        for path in (Path(folder, name) for name in names if name != ".git"):
            found[str(path.relative_to(root))] = (
                os.readlink(path)
                if path.is_symlink()
                else File(path.read_bytes(), bool(path.stat().st_mode & 0o100))
            )
    return found


def build_natively(subject, inputs: Inputs, scratch: Path) -> Reference:
    """The mounted folder is read in place, so it must hold `inputs.mounted`."""
    with tempfile.TemporaryDirectory(dir=scratch) as place:
        copy = Folder(Path(place))
        copy.become(dict(inputs.sources))
        done = subprocess.run(
            inputs.invocation.argv,
            cwd=place,
            env={"PATH": subject.path(), "LANG": "C.UTF-8", "HOME": str(scratch / "home")}
            | dict(inputs.invocation.environment),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        found = contents(copy.path)
    names = () if done.returncode else subject.outputs(found.keys() - copy.files.keys())
    return Reference(
        done.returncode, {name: found[name] for name in names}, set(subject.messages(done.stdout))
    )
