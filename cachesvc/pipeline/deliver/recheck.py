"""Look at the sources again before a result is given, unless they were scanned a moment ago."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping

from cachesvc.config.project import Project
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.deliver.restore import Recheck
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.observations import CONTENT, Question
from cachesvc.pipeline.notes.wording import outdated
from cachesvc.pipeline.plan import Scan
from cachesvc.source.tree import Folder, Node
from cachesvc.store import ledger
from cachesvc.store.blobs import Damaged

# A choice: a local hit is delivered well within it, and nobody saves and builds in less.
_MOMENT_NS = 250_000_000

LookedAt = Callable[[], Collection[Question] | None]  # gives None if that is not known


def is_recent(scan: Scan) -> bool:
    return 0 <= time.time_ns() - scan.ended_ns < _MOMENT_NS


def of(
    context: Context,
    project: Project,
    tree: Folder,
    mounts: tuple[str, ...],
    looked_at: LookedAt,
    outputs: Mapping[str, Node],
) -> Recheck:
    from cachesvc.pipeline.lookup import freshness  # a hit does not pay for loading it

    sources = freshness.Sources(project, tree, mounts, looked_at, outputs)
    return lambda placed: freshness.changed(context, sources, placed)


def observed(context: Context, digest: str | None) -> LookedAt:
    """From a Blob of Observations, which is read only if it comes to that."""

    def read() -> Collection[Question] | None:
        try:
            return observations.get(context.store, digest) if digest else None
        except (Damaged, ValueError, LookupError, AttributeError, TypeError):  # a server sent it
            return None

    return read


def named(files: Iterable[str | None]) -> LookedAt:
    """A failure has no Entry, but it surely looked at the files that its messages name."""
    return lambda: {Question(CONTENT, file) for file in files if file}


def notes(context: Context, root: str, recheck: Recheck | None) -> list[str]:
    """For a result that restores nothing."""
    if recheck is None:
        return []
    with ledger.lock(context.store, root).held(shared=True):
        changed = recheck(ledger.load(context.store, root))
    return [outdated(changed)] if changed else []
