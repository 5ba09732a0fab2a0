"""Asks a tool for its version and for the files that do its work."""

import os

from toolchains.ecosystems import ECOSYSTEMS
from toolchains.path_search import SYSTEM_PATH
from toolchains.records import Identity, Tool

# A choice: ample for printing a version on a loaded machine, and it ends a wrapper that hangs.
_TIMEOUT_SECONDS = 20


def identify(tool: Tool) -> Identity:
    """Only programs that an ecosystem knows by name are run; any other is just its own file."""
    path = os.pathsep.join((os.path.dirname(tool.path), *SYSTEM_PATH))
    for each in ECOSYSTEMS:
        if found := each.tools.identify(tool, lambda *words: _ask(words, path)):
            break
    else:
        found = Identity("", ())
    files = (_real_file(name, path) for name in (tool.path, *found.files))
    return Identity(found.version, tuple(dict.fromkeys(file for file in files if file)))


def _real_file(name: str, path: str) -> str | None:
    """A compiler driver answers with a bare name for a program that it would seek on PATH."""
    import shutil

    found = name if os.path.isabs(name) else shutil.which(os.path.basename(name), path=path)
    return os.path.realpath(found) if found and os.path.isfile(found) else None


def _ask(words: tuple[str, ...], path: str) -> str:
    import signal
    import subprocess

    try:
        process = subprocess.Popen(
            words,
            cwd="/",
            env={"PATH": path, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError:
        return ""
    with process:
        try:
            printed, _ = process.communicate(timeout=_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            return ""
        finally:
            if process.returncode is None:  # the whole group, since a wrapper has children
                os.killpg(process.pid, signal.SIGKILL)
    return os.fsdecode(printed).strip() if process.returncode == 0 else ""


def library_folders(compiler: str) -> tuple[str, ...]:
    """Where a C or C++ compiler keeps the libraries that it links with."""
    path = os.pathsep.join((os.path.dirname(compiler), *SYSTEM_PATH))
    listed = _ask((compiler, "-print-search-dirs"), path).partition("libraries: =")[2]
    folders = map(os.path.realpath, filter(None, listed.partition("\n")[0].split(os.pathsep)))
    return tuple(dict.fromkeys(filter(os.path.isdir, folders)))
