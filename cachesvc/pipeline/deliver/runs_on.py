"""Whether a build's output runs on a named system. A hit finds the answer in the store."""

from collections.abc import Mapping

from analyzers import systems
from analyzers.client import AnalysisFailed
from analyzers.inspection import Surroundings
from analyzers.systems import Verdict
from cachesvc.model.findings import ReportRunsOn
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup.placement import behind_links
from cachesvc.source.digest import encode, name_for
from cachesvc.source.tree import Node
from cachesvc.store.garbage import NOTES


def verdict(
    context: Context, root: str, outputs: Mapping[str, Node], path: str, system: str
) -> ReportRunsOn | None:
    """None for a file that is no program or library. `system` is one that `systems.named` knows.

    None of the host's files is read, so the answer rests on the build's binaries and their places.
    """
    binaries = {
        name: node.content
        for name in sorted(outputs)
        if (node := outputs.get(behind_links(outputs, name))) and node.compiled
    }
    if path not in binaries:
        return None
    named = systems.named(system)
    assert named is not None
    parts = (str(systems.VERSION), named.name, root, path, *map("\0".join, binaries.items()))
    key = f"{NOTES}runs-on/{name_for(*parts)}"
    known = context.store.index.get_json(key)
    if known is None:
        blobs = context.store.blobs
        blobs.require(binaries.values())
        files = {f"{root}/{name}": blobs.path(digest) for name, digest in binaries.items()}
        around = Surroundings(f"{root}/{path}", files, readable=())
        try:
            known = [context.analyzer.runs_on(files[around.place], around, named.name)]
        except AnalysisFailed as error:
            return unread(named.name, error)
        context.store.index.remember({key: encode(known)})
    return shown(named.name, known[0] and Verdict(*map(tuple, known[0])))


def shown(system: str, found: Verdict | None) -> ReportRunsOn | None:
    return found and ReportRunsOn(system, not found.reasons, found.reasons, found.assumed)


def unread(system: str, error: AnalysisFailed) -> ReportRunsOn:
    """What cannot be shown to run does not pass."""
    return ReportRunsOn(system, False, (f"It cannot be read: {str(error).partition(': ')[2]}.",))
