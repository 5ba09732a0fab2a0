"""`cachesvc report`: its options become a request, and the reports take the form asked for."""

import os
from argparse import Namespace
from contextlib import closing

from cachesvc.cli import markdown
from cachesvc.cli.page import Answer, Log
from cachesvc.cli.progress import Progress
from cachesvc.cli.views import reports
from cachesvc.errors import CachesvcError
from cachesvc.request import VIEWS, ReportRequest
from cachesvc.result import ArtifactReport, as_json
from cachesvc.service import Service


def answer(service: Service, options: Namespace, directory: str) -> Answer:
    request = _request(options, directory)
    artifacts = _reports(service, request)
    data = {"artifacts": as_json(artifacts)}
    if options.markdown:
        text = markdown.comment(artifacts)
        return Answer(data | {"markdown": text}, [Log(text)], light=True)
    return Answer(data, reports.page(artifacts))


def _reports(service: Service, request: ReportRequest) -> list[ArtifactReport]:
    # The logs of builds on the side would bury the report; `cachesvc log` has them.
    with closing(Progress(with_log=False)) as progress:
        return service.report(request, progress)


def _request(options: Namespace, directory: str) -> ReportRequest:
    is_file = _names_file(options.subject, directory)
    if is_file and options.artifact is not None:
        message = f"--artifact picks from a build, and {options.subject} names a file."
        raise CachesvcError("usage", message, hint="Give one or the other.")
    if options.against == "":  # as from a variable that CI left unset
        raise CachesvcError("usage", "--against is empty.", hint="Name a file, build or git ref.")
    return ReportRequest(
        directory=directory,
        file=options.subject if is_file else None,
        build_id=None if is_file else options.subject,
        artifact=options.artifact,
        by=options.by or VIEWS[0],
        against=options.against,
        limit=options.limit,
        try_flags=options.try_flags,
    )


def _names_file(subject: str | None, directory: str) -> bool:
    """A build id is hexadecimal, and yields to a file of the same name."""
    if not subject:
        return False
    is_hexadecimal = not subject.strip("0123456789abcdef")
    return not is_hexadecimal or os.path.isfile(os.path.join(directory, subject))
