"""Measure what some flags save, by building with each of them through the cache."""

import toolchains
from cachesvc.config.project import labelled
from cachesvc.model.errors import CachesvcError
from cachesvc.model.findings import ReportAdvice
from cachesvc.model.result import Result
from cachesvc.pipeline.context import Context
from cachesvc.service.reports.files.subjects import Builder, request_of
from cachesvc.store import kept
from cachesvc.store.history import Record

_LABEL = "trials"


def try_flags(
    context: Context, record: Record | None, build: Builder
) -> dict[str, list[ReportAdvice]]:
    """By the path of each artifact."""
    if record is None:
        hint = "Leave the file out, and name it with --artifact."
        raise CachesvcError("usage", "Only a build can be made again with other flags.", hint=hint)
    request = request_of(context, record)
    project = context.project(request.directory)
    artifacts = record.build.result.artifacts
    is_cached = (
        record.entry is None  # only its worker can tell
        or _finished(build(context, request._replace(dry_run=True), "")).cache.outcome == "hit"
    )
    if not is_cached or _digests(_finished(build(context, request, ""))) != _digests(
        record.build.result
    ):
        raise CachesvcError(
            "sources_changed",
            f"The checkout no longer gives build {record.build.build_id}, so a saving would not be "
            "that of the flags alone.",
            hint="Build again first.",
        )
    candidates = toolchains.SHRINKING_FLAGS
    together = tuple(flag for flags in candidates.values() for flag in flags)
    advice: dict[str, list[ReportAdvice]] = {artifact.path: [] for artifact in artifacts}
    try:
        for action, flags in (*candidates.items(), ("all_flags", together)):
            result = _finished(build(context, request._replace(extra_flags=flags), _LABEL))
            tried = {artifact.path: artifact for artifact in result.artifacts}
            how = f"Add `{' '.join(flags)}` to the flags of the compiler and the linker."
            if not result.has_outputs:
                how = f"It does not build with `{' '.join(flags)}`: see build {result.build_id}."
            for old in artifacts:
                new = tried.get(old.path, old)
                if old.format != "other" and (new.digest != old.digest or not result.has_outputs):
                    advice[old.path].append(
                        ReportAdvice(action, old.size - new.size, "measured", how)
                    )
    finally:
        kept.discard_project(context.store, labelled(project.identity, _LABEL))
    if not any(advice.values()):
        raise CachesvcError(
            "flags_unused",
            "No flag changed any artifact.",
            hint="The flags reach C and C++ compilers that the build calls by name, not by path.",
        )
    return advice


def _finished(result: Result) -> Result:
    if result.status == "cancelled":
        raise KeyboardInterrupt
    return result


def _digests(result: Result) -> dict[str, str]:
    return {artifact.path: artifact.digest for artifact in result.artifacts}
