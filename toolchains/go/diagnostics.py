"""Reads the errors and warnings of go and its compilers."""

import os
import posixpath
import re

from toolchains.go.manifests import directives
from toolchains.log_parser import LogContext, LogParser
from toolchains.log_paths import MAX_LINE_LENGTH, LogPaths
from toolchains.project_paths import upwards
from toolchains.records import Diagnostic

_PLACE = r"(?:vet: )?([^\s:][^:]*(?:\.go|\.s|go\.mod|go\.work)):(\d{1,9})(?::(\d{1,9}))?: (.*)"
_PROGRESS = ("downloading ", "finding ", "found ", "added ", "upgraded ", "errors parsing ")


def diagnostics(text: str, context: LogContext) -> list[Diagnostic]:
    if not any(sign in text for sign in (".go:", "go: ", "go.mod:", "\n\timports ")):
        return []
    paths = LogPaths(context)
    # Paths start from wherever go was run, and a script does not say where that is.
    modules: dict[str, str] = {}
    for path in reversed(context.named("go.mod")):
        paths.enter(folder := f"{context.workspace}/{posixpath.dirname(path)}")
        modules |= {w[0]: folder for w in directives(os.fsencode(context.read(path)), "module")}
    paths.enter(".")
    found, package = [], None
    # A tab continues a message.
    for line in (each[:MAX_LINE_LENGTH] for each in text.replace("\n\t", " ").splitlines()):
        if line.startswith("# "):
            name = "".join(line.split()[1:2])
            module = next((up for up in upwards(name) if up in modules), None)
            package = module and modules[module] + name.removeprefix(module)
        elif (place := re.match(_PLACE, line)) and not re.match(
            r"(?:fatal )?(?:error|warning|note): |(?:can|cannot) inline |inlining call |leaking "
            r"|moved to heap|.* (?:does not escape|escapes to heap)$",
            place[4],
        ):
            file = package and paths.existing(f"{package}/{posixpath.basename(place[1])}")
            where = (file or paths.file(place[1]), int(place[2]), int(place[3] or 0) or None)
            found.append(Diagnostic("error", *where, None, paths.without_workspace(place[4]), None))
        elif re.match(r"package \S+ imports ", line):  # a cycle, or a package with no files
            found.append(
                Diagnostic("error", None, None, None, None, paths.without_workspace(line), None)
            )
        elif line.startswith("go: ") and not line[4:].startswith(_PROGRESS):
            message = paths.without_workspace(line[4:].removeprefix("warning: "))
            is_warning = line.startswith("go: warning: ")
            found.append(
                Diagnostic(
                    "warning" if is_warning else "error", None, None, None, None, message, None
                )
            )
    return found


PARSER = LogParser(diagnostics)
