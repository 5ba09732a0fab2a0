"""Build each project natively and with cachesvc, and print a Markdown table of how they compare.

Ratios are of processor time, which depends little on what else the machine does.
"""

import argparse
import contextlib
import ctypes
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bench.census.products import files_in, products
from bench.census.subjects import SUBJECTS, Subject
from bench.projects import DOWNLOADS, GIT, checkout
from bench.tools import CommandLine

Verdict = Literal["right", "differs, with a note", "differs in silence", "fails", "fails natively"]

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_FOR_A_COMMAND = 900  # a choice: many times what the slowest project takes
# Each edit must show in the products, or a stale one would pass.
_EDITS = {
    ".rs": "/// Edited.\npub static EDITED: u8 = 1;",
    ".go": 'func init() { println("edited") }',
    ".js": "window.edited = 1;",
    ".pyx": "cdef public int edited = 1",
    ".ts": ";(Math as any).edited = 1;",
}
_EDIT_OF_C = '__attribute__((used, visibility("default"))) int edited = 1;'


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
    # So that the time of a container's processes counts, whoever was their parent.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    print("| Project | Built with | Result | Second worktree | Cold | Edit |\n" + "|---" * 6 + "|")
    verdicts = Counter[Verdict]()
    for subject in (each for each in SUBJECTS if each.name in chosen):
        work = Path(tempfile.mkdtemp(prefix=f"{subject.name}-", dir=DOWNLOADS))
        row = _survey(subject, work)
        if (row.verdict, row.second_worktree) == ("right", "hit"):
            shutil.rmtree(work)
        else:
            print(f"Kept {work}", file=sys.stderr)
        verdicts[row.verdict] += 1
        result = f"{row.verdict}: {row.detail}" if row.detail else row.verdict
        print(f"| {' | '.join((subject.name, subject.kind, result, *row[2:]))} |", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return int(bool(verdicts["differs in silence"]))


def _survey(subject: Subject, work: Path) -> Row:
    theirs = checkout(subject.source(), work / "native" / subject.name, {})
    ours = checkout(subject.source(), work / "ours" / subject.name, {})
    second = work / "second" / subject.name
    subprocess.run([*GIT, "worktree", "add", "-q", "-b", "second", second], cwd=ours, check=True)
    sources, cli = files_in(theirs), CommandLine(work / "store")

    def made(place: Path) -> dict[str, object]:
        found = products(place, files_in(place) - sources, subject.verbatim)
        if subject.smoke and found:
            done = _timed(subject.smoke, place)[1]
            found["what it prints"] = done.returncode, done.stdout
        return found

    whole = " && ".join(filter(None, (subject.setup, subject.build)))
    native_cold, done = _timed(whole, theirs)
    if done.returncode:
        return Row("fails natively", _last_line(done.stdout))
    if not (before := made(theirs)):
        return Row("fails natively", "it makes no program, library or bundle")
    cold, result = _build(cli, ours)
    rows = [_compared(before, made(ours), result)]
    if rows[0].verdict == "fails":
        return rows[0]
    result = _build(cli, second)[1]
    rows.append(_compared(before, made(second), result))
    outcome = result["cache"]["outcome"]
    for place in (theirs, ours):
        edited = min(place.glob(subject.edited))
        with edited.open("a") as file:
            file.write(f"\n{_EDITS.get(edited.suffix, _EDIT_OF_C)}\n")
    native_edit, done = _timed(subject.build, theirs)
    if done.returncode or (after := made(theirs)) == before:
        return Row("fails natively", "the edit does not reach its products")
    edit, result = _build(cli, ours)
    if made(ours) != after:  # a native build may pack what the one before it left
        subprocess.run([*GIT, "clean", "-xdfq"], cwd=theirs, check=True)
        _timed(whole, theirs)
    rows.append(_compared(made(theirs), made(ours), result))
    worst = max(rows, key=lambda row: (row.verdict == "differs in silence", row.verdict != "right"))
    return Row(*worst[:2], outcome, f"{cold / native_cold:.2f}x", f"{edit / native_edit:.2f}x")


def _compared(native: dict[str, object], cached: dict[str, object], result: dict[str, Any]) -> Row:
    if result["status"] != "success":
        return Row("fails", _last_line(result["summary"]))
    for name in sorted({*native, *cached}):
        if native.get(name) != cached.get(name):
            how = (
                "is missing" if name not in cached else "differs" if name in native else "is extra"
            )
            return Row(
                "differs, with a note" if result["notes"] else "differs in silence", f"{name} {how}"
            )
    return Row("right")


def _build(cli: CommandLine, place: Path) -> tuple[float, dict[str, Any]]:
    seconds, done = _timed(f"{cli.program} build --json 2>/dev/null", place, cli.env)
    with (place.parents[1] / "results.json").open("a") as results:
        results.write(done.stdout)
    stopped = {"status": "stopped", "summary": "no result", "cache": {"outcome": "miss"}}
    return seconds, json.loads(done.stdout) if done.stdout else stopped


def _timed(
    command: str, place: Path, more: dict[str, str] | None = None
) -> tuple[float, "subprocess.CompletedProcess[str]"]:
    """With the caller's own PATH and settings, as a user would run it."""
    start = _processor_seconds()
    done = subprocess.run(
        ["timeout", str(_SECONDS_FOR_A_COMMAND), "sh", "-c", command],
        cwd=place,
        env=os.environ | (more or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    return _processor_seconds() - start, done


def _processor_seconds() -> float:
    """Of all descendants, once they have ended."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].replace("|", "/")[:150]
