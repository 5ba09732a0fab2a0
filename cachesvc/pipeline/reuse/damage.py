"""Nothing that was kept is trusted unchecked: a power cut or a stray tool may have changed it."""

import os
from collections.abc import Iterable, Mapping
from stat import S_ISDIR, S_ISREG

from blake3 import blake3

from cachesvc.pipeline.execute.differences import Differences, is_as_staged
from cachesvc.pipeline.execute.inputs import relative
from cachesvc.sandbox.steps.journal import Journal
from cachesvc.sandbox.tracing.flags import CHANGES, LIST, MISSING
from cachesvc.source.digest import NO_STAMP, stamp_of
from cachesvc.source.tree import FOLDER, Folder, join


def stamps_of(top: str, paths: Iterable[str]) -> str:
    """One Digest for the Stamps of some files."""
    stamps, folder = [], os.open(top, os.O_PATH | os.O_DIRECTORY)
    try:
        for path in sorted(paths):
            try:
                stamps.append(stamp_of(os.lstat(path, dir_fd=folder)))
            except OSError:
                stamps.append(NO_STAMP)
    finally:
        os.close(folder)
    return blake3(b"".join(stamps)).hexdigest()


def misread_source(tree: Folder, journal: Journal, changed: set[str]) -> str | None:
    """A source that a Step read, and that did not have the Tree's bytes.

    `changed` has the sources that an earlier build in this workspace had changed.
    """
    for path, chain in journal.chains.items():
        mode, _, digest, _ = chain[0].state or (0, 0, "", 0)
        if digest and S_ISREG(mode) and (inner := relative(path)) and inner not in changed:
            node = tree.find(inner)
            if node and node.content != digest:
                return inner
    return None


def unlike_its_stamp(
    top: str, tree: Folder, flags: Mapping[str, int], found: Differences
) -> str | None:
    """A path that the build looked at and left alone, and that is not as it was staged."""
    if any(map(tree.folder, found.touched)):
        return None  # the build has moved a folder of the Tree, so its workspace is never kept
    for path, how in flags.items():
        if how & CHANGES or path in found.touched or path in found.made or path in found.extras:
            continue
        node, place = tree.find(path), f"{top}/{path}"
        if node is None:
            if not how & MISSING and os.path.isfile(place):
                return path
            continue
        try:
            status = os.lstat(place)
            names = os.listdir(place) if how & LIST else None
        except OSError:
            return path
        if not (S_ISDIR(status.st_mode) if node.kind == FOLDER else is_as_staged(status, node)):
            return path
        folder = tree.folder(path) if names is not None else None
        for name in folder.nodes.keys() - (names or ()) if folder else ():
            if join(path, name) not in found.touched:
                return join(path, name)
    return None
