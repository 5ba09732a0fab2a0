"""Reads the errors and warnings of tsc, esbuild and Vite."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from toolchains.log_parser import LogContext, LogParser
from toolchains.log_paths import MAX_LINE_LENGTH, LogPaths
from toolchains.node.command_lines import FOLDER_CHANGE
from toolchains.records import Diagnostic, Severity

_SIGNS_OF_USE = ("error TS", " [ERROR] ", " [WARNING] ", "╭─[", ": ERROR: ")
_MAX_REASONS = 20  # a choice: tsc explains a mismatch with a line for each level of the type


def diagnostics(text: str, context: LogContext) -> list[Diagnostic]:
    """npm and Yarn name a workspace's folder only after its errors, so those wait for that."""
    if not any(sign in text for sign in _SIGNS_OF_USE):
        return []
    paths, found, waiting = LogPaths(context), list[Diagnostic](), list[Diagnostic]()

    def place_waiting(*folders: str) -> None:
        for folder in folders:
            paths.enter(folder)
        found.extend(each._replace(file=each.file and paths.file(each.file)) for each in waiting)
        for folder in folders:
            paths.leave(folder)
        waiting.clear()

    lines = [line[:MAX_LINE_LENGTH] for line in text.split("\n")]
    for number, line in enumerate(lines):
        # pnpm puts the workspace's folder and the script before each line.
        label = re.match(r"([\w@./-]+) [\w:-]+: ", line)
        prefix = label[0] if label and context.exists(f"{label[1]}/package.json") else ""
        after = (lines[n].removeprefix(prefix) for n in range(number + 1, len(lines)))
        if message := _message(line.removeprefix(prefix), after):
            waiting.append(message._replace(message=paths.without_workspace(message.message)))
            if label and prefix:
                place_waiting(f"{context.workspace}/{label[1]}")
        elif failed := re.match(r"(?:npm (?:error|ERR!) path|Directory:) (/.*)", line):
            place_waiting(failed[1])
        elif (
            line.startswith("> ") or "Entering directory" in line or "cd " in line or " --" in line
        ):
            place_waiting()
            named = re.findall(r"^> \S+@\S* \S+ (/.*)|Entering directory [`'](.*)'", line)
            for folder in (*map("".join, named), *re.findall(FOLDER_CHANGE, line)):
                paths.enter(folder)
    place_waiting()
    return found


def without_own_messages(log: str) -> str:
    """Also less the echo from esbuild's launcher."""
    if "✘" not in log and "▲" not in log and ": ERROR: " not in log:
        return log
    esbuild = r"[✘▲] \[(?:ERROR|WARNING)\] |Error: Command failed: \S+/esbuild "
    return re.sub(rf"(?m)^.*(?:{esbuild}|\.[cm]?[jt]sx?:\d+:\d+: ERROR: ).*", "", log)


def _message(line: str, after: Iterator[str]) -> Diagnostic | None:
    """One of tsc, esbuild or Vite that starts on this line."""
    if "error TS" in line:
        tsc = re.match(r"(?:(\S.*?)[(:](\d+)[,:](\d+)(?:\):| -) )?error (TS\d+): (.*)", line)
        if tsc is None:
            return None
        reasons = takewhile(lambda each: each.startswith("  "), islice(after, _MAX_REASONS))
        words = " ".join(each.strip() for each in (tsc[5], *reasons))
        row, column = (int(tsc[2]), int(tsc[3])) if tsc[1] else (None, None)
        return Diagnostic("error", tsc[1], row, column, tsc[4], words, None)
    if esbuild := re.match(r"[✘▲] \[(ERROR|WARNING)\] (.*?)(?: \[([\w -]+)\])?$", line):
        place = re.fullmatch(r"\n {4}(\S.*):(\d+):(\d+):", "\n".join(islice(after, 2)))
        file, row, column = (place[1], int(place[2]), int(place[3]) + 1) if place else (None,) * 3
        severity: Severity = "error" if esbuild[1] == "ERROR" else "warning"
        return Diagnostic(severity, file, row, column, esbuild[3], esbuild[2], None)
    if ": ERROR: " in line and (
        vite := re.match(r"(\S+\.[cm]?[jt]sx?):(\d+):(\d+): ERROR: (.*)", line)
    ):
        return Diagnostic("error", vite[1], int(vite[2]), int(vite[3]) + 1, None, vite[4], None)
    # Vite 8 indents the errors that end a build.
    rolldown = re.match(r"( *)\[([\w:-]+)\] (Error: )?(?:Warning: )?(.*)", line)
    if rolldown and (place := re.match(r" *╭─\[ ?(.*):(\d+):(\d+) ?\]", next(after, ""))):
        severity = "error" if rolldown[1] or rolldown[3] else "warning"
        row, column = int(place[2]), int(place[3])
        return Diagnostic(severity, place[1], row, column, rolldown[2], rolldown[4], None)
    return None


PARSER = LogParser(diagnostics, without_own_messages)
