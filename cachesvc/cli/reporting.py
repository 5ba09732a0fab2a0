"""`cachesvc report`: its options become a request, and the reports take the form asked for."""

import os
from argparse import Namespace
from contextlib import closing
from pathlib import PurePath

from analyzers.contents import names_archive
from cachesvc.cli import html, markdown
from cachesvc.cli.page import Answer, Log
from cachesvc.cli.progress import Progress
from cachesvc.cli.views import reports
from cachesvc.model.errors import CachesvcError
from cachesvc.model.findings import ArtifactReport, ReportRequest, published, total_of
from cachesvc.model.request import VIEWS, Stage
from cachesvc.model.result import OVER_BUDGET_EXIT, as_json
from cachesvc.pages import findings, report
from cachesvc.service import Service


class _SideBuilds(Progress):
    """Says why builds run, if any does. Their logs would bury the report."""

    def __init__(self, request: ReportRequest) -> None:
        super().__init__(with_log=False)
        purposes = (
            request.against and f"to compare with {request.against}",
            request.try_flags and "to try each set of flags",
        )
        self._purposes = [purpose for purpose in purposes if purpose]

    def progress(self, stage: Stage, message: str) -> None:
        if self._purposes:
            super().progress("aside", " and ".join(self._purposes))
            self._purposes = []
        super().progress(stage, message)


def answer(service: Service, options: Namespace, directory: str) -> Answer:
    request = _request(options, directory)
    if options.history is not None:
        from cachesvc.cli import size_history

        return size_history.answer(service, options, request)
    if options.sbom:
        from cachesvc.cli import sbom

        return sbom.answer(service, request, options)
    if options.html is not None:
        return _as_page(service, request, options)
    # Before the report, whose side builds join the history.
    excess = _excess(service, request)
    artifacts = _reports(service, request)
    data = {"artifacts": [*map(published, artifacts)], "total": as_json(total_of(artifacts))}
    data["over_budget"] = excess
    if options.markdown:
        text = markdown.comment(artifacts, over_budget=excess)
        return Answer(data | {"markdown": text}, [Log(text)], _status(artifacts), skip_rich=True)
    page = reports.page(artifacts, excess, is_brief=bool(request.limit))
    return Answer(data, page, _status(artifacts))


def _status(artifacts: list[ArtifactReport]) -> int:
    return OVER_BUDGET_EXIT if any(a.runs_on and not a.runs_on.ok for a in artifacts) else 0


def _excess(service: Service, request: ReportRequest) -> str | None:
    """The summary of the build, if it is over budget."""
    if request.file is not None:
        return None
    return findings.excess(service.find_build(request.build_id, request.directory).result)


def _as_page(service: Service, request: ReportRequest, options: Namespace) -> Answer:
    if options.markdown:
        raise CachesvcError("usage", "--markdown and --html were both given.", hint="Choose one.")
    path = html.checked_path(options.html, request.directory)
    excess = _excess(service, request)
    artifacts = _reports(service, request._replace(every_view=True, limit=0))
    document = report.document(artifacts, options.by or "symbols", excess)
    return html.written(path, options.html, document)._replace(status=_status(artifacts))


def _reports(service: Service, request: ReportRequest) -> list[ArtifactReport]:
    with closing(_SideBuilds(request)) as progress:
        return service.report(request, progress)


def _request(options: Namespace, directory: str) -> ReportRequest:
    subject, *more = options.subjects or [None]
    is_file = bool(more) or _names_file(subject, directory)
    artifact = options.artifact
    if subject and not more and artifact is None and (archive := _holder(subject, directory)):
        subject, artifact = archive, subject
    if options.filter == "":
        raise CachesvcError("usage", "--filter is empty.", hint="Give a part of a row's name.")
    if options.against == "":  # as from a variable that CI left unset
        raise CachesvcError("usage", "--against is empty.", hint="Name a file, build or git ref.")
    return ReportRequest(
        directory=directory,
        file=subject if is_file else None,
        build_id=None if is_file else subject,
        artifact=artifact,
        by=options.by or VIEWS[0],
        against=options.against,
        limit=options.limit,
        debug_files=tuple(options.debug_file),
        try_flags=options.try_flags,
        more_files=tuple(more),
        filter=options.filter,
        runs_on=options.runs_on,
        why=tuple(options.why),
    )


def _holder(path: str, directory: str) -> str | None:
    """The archive in a member's path, as a report prints it."""
    archives = (str(each) for each in PurePath(path).parents if names_archive(each.name))
    return next((each for each in archives if os.path.isfile(os.path.join(directory, each))), None)


def _names_file(subject: str | None, directory: str) -> bool:
    """A build id is hexadecimal, and yields to a file or folder of the same name."""
    if not subject:
        return False
    is_hexadecimal = not subject.strip("0123456789abcdef")
    return not is_hexadecimal or os.path.exists(os.path.join(directory, subject))
