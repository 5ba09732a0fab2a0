"""Build each project natively and with cachesvc, and print a Markdown table of how they compare."""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bench.census.subjects import SUBJECTS, Subject
from bench.projects import DOWNLOADS, GIT, checkout
from bench.tools import CommandLine

Verdict = Literal["right", "differs, with a note", "differs in silence", "fails", "fails natively"]

_WORKING_FOLDERS = {".git", "CMakeFiles", "meson-private", "node_modules", "deps", "incremental"}
_NEW_NAME = {".rs": "pub fn edited() {}", ".go": "var Edited = 1", ".js": "window.edited = 1;"}
_NEW_NAME[".ts"] = "console.log('edited');"


class Row(NamedTuple):
    verdict: Verdict
    detail: str = ""
    second_worktree: str = ""
    cold: str = ""
    edit: str = ""


def main(arguments: list[str]) -> int:
    names = [each.name for each in SUBJECTS]
    parser = argparse.ArgumentParser(prog="python -m bench census", description=__doc__)
    parser.add_argument("projects", nargs="*", help=f"by default all: {', '.join(names)}")
    chosen = parser.parse_args(arguments).projects or names
    if unknown := [name for name in chosen if name not in names]:
        parser.error(f"no project is named {unknown[0]}")
    print("| Project | Built with | Result | Second worktree | Cold | Edit |\n" + "|---" * 6 + "|")
    verdicts = Counter[Verdict]()
    for subject in (each for each in SUBJECTS if each.name in chosen):
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as work:
            row = _survey(subject, Path(work))
        verdicts[row.verdict] += 1
        result = f"{row.verdict}: {row.detail}" if row.detail else row.verdict
        print(f"| {' | '.join((subject.name, subject.kind, result, *row[2:]))} |", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return int(bool(verdicts["differs in silence"]))


def _survey(subject: Subject, work: Path) -> Row:
    theirs = checkout(subject.source(), work / "native" / subject.name, {})
    ours = checkout(subject.source(), work / "ours" / subject.name, {})
    sources, cli = set(_files(theirs)), CommandLine(work / "store")
    native_cold, done = _timed(" && ".join(filter(None, (subject.setup, subject.build))), theirs)
    if done.returncode:
        return Row("fails natively", _last_line(done.stdout))
    cold, result = _build(cli, ours)
    if result["status"] != "success":
        return Row("fails", _last_line(result["summary"]))
    verdict = _compared(subject, theirs, ours, sources, result)
    subprocess.run([*GIT, "worktree", "add", "-q", work / "second"], cwd=ours, check=True)
    second = _build(cli, work / "second")[1]["cache"]["outcome"]
    for place in (theirs, ours):
        edited = min(place.glob(subject.edited))
        with edited.open("a") as file:
            file.write(f"\n{_NEW_NAME.get(edited.suffix, 'extern int edited; int edited = 1;')}\n")
    native_edit = _timed(subject.build, theirs)[0]
    edit, result = _build(cli, ours)
    if verdict.verdict == "right":
        verdict = _compared(subject, theirs, ours, sources, result)
    return Row(*verdict[:2], second, f"{cold / native_cold:.2f}x", f"{edit / native_edit:.2f}x")


def _compared(
    subject: Subject, theirs: Path, ours: Path, sources: set[str], result: dict[str, Any]
) -> Row:
    native, cached = (_products(subject, place, sources) for place in (theirs, ours))
    if not native:
        return Row("fails natively", "it makes no program, library or bundle")
    for name in sorted({*native, *cached}):
        if native.get(name) != cached.get(name):
            how = (
                "is missing" if name not in cached else "differs" if name in native else "is extra"
            )
            return Row(
                "differs, with a note" if result["notes"] else "differs in silence", f"{name} {how}"
            )
    return Row("right")


def _products(subject: Subject, place: Path, sources: set[str]) -> dict[str, object]:
    """What can be compared of each: its libraries and names, its members, or its bytes."""
    found: dict[str, object] = {}
    for name in set(_files(place)) - sources:
        path = place / name
        if path.is_symlink():
            continue
        with path.open("rb") as file:
            is_compiled = file.read(8).startswith((b"\x7fELF", b"!<arch>"))
        if name.endswith(".whl"):
            found[name] = sorted(zipfile.ZipFile(path).namelist())
        elif "Vite" in subject.kind and name.startswith("dist/"):
            found[name] = path.read_bytes()
        elif is_compiled and subject.kind != "Python" and not name.endswith((".o", ".lo")):
            found[name] = _interface(path)
    if subject.smoke and found:
        done = _timed(subject.smoke, place)[1]
        found["what it prints"] = done.returncode, done.stdout
    return found


def _interface(path: Path) -> list[str]:
    """Rust's names end in a hash of the crate's path, which is left out."""
    text = _timed(f"readelf -d {path.name} | grep NEEDED; nm -gj {path.name}", path.parent)[
        1
    ].stdout
    return sorted({re.sub(r"17h\w{16}E|\w+\.\w+\.rcgu\.o:", "", line) for line in text.split("\n")})


def _files(place: Path) -> list[str]:
    found = []
    for folder, inner, names in os.walk(place):
        inner[:] = [name for name in inner if name not in _WORKING_FOLDERS]
        found += (os.path.relpath(f"{folder}/{name}", place) for name in names)
    return found


def _build(cli: CommandLine, place: Path) -> tuple[float, dict[str, Any]]:
    seconds, done = _timed(f"{cli.program} build --json 2>/dev/null", place, cli.env)
    return seconds, json.loads(done.stdout)


def _timed(
    command: str, place: Path, more: dict[str, str] | None = None
) -> tuple[float, "subprocess.CompletedProcess[str]"]:
    """With the caller's own PATH and settings, as a user would run it."""
    start = time.perf_counter()
    done = subprocess.run(
        command,
        shell=True,
        cwd=place,
        env=os.environ | (more or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    return time.perf_counter() - start, done


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].replace("|", "/")[:150]
