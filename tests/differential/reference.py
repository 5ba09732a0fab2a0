"""The right answer: a plain native build of a fresh copy of the sources."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.differential.subject import File, Folder, Invocation, Message, chain

# Meson uses ccache wherever it finds it, and ccache overlooks a new header that shadows another.
_VARIABLES = {"LANG": "C.UTF-8", "CCACHE_DISABLE": "1"}


class Inputs(NamedTuple):
    sources: frozenset[tuple[str, File]]
    mounted: frozenset[tuple[str, File]]
    invocation: Invocation


class Reference(NamedTuple):
    exit_code: int
    outputs: dict[str, File | str]  # a link is its target
    messages: set[Message]
    log: str


def contents(root: Path) -> dict[str, File | str]:
    """The path of `root` is taken out of them, as compile_commands.json has it."""
    found, own = {}, os.fsencode(root)
    for folder, folders, names in os.walk(root):
        folders[:] = set(folders) - {".git"}
        for path in (Path(folder, name) for name in names if name != ".git"):
            found[str(path.relative_to(root))] = (
                os.readlink(path)
                if path.is_symlink()
                else File(
                    path.read_bytes().replace(own, b"ROOT"), bool(path.stat().st_mode & 0o100)
                )
            )
    return found


def build_natively(subject, inputs: Inputs, scratch: Path) -> Reference:
    """The mounted folder is read in place, so it must hold `inputs.mounted`."""
    with tempfile.TemporaryDirectory(dir=scratch) as place:
        copy = Folder(Path(place))
        copy.become(dict(inputs.sources))
        invocation, log = inputs.invocation, ""
        for argv in chain(invocation.exhaustive or invocation.argv):
            done = subprocess.run(
                argv,
                cwd=place,
                env=_VARIABLES
                | {"PATH": subject.path(), "HOME": str(scratch / "home")}
                | dict(invocation.environment),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                umask=0o022,
            )
            log += done.stdout.replace(f"{place}/", "")
            if done.returncode:
                break
        found = contents(copy.path)
    names = () if done.returncode else subject.outputs(found.keys() - copy.files.keys())
    outputs = {name: found[name] for name in names}
    return Reference(done.returncode, outputs, set(subject.messages(log)), log)
