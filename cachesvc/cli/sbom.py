"""`cachesvc report --sbom`: the document goes to stdout, and what it lacks to stderr."""

import json
import sys
from argparse import Namespace

from cachesvc.cli.page import Answer, Log
from cachesvc.cli.stream import Stream
from cachesvc.model.errors import CachesvcError
from cachesvc.model.escaping import one_line
from cachesvc.model.findings import ReportRequest
from cachesvc.service import Service

# By the name that the parser keeps it under, each flag that asks for another kind of report.
_OTHERS = {
    "try_flags": "--try",
    "runs_on": "--runs-on",
    **{
        name: f"--{name}"
        for name in ("by", "against", "markdown", "html", "why", "filter", "history")
    },
}


def answer(service: Service, request: ReportRequest, options: Namespace) -> Answer:
    for name, flag in _OTHERS.items():
        if getattr(options, name, None):
            raise CachesvcError("usage", f"--sbom and {flag} were both given.", hint="Choose one.")
    document, notes = service.sbom(request)
    for note in notes:
        Stream(sys.stderr).write(f"cachesvc: note: {one_line(note)}\n")
    return Answer(document, [Log(json.dumps(document, indent=2))], skip_rich=True)
