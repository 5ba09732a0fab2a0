"""Tell the analyzer which files a build's links read, and word the causes that it finds."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping

from analyzers.why_records import Cause, Inputs
from cachesvc.model.units import format_delta
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup import observations
from cachesvc.source.tree import Node
from cachesvc.store import kept
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Entry
from cachesvc.store.kept import workspaces

FORMATS = ("elf", "pe", "wasm")
LINKABLE = (".a", ".o")
# Choices. A larger project's further objects only go without the names of their sources.
_MOST_VISITED, _MOST_OBJECTS = 200_000, 5000
_LONGEST_NAME = 80  # a line of a terminal


def inputs_of(context: Context, entry: Entry, outputs: Mapping[str, Node]) -> Inputs:
    """The host's archives are among the Observations, and the objects in a kept workspace."""
    store = context.store
    own = {
        path: store.blobs.path(node.content)
        for path, node in outputs.items()
        if node.is_file and path.endswith(LINKABLE)
    }
    idle = workspaces.of_project(store, entry.project)
    for record in sorted(idle, key=lambda record: record.tree != entry.tree):
        # Other sources may be another user's, or have files that git ignores.
        if record.action == entry.action and (
            record.tree == entry.tree or context.rights.sees_ignored
        ):
            folder = kept.Folder(store, record.name).contents
            own = {os.path.relpath(path, folder): path for path in _linkable(folder)} | own
            break
    read: list[str] = []
    with contextlib.suppress(Damaged):
        read += observations.paths_with(observations.CONTENT, store.blobs.get(entry.outside))
    system = [path for path in read if path.endswith(".a")]
    listed = sorted(own.items(), key=lambda item: item[0].endswith(".o"))[:_MOST_OBJECTS]
    return Inputs(system, listed, is_complete=bool(system), is_of_project=True)


def _linkable(folder: str) -> Iterator[str]:
    """A build wrote this folder, so no link in it is followed."""
    files = (os.path.join(at, name) for at, _, names in os.walk(folder) for name in names)
    for path in itertools.islice(files, _MOST_VISITED):
        if path.endswith(LINKABLE) and not os.path.islink(path):
            yield path


def sentence(cause: Cause) -> str:
    """Such as "+1.3 MiB from libstdc++, through `label` in util.cc"."""
    size, what, through, source = cause
    if what.startswith("`"):
        what = f"`{shortened(what.strip('`'))}`"
    way = f", through `{shortened(through)}`" if through else ""
    return f"{format_delta(size)} from {what}{way}{f' in {source}' if source else ''}"


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "..."
