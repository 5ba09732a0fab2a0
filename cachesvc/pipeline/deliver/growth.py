"""Name the largest cause of a change in size, for the summary."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence

from analyzers.client import AnalysisFailed
from analyzers.report import Report, Row
from analyzers.why_records import Side
from cachesvc.model.result import Artifact
from cachesvc.model.units import format_delta
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.deliver import causes
from cachesvc.pipeline.deliver.analyze import view_of
from cachesvc.pipeline.deliver.baseline import Sizes
from cachesvc.pipeline.notes.wording import headline
from cachesvc.store import reports
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Product

# Symbols cost an edit some milliseconds for each 100 KB, so they are read only where it pays.
_SYMBOLS_FROM_CHANGE = 1 << 10
_SYMBOLS_UP_TO_SIZE = 4 << 20
# A scan of the code costs about a second for each MB, so only a jump gets one, and only after a
# build that took as long. It is given up when it has cost half as much again as the build.
_JUMP_BYTES, _JUMP_SHARE = 64 << 10, 0.2
_SCANNED_UP_TO_SIZE = 8 << 20
_SCANNED_PER_MS, _LEAST_MS, _PATIENCE = 1000, 500, 1.5
_POINTER = "; `cachesvc report` seeks the cause"


def cause(
    context: Context,
    artifacts: Sequence[Artifact],
    found: Mapping[str, Report],
    before: Sizes,
    built: Product | None,
    spent_ms: int,
) -> str:
    """Such as " (largest change: .text, +1.1 KiB)", or nothing. A hit has nothing `built`."""
    main = headline(artifacts) if artifacts else None
    if main is None or not main.size_delta or main.format == "other":
        return ""
    old_digest, sign = before[main.path][1], 1 if main.size_delta > 0 else -1
    old = reports.get(context.store, old_digest, main.path)
    if old is None:
        return ""
    jump = _jump(context, main, old_digest, built, spent_ms) if built else ""
    if jump:
        return f" ({jump})"
    name, change = _largest(found[main.path].rows, old.rows, sign)
    if abs(change) >= _SYMBOLS_FROM_CHANGE and main.size <= _SYMBOLS_UP_TO_SIZE:
        with contextlib.suppress(AnalysisFailed, Damaged):
            now, then = (view_of(context, each, "symbols") for each in (main.digest, old_digest))
            symbol, share = _largest(now, then, sign)
            if 4 * abs(share) >= abs(change):  # else it is spread over many
                name, change = symbol, share
    if not change:
        return ""
    pointer = _POINTER if jump is None else ""
    return f" (largest change: {causes.shortened(name)}, {format_delta(change)}{pointer})"


def _jump(
    context: Context, main: Artifact, old_digest: str, built: Product, spent_ms: int
) -> str | None:
    """The library that explains most of a large change, if any. None if that takes too long."""
    change = main.size_delta or 0
    sizes = main.size, main.size - change
    is_jump = abs(change) >= max(_JUMP_BYTES, _JUMP_SHARE * min(sizes))
    if not is_jump or main.format not in causes.FORMATS or max(sizes) > _SCANNED_UP_TO_SIZE:
        return ""
    allowed_ms = max(spent_ms, _LEAST_MS)
    if sum(sizes) > allowed_ms * _SCANNED_PER_MS:
        return None
    blobs, inputs = (
        context.store.blobs,
        causes.inputs_of(context, built.entry, built.details.outputs),
    )
    now = Side(blobs.path(main.digest), inputs)
    then = Side(blobs.path(old_digest), inputs._replace(is_complete=False))
    try:
        found = context.analyzer.causes(now, then, _PATIENCE * allowed_ms / 1000)
    except AnalysisFailed:
        return None
    return next((causes.sentence(c) for c in found if c.through and c.size / change >= 0.5), "")


def _largest(new: Iterable[Row], old: Iterable[Row], sign: int) -> tuple[str, int]:
    """Padding only rounds a change up, so it counts when nothing else has changed."""
    changes = {row.name: row.size for row in new}
    for row in old:
        changes[row.name] = changes.get(row.name, 0) - row.size
    return max(
        changes.items(),
        key=lambda item: (item[1] * sign > 0, item[0] != "[padding]", item[1] * sign),
        default=("", 0),
    )
