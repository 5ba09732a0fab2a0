"""What a report is about, and what it is compared with: a file, or the artifacts of a Build."""

import contextlib
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import toolchains
from analyzers.client import AnalysisFailed
from analyzers.debug_files import NO_DEBUG_FILES, DebugFiles
from analyzers.inspection import Inspection, Surroundings
from analyzers.report import Report, Row, plain
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Request
from cachesvc.model.result import Result
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.deliver.analyze import report_of, view_of
from cachesvc.pipeline.lookup.placement import behind_links
from cachesvc.pipeline.resolve import gate, refs
from cachesvc.sandbox.spec import ENGINES
from cachesvc.sandbox.view import PRIVATE_PATHS, SYSTEM_PATHS, within
from cachesvc.service.builds import find
from cachesvc.service.sources import tree_of
from cachesvc.source.tree import Node
from cachesvc.store import entries, ledger
from cachesvc.store.history import Record
from toolchains.tool_identity import library_folders

# Builds beside the user's own work. The text is a `Call.label`.
Builder = Callable[[Context, Request, str], Result]
_ONLY_SOURCES = "A file must be a source or an output. A git-ignored one needs `include`."


class Subject(NamedTuple):
    """One file. With a `node` it is a Blob, whose analysis is cached."""

    context: Context
    path: str
    file: str
    node: Node | None = None
    debug: DebugFiles = NO_DEBUG_FILES
    # For a file in a folder or an archive: the path of that, and what lies beside the file.
    inside: str | None = None
    surroundings: Surroundings | None = None
    packed_as: str | None = None  # its name in an archive

    @property
    def size(self) -> int:
        return self.node.size if self.node else os.path.getsize(self.file)

    def report(self) -> Report:
        if self.node:
            return report_of(self.context, self.path, self.node)
        try:
            return self.context.analyzer.analyze(self.file, name=self.path)
        except AnalysisFailed as error:
            return plain(os.path.getsize(self.file), str(error))

    def rows(self, report: Report, by: str) -> tuple[Row, ...]:
        """Raises AnalysisFailed."""
        if by == "sections" or (report.format == "other" and not self.debug.files):
            return report.rows
        if self.node and not self.debug.used:
            return view_of(self.context, self.node.content, by)
        return self.context.analyzer.view(self.file, by, self.debug)


class Subjects(NamedTuple):
    by_path: dict[str, Subject]
    surroundings: Surroundings  # its `place` is the folder that the paths start from
    record: Record | None = None

    @property
    def title(self) -> str:
        """To open a sentence with."""
        if self.record:
            return "The build"
        return next(iter(self.by_path)) if len(self.by_path) == 1 else "The list of files"

    def inspect(self, subject: Subject) -> Inspection:
        """Raises AnalysisFailed."""
        return subject.context.analyzer.inspect(subject.file, self.around(subject))

    def around(self, subject: Subject) -> Surroundings:
        """Where the file is taken to live, with no more of the host than the caller may see."""
        place = (
            os.path.join(self.surroundings.place, subject.path) if subject.node else subject.file
        )
        surroundings = subject.surroundings or self.surroundings._replace(place=place)
        context = subject.context
        if not context.rights.sees_host:
            seen = (*context.settings.mounts, *surroundings.library_folders)
            surroundings = confined(context, surroundings, *seen)
        return surroundings


def confined(context: Context, surroundings: Surroundings, *more: str) -> Surroundings:
    """A server's folder or the user's home may lie in a system's folder, such as /usr/local."""
    return surroundings._replace(
        readable=(*SYSTEM_PATHS, *more, *filter(None, [context.rights.root])),
        hidden=(*context.hidden, *PRIVATE_PATHS),
    )


def of_files(context: Context, directory: str, paths: Sequence[str], field: str) -> Subjects:
    """Any of them may be a folder. One that is named twice, or lies in another, counts once."""
    given: dict[str, Subject] = {}
    for path in paths:
        real = gate.confine(context, os.path.join(directory, path), field)
        is_folder = _may_list(context, real)
        if not (is_folder or os.path.isfile(real)) or not os.access(real, os.R_OK):
            raise CachesvcError("no_such_file", f"{path} is not a readable file.", field=field)
        given.setdefault(
            real, Subject(context, os.path.normpath(path) if is_folder else path, real)
        )
    by_path = {
        each.path: each
        for real, each in given.items()
        if not any(str(parent) in given for parent in PurePath(real).parents)
    }
    return Subjects(by_path, Surroundings(directory))


def _may_list(context: Context, real: str) -> bool:
    """A folder's listing would show ignored files."""
    return context.rights.sees_ignored and os.path.isdir(real)


def outputs_of(context: Context, record: Record) -> dict[str, Node]:
    build = record.build
    if record.details is None:
        raise CachesvcError(
            "no_artifacts",
            f"Build {build.build_id} has no artifacts: its status is {build.result.status}.",
            field="build_id",
            hint="Name a build that succeeded.",
        )
    return entries.get_details(context.store, record.details).outputs


def of_build(context: Context, record: Record) -> Subjects:
    build, blobs, outputs = record.build, context.store.blobs, outputs_of(context, record)
    paths = dict.fromkeys([*(artifact.path for artifact in build.result.artifacts), *outputs])
    files = {
        f"{build.root}/{path}": blobs.path(node.content)
        for path in outputs
        if (node := outputs.get(behind_links(outputs, path))) and node.is_file
    }
    return Subjects(
        {
            path: Subject(context, path, blobs.path(outputs[path].content), outputs[path])
            for path in paths
            if outputs[path].is_file
        },
        Surroundings(build.root, files, *_compiler(context, record)),
        record,
    )


def to_compare(
    context: Context, against: str, directory: str, record: Record | None, build: Builder
) -> Subjects:
    """A file if there is one of that name, else a Build, else a git ref, else a folder."""
    # Confined first, or the error would tell whether a file outside exists.
    real = gate.confine(context, os.path.join(directory, against), "against")
    if os.path.isfile(real) and may_measure(context, directory, real):
        return of_files(context, directory, [against], "against")
    if len(against) >= 4 and not against.strip("0123456789abcdef"):
        with contextlib.suppress(CachesvcError):
            found = find(context, against, directory)
            return of_build(context, found)
    request = request_of(context, record) if record else Request(directory, restore=False)
    try:
        commit = refs.commit_of(context, request.directory, against)
    except CachesvcError as error:
        if _may_list(context, real):
            return of_files(context, directory, [against], "against")
        message = f"{against[:200]} is not a file, a build with artifacts or a git ref. {error}"
        hints = (error.problem.hint, None if context.rights.sees_ignored else _ONLY_SOURCES)
        hint = " ".join(filter(None, hints)) or None
        raise CachesvcError("unknown_base", message, field="against", hint=hint) from error
    project = context.project(request.directory)
    with refs.checked_out(context, project, request.directory, commit, against) as (at_ref, place):
        result = build(at_ref, request._replace(directory=place), "")
    if result.status == "cancelled":
        raise KeyboardInterrupt
    if not result.has_outputs:
        hint = result.build_id and f"The log of build {result.build_id} has more."
        message = f"{against} does not build. {result.summary}"
        raise CachesvcError("base_failed", message, field="against", hint=hint)
    return of_build(context, find(context, result.build_id, directory))


def may_measure(context: Context, directory: str, real: str) -> bool:
    """To a caller who sees no ignored file, one is as good as absent, unless a build made it."""
    if context.rights.sees_ignored:
        return True
    root = context.project(directory).root
    if not within(real, root):
        root = context.project(context.rights.root or root).root
    path = os.path.relpath(real, root)
    if tree_of(context, root).find(path):
        return True
    placed = ledger.load(context.store, root)
    node = context.stamps.node(real) if path in placed.files else None
    return node is not None and placed.placed(path, node)


def request_of(context: Context, record: Record) -> Request:
    """What was asked for in a Build, less the restore.

    An agent can name any Build, and must not gain the sandbox or mounts that the user gave it.
    """
    gate.confine(context, record.build.root)
    fields = record.request or {"directory": ""}
    request = Request(**fields)
    if not context.rights.any_sandbox:
        engine = request.sandbox if request.sandbox in ENGINES else None
        request = request._replace(sandbox=engine, mounts=())
    return request._replace(
        directory=os.path.normpath(os.path.join(record.build.root, request.directory)),
        steps=tuple(map(tuple, request.steps)),
        outputs=tuple(request.outputs),
        mounts=tuple(request.mounts),
        restore=False,
    )


def action_of(context: Context, record: Record) -> dict[str, Any]:
    """The fields of a Build's Action, or none if its Entry is gone."""
    entry = context.store.index.read(lambda txn: entries.get(txn, record.entry or ""))
    return (entry and context.store.index.get_json(entries.ACTION + entry.action)) or {}


def _compiler(context: Context, record: Record) -> tuple[str | None, tuple[str, ...]]:
    """The C compiler that a Build was told to use, and its library folders."""
    if not (action := action_of(context, record)):
        return None, ()
    environment = action["environment"]
    words = [os.path.basename(word) for word in environment.get("CC", "").split()]
    name = next((w for w in words if w in action["tools"] and toolchains.is_compiler(w)), None)
    path = name and shutil.which(name, path=environment["PATH"])
    return name, library_folders(path) if path else ()
