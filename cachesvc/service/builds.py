"""Find Builds in the history, and read their logs."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from cachesvc.config.project import find_root
from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import Build, Freed
from cachesvc.model.steps import StepReport
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes import logs
from cachesvc.pipeline.resolve import gate
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.view import within
from cachesvc.source.tree import Node
from cachesvc.store import entries, garbage, history, screenshots, step_reports
from cachesvc.store.history import Record
from cachesvc.store.store import Store

_SEARCHED = 50  # for the latest Build that is the user's own; a choice, above most matrices


class Delivery(NamedTuple):
    """What a client on another machine gets of a Build."""

    build: Build
    outputs: dict[str, Node]
    blobs: dict[str, tuple[int, str]]  # the size and path of all that it may download, by Digest
    step_reports: str | None
    observations: str | None  # of the Tree, if the build was traced
    located: tuple[str, ...]  # as in Details
    modes: Mapping[str, int]


def newest(context: Context, directory: str | None, limit: int) -> list[Record]:
    if directory is not None:
        folder = gate.confine(context, directory)
        root = find_root(folder, context.settings.home, context.rights.root)
        return history.newest(context.store, root, limit)
    found = history.newest(context.store, None, 0 if context.rights.root else limit)
    return _visible(context, found)[: limit or None]


def find(context: Context, build_id: str | None, directory: str) -> Record:
    if not build_id:
        # An agent's root may hold several projects, and it names none of them here.
        whole = context.rights.root == gate.confine(context, directory)
        latest = newest(context, None if whole else directory, _SEARCHED)
        root, uploads = context.rights.root, context.rights.uploads
        if not latest and root and uploads and not within(root, uploads):
            latest = _uploaded(context, history.newest(context.store, None, _SEARCHED))
        if latest:
            return next((record for record in latest if not record.aside), latest[0])
        raise CachesvcError("no_builds", "This project has no builds yet.", hint="Build it first.")
    found = history.with_id(context.store, build_id.strip().lower())
    found = _visible(context, found) or _uploaded(context, found)
    if len(found) == 1:
        return found[0]
    raise CachesvcError(
        "unknown_build",
        f"{'Several builds have' if found else 'No build has'} an id like {build_id[:40]!r}.",
        field="build_id",
        hint="Give the whole id from a build's result, or none for the latest build.",
    )


def entry_name(record: Record) -> str:
    if record.entry is None:
        raise CachesvcError(
            "no_entry",
            f"Build {record.build.build_id} has no Entry: only a success is cached.",
            field="build_id",
        )
    return record.entry


def delivery(context: Context, build_id: str) -> Delivery:
    store, record = context.store, find(context, build_id, ".")
    details = (
        entries.get_details(store, record.details)
        if record.details
        else entries.Details({}, (), ())
    )
    outputs = details.outputs
    digests = {node.content for node in outputs.values() if node.is_file}
    store.blobs.require(digests)
    build = record.build._replace(log=_if_stored(store, record.build.log))
    reports = _if_stored(store, record.step_reports)
    entry = store.index.read(lambda txn: entries.get(txn, record.entry) if record.entry else None)
    inside = _if_stored(store, entry.inside if entry and entry.traced else None)
    more = build.log, reports, inside, _if_stored(store, screenshots.digest_in(record.build.result))
    paths = {digest: store.blobs.path(digest) for digest in (*digests, *more) if digest}
    blobs = {digest: (os.path.getsize(path), path) for digest, path in paths.items()}
    return Delivery(build, outputs, blobs, reports, inside, details.located, details.modes)


def steps(context: Context, record: Record) -> tuple[StepReport, ...]:
    return step_reports.get(context.store, record.step_reports) if record.step_reports else ()


def evict(context: Context, build_id: str, remote: bool) -> Freed:
    store, record = context.store, find(context, build_id or "?", ".")
    before, name = garbage.size(store), entry_name(record)
    entry = store.index.read(lambda txn: entries.get(txn, name))
    if remote:
        from cachesvc.service.remote import withdraw

        if not withdraw(context, entry.producer.shared_as if entry and entry.producer else name):
            message = f"The remote does not have the Entry of build {record.build.build_id}."
            raise CachesvcError("no_entry", message, hint="Leave --remote out to evict it here.")
    entries.remove(store, [name])
    # What spoiled the Entry may still lie in a workspace, a tool's cache or a stored Step.
    for project in {record.build.project, *([entry.project] if entry else [])}:
        garbage.forget_work(store, project)
    after = garbage.collect(store, store.max_size).size_bytes
    return Freed(int(entry is not None), max(0, before - after), after)


def log_in(store: Store, build: Build) -> str:
    if build.result.status == "running":
        if text := logs.read_clean(history.live_log_path(store, build.build_id)):
            return logs.from_root(text, WORKSPACE)
        finished = history.with_id(store, build.build_id)
        build = finished[0].build if finished else build
    return store.blobs.get(build.log).decode() if build.log else ""


def _if_stored(store: Store, digest: str | None) -> str | None:
    """For a Blob that a client can do without."""
    return digest if digest and os.path.exists(store.blobs.path(digest)) else None


def _visible(context: Context, records: list[Record]) -> list[Record]:
    root = context.rights.root
    return [each for each in records if root is None or within(each.build.root, root)]


def _uploaded(context: Context, records: list[Record]) -> list[Record]:
    """Those of a guest's uploads, which are theirs whichever way they call."""
    uploads = context.rights.uploads
    return [each for each in records if uploads and within(each.build.root, uploads)]
