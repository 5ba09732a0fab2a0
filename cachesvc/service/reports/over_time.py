"""The sizes of a project's artifacts over a range of commits, each built through the cache."""

import contextlib
import heapq
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.model.findings import ArtifactReport, ReportRequest
from cachesvc.model.renames import earlier_paths, stem
from cachesvc.model.request import Observer, Request
from cachesvc.model.size_history import History, HistoryArtifact, HistoryCommit, Jump
from cachesvc.model.units import format_delta
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.deliver import measures
from cachesvc.pipeline.deliver.measures import Measures
from cachesvc.pipeline.resolve import refs
from cachesvc.service.builds import find
from cachesvc.service.reports import report
from cachesvc.service.reports.files import pairing, subjects
from cachesvc.service.reports.files.subjects import Builder
from cachesvc.store.blobs import Damaged

# Choices. A range is at most a fifth of the Builds that the history keeps, since each commit adds
# one. Explaining a jump reads the symbols of two files.
MOST_COMMITS = 1000
_MOST_JUMPS = 5
_ROWS_OF_A_CAUSE = 3
_LONGEST_NAME = 80


class _Built(NamedTuple):
    commit: refs.Commit
    sizes: Mapping[str, Measures] = {}  # by path
    build_id: str | None = None
    failure: str | None = None


class _Change(NamedTuple):
    """Of one artifact, between two commits that built."""

    new: _Built
    old: _Built
    path: str
    old_path: str | None
    delta: Measures

    @property
    def weight(self) -> int:
        return max(abs(each or 0) for each in self.delta)


def size_history(
    context: Context, request: ReportRequest, revisions: str, build: Builder, observer: Observer
) -> History:
    """`request` names the Build whose command is repeated, and perhaps one artifact."""
    commits = refs.commits_in(context, request.directory, revisions, MOST_COMMITS)
    asked, built = _request(context, request), list[_Built]()
    # The first commit's change is from its parent, which is not listed.
    wanted = [*(refs.Commit(each, "", ()) for each in commits[0].parents[:1]), *commits]
    unlisted, is_cancelled = len(wanted) - len(commits), False
    try:
        for number, commit in enumerate(wanted, 1 - unlisted):
            place = f"{number} of {len(commits)}" if number else "before the range"
            observer.progress("aside", f"{commit.id[:10]} ({place})")
            built.append(_built(context, asked, commit, build))
    except KeyboardInterrupt:
        if not any(each.sizes for each in built[unlisted:]):
            raise
        is_cancelled = True
    _require_artifacts(built[unlisted:], revisions)
    if request.artifact is not None:
        built = _only(built, request, context.project(request.directory).root)
    listed, changes = _followed(built)
    changes = heapq.nlargest(_MOST_JUMPS, changes, key=lambda change: change.weight)
    jumps = [Jump(each.new.commit.id, each.path, each.delta.size, "") for each in changes]
    try:
        for index, change in enumerate(() if is_cancelled else changes):
            jumps[index] = jumps[index]._replace(cause=_cause(context, request, change, build))
    except KeyboardInterrupt:
        is_cancelled = True
    notes = _notes(commits, built[unlisted:], is_cancelled)
    return History(tuple(listed[unlisted:]), tuple(jumps), tuple(notes), is_cancelled)


def _request(context: Context, request: ReportRequest) -> Request:
    try:
        return subjects.request_of(context, find(context, request.build_id, request.directory))
    except CachesvcError as error:
        if error.problem.code != "no_builds":
            raise
    return Request(request.directory, restore=False)


def _built(context: Context, request: Request, commit: refs.Commit, build: Builder) -> _Built:
    directory = request.directory
    project = context.project(directory)
    try:
        with refs.checked_out(context, project, directory, commit.id, commit.id) as (at, place):
            result = build(at, request._replace(directory=place), "")
        if result.status == "cancelled":
            raise KeyboardInterrupt
        if not result.artifacts:  # a broken budget does not matter here
            why = "It made no outputs." if result.has_outputs else result.summary
            return _Built(commit, build_id=result.build_id, failure=why)
        made = subjects.of_build(context, find(context, result.build_id, directory)).by_path
        sizes = {path: measures.of(each.report()) for path, each in made.items()}
    except (CachesvcError, Damaged) as error:
        return _Built(commit, failure=str(error))
    return _Built(commit, sizes, result.build_id)


def _require_artifacts(built: Sequence[_Built], revisions: str) -> None:
    if not any(each.sizes for each in built):
        last = built[-1]
        message = f"No commit of {revisions[:200]} builds. {last.commit.id[:10]}: {last.failure}"
        hint = "Each is built as this project's latest build was, so run one that works first."
        raise CachesvcError("base_failed", message, field="history", hint=hint)


def _only(built: list[_Built], request: ReportRequest, root: str) -> list[_Built]:
    """The artifact that was asked for, under each name that it has had."""
    name = request.artifact or ""
    stems = dict.fromkeys(stem(path) for each in built for path in each.sizes)
    from_root = stem(os.path.relpath(os.path.join(request.directory, name), root))
    chosen = from_root if from_root in stems else pairing.named(stem(name), stems)
    return [
        each._replace(
            sizes={path: size for path, size in each.sizes.items() if stem(path) == chosen}
        )
        for each in built
    ]


def _followed(built: Sequence[_Built]) -> tuple[list[HistoryCommit], list[_Change]]:
    """Follow each artifact from one commit that built to the next."""
    listed: list[HistoryCommit] = []
    changes: list[_Change] = []
    last: _Built | None = None
    series: dict[str, str] = {}
    for each in built:
        artifacts, delta = [], None
        if not each.failure:
            earlier = earlier_paths(_sizes(each), _sizes(last)) if last else {}
            series = _series(each, {new: series[old] for new, old in earlier.items()})
            own = [*_changes(each, last, earlier)] if last else []
            deltas = {change.path: change.delta.size for change in own}
            artifacts = [
                HistoryArtifact(path, sizes.size, series[path], deltas.get(path), *sizes[1:])
                for path, sizes in each.sizes.items()
            ]
            changes += (change for change in own if change.weight)
            delta, last = sum(change.delta.size for change in own) if last else None, each
        commit, subject, _ = each.commit
        listed.append(
            HistoryCommit(commit, subject, tuple(artifacts), each.failure, each.build_id, delta)
        )
    return listed, changes


def _sizes(built: _Built) -> dict[str, int]:
    return {path: each.size for path, each in built.sizes.items()}


def _series(built: _Built, known: dict[str, str]) -> dict[str, str]:
    """A new artifact's is its stem, with a number if another has that."""
    taken = set(known.values())
    for path in built.sizes:
        if path not in known:
            start = stem(path)
            names = (f"{start} ({number})" if number > 1 else start for number in count(1))
            known[path] = next(name for name in names if name not in taken)
            taken.add(known[path])
    return known


def _changes(new: _Built, old: _Built, earlier: Mapping[str, str]) -> Iterator[_Change]:
    for path, sizes in new.sizes.items():
        before = earlier.get(path)
        yield _Change(new, old, path, before, sizes.less(old.sizes[before]) if before else sizes)
    for path in sorted(old.sizes.keys() - earlier.values()):
        yield _Change(new, old, path, path, Measures(-old.sizes[path].size))


def _cause(context: Context, request: ReportRequest, change: _Change, build: Builder) -> str:
    new, old, path = change.new, change.old, change.path
    if change.old_path is None or path not in new.sizes:
        parts = ["a new file" if change.old_path is None else "no longer made"]
    else:
        parts = [measures.in_words(new.sizes[path], change.delta)]
        wanted = ReportRequest(request.directory, None, new.build_id, path, "symbols", old.build_id)
        with contextlib.suppress(CachesvcError, Damaged):  # it may have been evicted since
            compared = report(context, wanted._replace(limit=_ROWS_OF_A_CAUSE), build)[0]
            warnings = (each.removesuffix(".") for each in compared.warnings)
            parts = [*(compared.causes[:2] or [_largest_rows(compared)]), *parts, *warnings]
    if old.commit.id not in new.commit.parents:
        parts.append(f"since {old.commit.id[:10]}, as the commits between do not build")
    return "; ".join(filter(None, parts))


def _largest_rows(compared: ArtifactReport) -> str:
    """Those that went the way of the whole. Padding and the like count if nothing else does."""
    whole = compared.flash_delta or compared.size_delta or 0
    rows = [
        (row.name, row.size_delta or 0)
        for row in compared.rows[:_ROWS_OF_A_CAUSE]
        if (row.size_delta or 0) * whole > 0 and row.name != "[file]"
    ]
    rows = [row for row in rows if not row[0].startswith("[")] or rows[:1]
    return ", ".join(f"{format_delta(delta)} in {name[:_LONGEST_NAME]}" for name, delta in rows)


def _notes(
    commits: Sequence[refs.Commit], built: Sequence[_Built], is_cancelled: bool
) -> Iterator[str]:
    if is_cancelled:
        yield f"Cancelled after {len(built)} of {len(commits)} commits. Those are now cached."
    if any(each.parents[1:] for each in commits):
        yield "A merge stands for the commits of its branch. To see those, use MERGE^..MERGE^2."
