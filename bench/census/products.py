"""What a build has made, in a form that is equal for two right builds in different folders."""

import fnmatch
import os
import re
import subprocess
import tempfile
import zipfile
from collections.abc import Collection
from pathlib import Path

_WORKING_FOLDERS = {".git", "CMakeFiles", "meson-private", "node_modules", "deps", "incremental"}
_OBJECTS = (".o", ".lo")


def files_in(place: Path) -> set[str]:
    found = set[str]()
    for folder, inner, names in os.walk(place):
        inner[:] = [name for name in inner if name not in _WORKING_FOLDERS]
        found.update(os.path.relpath(f"{folder}/{name}", place) for name in names)
    return found - {".git"}  # a file in a linked worktree


def products(place: Path, names: Collection[str], verbatim: str) -> dict[str, object]:
    """Programs, libraries and links to them, wheels, and the files that `verbatim` matches."""
    found: dict[str, object] = {}
    wheels = [name for name in names if name.endswith(".whl")]
    for name in wheels or names:  # what lies beside a wheel is its backend's scratch
        path = place / name
        if not path.is_file() or name.endswith(_OBJECTS):
            continue
        content = path.read_bytes()
        if content.startswith((b"\x7fELF", b"!<arch>")):
            found[name] = _interface(path)
        elif name.endswith(".whl"):
            found |= {f"{name}:{member}": each for member, each in _members(path).items()}
        elif fnmatch.fnmatch(name, verbatim):
            found[name] = content
    return found


def _members(wheel: Path) -> dict[str, object]:
    """RECORD holds the hashes of the extensions, whose debug information names their folder."""
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
        names = [name for name in archive.namelist() if not name.endswith(".dist-info/RECORD")]
        return products(Path(folder), names, "*")


def _interface(path: Path) -> list[str]:
    """Its libraries and symbols. Hashes of the crate's path in Rust's names are left out."""
    script = 'readelf -d "$0" | grep -E "NEEDED|SONAME"; nm -gj "$0"; nm -Dj "$0"'
    done = subprocess.run(["sh", "-c", script, path.name], cwd=path.parent, capture_output=True)
    lines = done.stdout.decode(errors="replace").split("\n")
    return sorted({re.sub(r"17h\w{16}E|\S+\.rcgu\.o:", "", line) for line in lines})
