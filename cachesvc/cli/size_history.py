"""`cachesvc report --history`: a table of sizes by commit, and the largest jumps."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing

from cachesvc.cli import html, markdown
from cachesvc.cli.page import Answer, Bar, Log, Page, Span, Table, span
from cachesvc.cli.progress import Progress
from cachesvc.cli.views.cells import change
from cachesvc.model.errors import CachesvcError
from cachesvc.model.findings import ReportRequest
from cachesvc.model.request import Stage
from cachesvc.model.result import CANCELLED_EXIT, as_json
from cachesvc.model.size_history import History, HistoryCommit
from cachesvc.model.units import format_size
from cachesvc.service import Service

_MEASURES = {
    "Memory": "memory_size",
    "Flash": "flash_size",
    "RAM": "ram_size",
    "Gzip": "compressed_size",
}
_LONGEST_SUBJECT = 60  # a choice: git's custom is 50


class _Commits(Progress):
    """A line for each commit. The commands of hundreds of builds would bury them."""

    def progress(self, stage: Stage, message: str) -> None:
        if stage != "run":
            super().progress(stage, message)


def answer(service: Service, options: Namespace, request: ReportRequest) -> Answer:
    request = _checked(request, options)
    path = options.html is not None and html.checked_path(options.html, request.directory)
    with closing(_Commits(with_log=False)) as progress:
        history = service.size_history(request, options.history, progress)
    data, title = as_json(history), f"Sizes over {options.history}"
    if path:
        from cachesvc.pages.history import document

        found = html.written(path, options.html, document(history, title))
    elif options.markdown:
        text = _comment(history, options.history)
        found = Answer(data | {"markdown": text}, [Log(text)], skip_rich=True)
    else:
        found = Answer(data, _page(history))
    return found._replace(status=CANCELLED_EXIT if history.cancelled else 0)


def _checked(request: ReportRequest, options: Namespace) -> ReportRequest:
    """A file stands for the artifact of that path."""
    if options.markdown and options.html is not None:
        raise CachesvcError("usage", "--markdown and --html were both given.", hint="Choose one.")
    plain = ReportRequest(request.directory, request.file, request.build_id, request.artifact)
    if request != plain or (request.file and request.artifact) or options.sbom:
        message = "--history takes one artifact or build, --markdown, --html and --json."
        hint = "To look into one commit, give its build to `cachesvc report`."
        raise CachesvcError("usage", message, hint=hint)
    return plain._replace(file=None, artifact=request.file or request.artifact)


def _page(history: History) -> Page:
    yield _sizes(history)
    if jumps := _jumps(history):
        yield []
        yield jumps
    remarks = [(Span(each.commit[:10], "red"), each.failure) for each in history.commits]
    remarks += ((Span("note", "yellow"), note) for note in history.notes)
    for index, (label, text) in enumerate(each for each in remarks if each[1]):
        yield from [[]] * (not index)
        yield [label, ": ", text or ""]


def _total(commit: HistoryCommit, field: str) -> int:
    return sum(getattr(each, field) or 0 for each in commit.artifacts)


def _sizes(history: History) -> Table:
    """The sums over all artifacts, in each measure that some artifact has."""
    commits = history.commits
    shown = {k: v for k, v in _MEASURES.items() if any(_total(each, v) for each in commits)}
    if "Flash" in shown:
        shown.pop("Memory", None)
    largest = max(_total(each, "size") for each in commits) or 1
    rows = []
    for each in commits:
        size = _total(each, "size")
        cells: tuple[str | Span | Bar, ...] = (
            format_size(size),
            change(each.size_delta),
            Bar(((size / largest, "cyan"),)),
            *(format_size(_total(each, field)) for field in shown.values()),
        )
        if each.failure:
            cells = (Span("failed", "red"), "", Bar(()), *[""] * len(shown))
        rows.append((Span(each.commit[:10], "dim"), _subject(each), *cells))
    return Table(
        "lwrrb" + "r" * len(shown), ("Commit", "Subject", "Size", "Change", "", *shown), rows
    )


def _subject(commit: HistoryCommit) -> str:
    text = commit.subject
    return text if len(text) <= _LONGEST_SUBJECT else text[: _LONGEST_SUBJECT - 3] + "..."


def _jumps(history: History) -> Table | None:
    rows = [
        (Span(each.commit[:10], "dim"), each.path, change(each.size_delta), each.cause)
        for each in history.jumps
    ]
    return Table("lwrw", ("Jump at", "Artifact", "Change", "Cause"), rows) if rows else None


def _comment(history: History, revisions: str) -> str:
    """The jumps and the newest commits come first, since a long table is cut."""
    sizes = _sizes(history._replace(commits=history.commits[::-1]))
    tables = map(_as_markdown, filter(None, (_jumps(history), sizes)))
    return (
        "\n\n".join([f"### Sizes over {markdown.code(revisions)}", *tables, *history.notes]) + "\n"
    )


def _as_markdown(table: Table) -> str:
    """The wrapping columns hold users' text."""

    def cells(row: tuple[str | Span | Bar, ...]) -> Iterator[str]:
        for kind, cell in zip(table.layout, row, strict=True):
            if not isinstance(cell, Bar):
                text = span(cell).text
                yield markdown.code(text) if text and kind == "w" else text

    headings = [heading for heading in table.headings if heading]
    return markdown.table(
        headings, table.layout.replace("b", ""), [[*cells(r)] for r in table.rows]
    )
