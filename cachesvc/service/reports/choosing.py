"""Where a report starts: the files that were asked for, each with its base."""

import os
from collections.abc import Sequence

from analyzers.contents import names_archive
from cachesvc.model.errors import CachesvcError
from cachesvc.model.findings import ReportRequest
from cachesvc.pipeline.context import Context
from cachesvc.service.reports.files import matching, pairing, subjects
from cachesvc.service.reports.files.containers import Opener, is_folder
from cachesvc.service.reports.files.subjects import Builder, Subjects
from cachesvc.service.reports.members import Pair, Walk


def start(
    context: Context,
    opener: Opener,
    current: Subjects,
    views: Sequence[ReportRequest],
    build: Builder,
) -> tuple[Walk, list[Pair]]:
    request, paths = views[0], list(current.by_path)
    wanted = None if request.artifact is None else _from_root(request, current)
    if wanted is not None and not _may_lie_inside(opener, current, wanted):
        paths, wanted = [pairing.named(wanted, paths, current.title)], None
    base = _base(context, request, request.against, current, build) if request.against else None
    if base is None:
        pairs = [Pair(current.by_path[path], pairing.previous(current, path)) for path in paths]
    elif matching.is_needed(current, base):
        pairs = [Pair(*each) for each in matching.paired(opener, current, paths, base)]
    else:
        is_whole = request.artifact is None
        pairs = [Pair(*each) for each in pairing.paired(current, paths, base, is_whole=is_whole)]
    walk = Walk(opener, (current, base or current), views)
    return walk, pairs if wanted is None else [walk.find(pairs, wanted)]


def _from_root(request: ReportRequest, current: Subjects) -> str:
    """The artifact's path in its build, also when it is absolute or starts from a subfolder."""
    assert request.artifact is not None
    if os.path.normpath(request.artifact) in current.by_path or not request.artifact:
        return request.artifact
    whole = os.path.join(request.directory, request.artifact)
    path = os.path.relpath(whole, current.surroundings.place)
    is_known = any(f"{path}/".startswith(f"{each}/") for each in current.by_path)
    return path if is_known else request.artifact


def _may_lie_inside(opener: Opener, current: Subjects, name: str) -> bool:
    files = current.by_path
    if current.record:
        return not pairing.alike(name, files) and any(map(names_archive, files))
    if len(files) == 1 and not opener.open(current, *files.values()):
        message = f"--artifact picks from a build, folder or archive, and {current.title}"
        raise CachesvcError("usage", f"{message} names a file.", hint="Give one or the other.")
    return not pairing.alike(name, files)


def _base(
    context: Context, request: ReportRequest, against: str, current: Subjects, build: Builder
) -> Subjects:
    """Beside a folder, `release` is a folder before it is a branch."""
    has_folder = not current.record and any(map(is_folder, current.by_path.values()))
    if has_folder and os.path.isdir(os.path.join(request.directory, against)):
        return subjects.of_files(context, request.directory, [against], "against")
    return subjects.to_compare(context, against, request.directory, current.record, build)
