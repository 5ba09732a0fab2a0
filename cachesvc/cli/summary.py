"""A pre-warm as Markdown, for a CI job's summary."""

import contextlib
from collections.abc import Sequence
from typing import TextIO

from cachesvc.cli.markdown import code, comment
from cachesvc.cli.views.builds import prewarm_verdict
from cachesvc.model.answers import Prewarmed
from cachesvc.model.errors import CachesvcError
from cachesvc.model.findings import ReportRequest
from cachesvc.model.request import Request
from cachesvc.service import Service

_MOST_CHARACTERS = 900_000  # GitHub drops a summary of over 1 MiB
_LONGEST_REASON = 300  # a choice: a few lines of a table's cell


def opened(path: str | None, base: str | None) -> contextlib.AbstractContextManager[TextIO | None]:
    """Before the builds, so that a wrong path costs no time."""
    if not path:
        if base:
            raise CachesvcError("usage", "--base is for the summary.", hint="Add --summary FILE.")
        return contextlib.nullcontext()
    try:
        return open(path, "a", encoding="utf-8")
    except OSError as error:
        raise CachesvcError("usage", f"Cannot write {path}: {error.strerror}.") from error


def markdown(
    service: Service, request: Request, done: Sequence[Prewarmed], base: str | None, pushed: bool
) -> str:
    text = "## cachesvc prewarm\n\n| Ref | Commit | Result | |\n|---|---|---|---|\n"
    for each in done:
        result = each.result
        commit = code(each.commit[:10]) if each.commit else ""
        reason = "" if result.status == "success" else code(result.summary[:_LONGEST_REASON])
        verdict = prewarm_verdict(result, pushed).text
        # A bar ends a cell even in a code span, and a stranger may have named the branch.
        cells = (cell.replace("|", "\\|") for cell in (_title(each), commit, verdict, reason))
        text += f"| {' | '.join(cells)} |\n"
    is_cancelled = any(each.result.status == "cancelled" for each in done)
    for each in done if base and not is_cancelled else ():
        if each.result.has_outputs and (each.ref or "") != base and len(text) < _MOST_CHARACTERS:
            text += "\n" + _difference(service, request, each, base)
    return text


def _difference(service: Service, request: Request, each: Prewarmed, base: str | None) -> str:
    result = each.result
    if result.build_id is None:  # the remote had it, so its outputs are not here yet
        refs, targets = ([name] if name else [] for name in (each.commit, each.target))
        (again,) = service.prewarm(request, refs, targets)
        result = again.result
    wanted = ReportRequest(request.directory, None, result.build_id, None, "symbols", base, 10)
    try:
        if not result.has_outputs:
            raise CachesvcError("no_artifacts", result.summary)
        return comment(service.report(wanted), _title(each))
    except CachesvcError as error:
        return f"### {_title(each)}\n\nNot compared: {code(str(error)[:_LONGEST_REASON])}\n"


def _title(each: Prewarmed) -> str:
    return " ".join(code(name) for name in (each.ref or "(checkout)", each.target) if name)
