"""`include = [".git"]` for a build that gets no view, where the real folder cannot be a source.

An image, a worker and a server give a build only its Tree. An agent's build and a pushed one may
not have the real folder, and a worktree or a git ref has none. Their Tree gets the view that such a
build would come to by asking for everything, with its packs inside.
"""

import os
from collections.abc import Iterator

from cachesvc.config.project import Project
from cachesvc.model.request import Observer
from cachesvc.pipeline.admit import git_view
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.execute.git_objects import packed
from cachesvc.pipeline.plan import Given, Scanned
from cachesvc.source.git import submodule_paths
from cachesvc.source.tree import FILE, Folder, Node, join
from cachesvc.store.asked import Asked
from toolchains.git_commands import ALL_REFS


def of(context: Context, project: Project, tree: Folder, observer: Observer) -> Given:
    overlay: dict[str, Node | None] = {}
    sources, everything = Scanned(project, tree), Asked(refs=ALL_REFS)
    for folder in _repositories(project, tree, ""):
        path = join(folder, ".git")
        given = git_view.added(context, sources, Given(), [path], everything, "", has_all=False)
        overlay |= given.overlay
        overlay.pop(f"{path}/objects/info/alternates", None)
        for view in given.views:
            with packed(context, observer, view) as mounts:
                for source, _, _ in mounts:
                    digest, size = _stored(context, source)
                    name = f"{path}/objects/pack/{os.path.basename(source)}"
                    overlay[name] = Node(FILE, digest, size)
    files = {path: node for path, node in overlay.items() if node and node.is_file}
    copies = {path: context.store.blobs.path(node.content) for path, node in files.items()}
    return Given(overlay=overlay, copies=copies)


def _repositories(project: Project, tree: Folder, folder: str) -> Iterator[str]:
    if os.path.lexists(os.path.join(project.root, folder, ".git")):
        yield folder
    listing = join(folder, ".gitmodules")
    if (node := tree.find(listing)) and node.is_file:
        for inner in (join(folder, path) for path in submodule_paths(f"{project.root}/{listing}")):
            yield from _repositories(project, tree, inner) if tree.folder(inner) else ()


def _stored(context: Context, path: str) -> tuple[str, int]:
    blobs, node = context.store.blobs, context.stamps.node(path)
    if node and os.path.exists(blobs.path(node.content)):
        return node.content, node.size
    return blobs.put_file(path)[:2]
