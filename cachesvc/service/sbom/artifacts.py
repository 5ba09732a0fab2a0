"""Put artifacts on a Bill, with what their own bytes say that they hold and need."""

import hashlib
import os
import posixpath
import re
from collections.abc import Mapping, Sequence

from analyzers import magic
from analyzers.client import AnalysisFailed
from analyzers.inspection import Declared, Inspection, Version
from analyzers.report import Row
from cachesvc.pipeline.context import Context
from cachesvc.service.reports.files.containers import is_folder
from cachesvc.service.reports.files.subjects import Subject, Subjects, action_of
from cachesvc.service.sbom import debian
from cachesvc.service.sbom.bill import Bill, Component, package

_PROGRAMS = ("executable", "pie", "static", "static_pie", "script")
_LIBRARIES = ("shared_library", "static_library", "jar", "wheel")


def ref_of(path: str) -> str:
    """Also of an artifact that is a package, since two may be the same one."""
    return f"file:{path}"


def add(
    bill: Bill,
    context: Context,
    current: Subjects,
    subjects: Sequence[Subject],
    manifests: Mapping[str, Subject],
) -> None:
    inspections: dict[str, Inspection] = {}
    archives: dict[str, Declared] = {}
    for subject in subjects:
        component = Component(ref_of(subject.path), "file", subject.path)
        if is_folder(subject):
            bill.add(component)
            continue
        report = subject.report()
        problem, described = report.damaged, manifests.get(subject.path, subject)
        if report.kind in _PROGRAMS + _LIBRARIES:
            component = component._replace(
                type="application" if report.kind in _PROGRAMS else "library"
            )
        try:
            if (report.format == "zip" or subject.path in manifests) and not problem:
                declared = context.analyzer.declared(described.file, described.path)
                component = _as_package(component, declared)
                # What a jar inside another needs lies beside it, in the version that was chosen.
                is_held = magic.name_class(subject.inside or "") == "jar"
                archives[component.ref] = declared._replace(needs=()) if is_held else declared
            elif subject.debug.source_map:
                _add_bundled(bill, component.ref, subject.rows(report, "packages"))
            elif report.format != "other" and not problem:
                inspections[component.ref] = current.inspect(subject)
        except AnalysisFailed as error:
            problem = str(error).partition(f"{described.file}: ")[2]
        if problem:
            bill.notes.append(f"What {subject.path} holds and needs is not listed: {problem}.")
        bill.provide(component._replace(hashes=frozenset([("sha256", _sha256(subject))])))
    _add_declared(bill, archives)
    is_of_image = current.record and action_of(context, current.record).get("image")
    _add_libraries(bill, current, subjects, inspections, with_owners=not is_of_image)
    if any(each.modules for each in inspections.values()):
        bill.exclude("golang")  # go.mod also has those of tests and other systems
    for ref, inspection in inspections.items():
        _add_go(bill, ref, inspection.modules)


def _sha256(subject: Subject) -> str:
    if subject.node is None:
        with open(subject.file, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    hasher = hashlib.sha256()
    subject.context.store.blobs.stream(subject.node.content, hasher.update)  # which checks it
    return hasher.hexdigest()


def _as_package(file: Component, declared: Declared) -> Component:
    """Without a description of its own, a jar goes by its file's name."""
    facts = frozenset([("path", file.name)])
    if declared.name:
        return _declared(declared)._replace(ref=file.ref, facts=facts)
    if file.type != "library":
        return file
    stem = posixpath.splitext(posixpath.basename(file.name))[0]
    name, *version = re.split(r"-(?=\d)", stem, maxsplit=1)
    return file._replace(name=name, version="".join(version) or declared.version, facts=facts)


def _declared(found: Declared) -> Component:
    return package(found.type, found.name, found.version)._replace(
        license=found.license, scope="optional" if found.is_optional else "required"
    )


def _add_declared(bill: Bill, archives: Mapping[str, Declared]) -> None:
    for ref, archive in archives.items():
        for held in archive.holds:
            bill.link(ref, bill.add(_declared(held)))
    for ref, archive in archives.items():
        # A jar that holds what its POM names needs no other. A wheel's vendored copy is private.
        inside = (archives[each] for each in bill.needs.get(ref, ()) if each in archives)
        held_names = {each.name for each in (*archive.holds, *inside) if each.type == "maven"}
        for needed in archive.needs:
            if needed.name not in held_names:
                bill.need(ref, _declared(needed))


def _add_libraries(
    bill: Bill,
    current: Subjects,
    subjects: Sequence[Subject],
    inspections: Mapping[str, Inspection],
    *,
    with_owners: bool,
) -> None:
    """What was built in an image is not meant for this machine's packages, so it gets no owners."""
    by_file = {each.file: ref_of(each.path) for each in subjects}
    stored = {ref_of(each.path): current.around(each).files for each in subjects}
    of_host = {
        each.path
        for user, found in inspections.items()
        for each in found.libraries
        if each.path and each.path not in stored[user]
    }
    owners = debian.owners(of_host) if with_owners else {}
    for user, found in inspections.items():
        refs: dict[str | None, str] = {None: user}
        for name, _, path, status, *_ in found.libraries:
            file = (stored[user].get(path) or os.path.realpath(path)) if path else ""
            component = Component(f"library:{name}", "library", name)
            fact = ("status", str(status))
            if path in owners and path not in stored[user]:
                component, fact = owners[path], ("library", name)
            refs[name] = by_file.get(file) or bill.add(component._replace(facts=frozenset([fact])))
        for library in found.libraries:
            bill.link(refs.get(library.needed_by, user), refs[library.name])


def _add_bundled(bill: Bill, ref: str, packages: Sequence[Row]) -> None:
    """A row for one of several copies has more after the package's name."""
    for row in packages:
        if name := re.match(r"(?:@[\w.~-]+/)?\w[\w.~-]*", row.name):
            bill.need(ref, package("npm", name[0], ""))


def _add_go(bill: Bill, ref: str, modules: Sequence[Version]) -> None:
    for name, version in modules:
        version, _, replacement = version.partition(" => ")
        if replacement:
            other, _, version = replacement.rpartition(" ")
            name = name if version in ("", "(devel)") else other  # else the other is a folder
        if name == "go":
            name, version = "stdlib", version.partition(" ")[0]  # as Go's advisories call it
        if name.strip("/ "):
            bill.link(ref, bill.add(package("golang", name, version.removeprefix("(devel)"))))
