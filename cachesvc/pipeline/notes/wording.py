"""The sentences that sum up a Build."""

from collections.abc import Sequence

from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import Artifact, MissReason, Result
from cachesvc.model.units import format_delta, format_duration, format_size

_REASONS: dict[MissReason, str] = {
    "new": "not built before",
    "evicted": "its Entry was evicted",
    "damaged": "its Entry was damaged",
    "clean": "a clean build was asked for",
    "input_changed": "{} changed",
    "outside_changed": "{} changed",
    "toolchain_changed": "the tool {} changed",
    "dependencies_changed": "the dependencies of {} changed",
    "environment_changed": "the variable {} changed",
    "command_changed": "the command changed: {}",
    "settings_changed": "the {} changed",
}


def some(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def cause(reason: MissReason | None, changed: Sequence[str]) -> str:
    return _REASONS[reason or "new"].format(some(changed, 2) or "a source")


def outdated(changed: Sequence[str]) -> str:
    return (
        f"The sources changed while this build ran ({some(changed, 3)}), so its result is that of "
        "the earlier ones. Build again."
    )


def summary(result: Result, growth: str = "") -> str:
    time = format_duration(result.duration_ms)
    if result.status == "success":
        if result.cache.outcome == "hit":
            opening = f"Cache hit in {time}, saving {format_duration(result.cache.saved_ms)}."
            if result.cache.tier == "remote":
                commit = f" at {result.cache.commit[:10]}" if result.cache.commit else ""
                opening += f" Pulled from the remote, as built by {result.cache.producer}{commit}."
        else:
            opening = f"Built in {time} ({cause(result.cache.reason, result.cache.changed)})."
        return f"{opening} {_artifacts(result, growth)}"
    if result.status == "failed":
        return f"Failed in {time} with exit code {result.exit_code}. {_first_error(result)}".strip()
    return f"{'Timed out' if result.status == 'timeout' else 'Cancelled'} after {time}."


def over_cap(result: Result, size: int, cap: int) -> Result:
    """For a build whose Entry is evicted as soon as it has been delivered."""
    limit = f"the store's cap, `max_size`, of {format_size(cap)}"
    note = (
        f"This build will not stay cached: its Entry takes {format_size(size)}, too much for "
        f"{limit}. Raise `max_size` in the user's config, or keep fewer outputs."
    )
    said = result.summary.replace(_REASONS["evicted"], f"its Entry does not fit {limit}", 1)
    return result._replace(summary=said, notes=(*result.notes, note))


def over_quota(size: int, cap: int) -> CachesvcError:
    return CachesvcError(
        "over_quota",
        f"It built, but its outputs and log take {format_size(size)}, which does not fit the "
        f"{format_size(cap)} that the machine which built it keeps for you.",
        hint="Keep fewer outputs, or ask the operator to raise `max_size` or `disk_size`.",
        fixable=False,
    )


def headline(artifacts: Sequence[Artifact]) -> Artifact:
    """The one that a summary speaks of: the binary that changed most, else the largest."""
    return max(artifacts, key=lambda a: (a.format != "other", abs(a.size_delta or 0)))


def _artifacts(result: Result, growth: str) -> str:
    if not result.artifacts:
        return "No outputs."
    main = headline(result.artifacts)
    change = f", {format_delta(main.size_delta)}{growth}" if main.size_delta else ""
    others = result.artifact_count - 1
    more = f"; {others} more output{'s' if others > 1 else ''}" if others else ""
    return f"{main.path}: {format_size(main.size)}{change}{more}."


def _first_error(result: Result) -> str:
    if not result.errors:
        return ""
    first = result.errors[0]
    place = ":".join(str(part) for part in (first.file, first.line) if part)
    count = "1 error" if result.error_count == 1 else f"{result.error_count} errors, the first"
    return f"{count}{f' at {place}' if place else ''}: {first.message.splitlines()[0][:200]}"
