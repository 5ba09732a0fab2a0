"""The bill of materials of a file or a Build: its artifacts, and all that they hold and need."""

import os
from contextlib import closing
from typing import Any

from analyzers.contents import NPM_MANIFEST
from analyzers.magic import is_bundle
from cachesvc.model.findings import ReportRequest
from cachesvc.pipeline.context import Context
from cachesvc.service.reports import choosing, debug, subjects_of
from cachesvc.service.reports.files.containers import Opener
from cachesvc.service.reports.files.subjects import Builder, Subject, Subjects
from cachesvc.service.sbom import artifacts, cyclonedx, lockfiles
from cachesvc.service.sbom.bill import Bill, Component


def sbom(
    context: Context, request: ReportRequest, build: Builder
) -> tuple[dict[str, Any], list[str]]:
    """A CycloneDX document, and a sentence for each thing that it lacks."""
    bill, current = Bill(), subjects_of(context, request)
    record = current.record
    with closing(Opener()) as opener:
        _, pairs = choosing.start(context, opener, current, [request], build)
        tops = [pair.new for pair in pairs if pair.new]
        if record or len(tops) > 1:
            name = os.path.basename(record.build.root if record else request.directory)
            root = bill.add(Component("project", "application", name))
        else:
            root = artifacts.ref_of(tops[0].path)
        if record:
            lockfiles.add(bill, root, context, record)
        finder = debug.Finder(context, request._replace(by="packages"), current, current)
        members, manifests = _with_members(bill, opener, current, tops)
        every = (
            finder.attached(each, None)[0] if is_bundle(each.path) or request.debug_files else each
            for each in members
        )
        artifacts.add(bill, context, current, [*filter(None, every)], manifests)
        finder.check_named()
    for top in tops:
        bill.link(root, artifacts.ref_of(top.path))
    return cyclonedx.document(bill, root), bill.notes


def _with_members(
    bill: Bill, opener: Opener, current: Subjects, tops: list[Subject]
) -> tuple[list[Subject], dict[str, Subject]]:
    """And by the path of each tarball that npm packed, its package.json."""
    found, manifests = [*tops], {}
    for subject in found:
        if container := opener.open(current, subject):
            if container.problem:
                bill.notes.append(f"Not all of {subject.path} was read: {container.problem}.")
            if container.format == "tar" and (manifest := container.member(NPM_MANIFEST)):
                manifests[subject.path] = manifest
            for member in filter(None, map(container.member, sorted(container.reported))):
                bill.link(artifacts.ref_of(subject.path), artifacts.ref_of(member.path))
                found.append(member)
    return found, manifests
