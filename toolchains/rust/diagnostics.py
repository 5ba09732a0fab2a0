"""Reads the errors and warnings of cargo and rustc."""

import posixpath
import re

from toolchains.log_parser import LogContext, LogParser
from toolchains.log_paths import MAX_LINE_LENGTH, LogPaths
from toolchains.project_paths import upwards
from toolchains.records import Diagnostic, Severity

_HEADING = r"(error|warning)(?:\[(\w+)\])?: (.*)"
_SUMMARIES = (
    r"could not (?:compile|document) |aborting due to |build failed, waiting|\d+ warnings? emitted"
    r"|`.*` \(.*\) generated \d+ warning|linking with |test failed, to rerun"
)


def _is_rust_log(text: str) -> bool:
    signs = (".rs:", "Cargo.toml", "could not compile `", "custom build command", "   Compiling ")
    return any(sign in text for sign in (*signs, "\nCaused by:\n", "offline mode (--offline)"))


def without_own_messages(text: str) -> str:
    if not _is_rust_log(text):
        return text
    # What a linker said is quoted in a note, and reads as it does in a C build.
    text = re.sub(r"(?m)^(?:  = note: | {10})(?=\S*(?:ld|lld|mold): |>>> )", "", text)
    return re.sub(r"(?m)^(?:error|warning): .*$", "", text)


def diagnostics(text: str, context: LogContext) -> list[Diagnostic]:
    if not _is_rust_log(text):
        return []
    paths = LogPaths(context)
    # rustc runs in the root of its workspace, and cargo does not say where that is.
    roots = [posixpath.dirname(path) for path in reversed(context.named("Cargo.toml"))]
    for folder in (*roots, *reversed([*upwards(context.directory)])):
        paths.enter(f"{context.workspace}/{folder}")
    found: list[Diagnostic] = []
    for block in re.split(r"\n(?=(?:error|warning)[:\[])", text):
        if not (heading := re.match(_HEADING, block)) or re.match(_SUMMARIES, heading[3]):
            continue
        severity: Severity = "error" if heading[1] == "error" else "warning"
        lint = re.search(r"(?m)^ += note: `#\[(?:warn|deny|forbid)\(([\w:]+)\)\]`", block)
        code, message = heading[2] or (lint[1] if lint else None), heading[3]
        if place := re.match(r".*\n(?: .*\n)*? *--> (.+):(\d{1,9}):(\d{1,9})$", block, re.M):
            path, line = place[1], int(place[2])
            if quote := re.search(rf"(?m)^ *{line} \|(.*)", block):
                paths.prefer_folder_by_quote(path, line, quote[1])
            where = (paths.file(path), line, int(place[3]))
            found.append(
                Diagnostic(
                    severity, *where, code, paths.without_workspace(message[:MAX_LINE_LENGTH]), None
                )
            )
            continue
        causes = re.findall(r"\nCaused by:\n +(.*)|\n +thread .* (panicked at .*\n.*)", block)
        message = " ".join(": ".join((message, *map("".join, causes))).split())[:MAX_LINE_LENGTH]
        found.append(
            Diagnostic(severity, None, None, None, code, paths.without_workspace(message), None)
        )
    return found


PARSER = LogParser(diagnostics, without_own_messages)
