"""Submodules that were never checked out. A build then fails, or quietly does without them."""

import os
from collections.abc import Iterator

from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.source import git
from cachesvc.source.tree import join


def empty(plan: Plan) -> list[str]:
    paths = [*dict.fromkeys(_empty_below(plan, ""))]
    if not paths:
        return []
    what = f"submodules {some(paths, 3)} are" if paths[1:] else f"submodule {paths[0]} is"
    return [f"The {what} empty. To fetch: git submodule update --init --recursive"]


def _empty_below(plan: Plan, folder: str) -> Iterator[str]:
    for path in _declared(plan, folder):
        if inner := plan.scanned.folder(path):
            if inner.nodes:
                yield from _empty_below(plan, path)
            elif _is_empty_on_disk(plan, path):
                yield path


def _declared(plan: Plan, folder: str) -> list[str]:
    project, listing = plan.project, join(folder, ".gitmodules")
    if (node := plan.scanned.find(listing)) and node.is_file:
        place = f"{project.blobs}/{node.content}" if project.blobs else f"{project.root}/{listing}"
        return [join(folder, path) for path in git.submodule_paths(place)]
    if folder or project.blobs or not (top := git.find_top(project.root)):
        return []
    paths = git.submodule_paths(f"{top}/.gitmodules")  # the project is a folder of its repository
    return [os.path.relpath(f"{top}/{path}", project.root) for path in paths]


def _is_empty_on_disk(plan: Plan, path: str) -> bool:
    """`exclude` too can leave a folder with no sources."""
    return bool(plan.project.blobs) or not os.path.lexists(f"{plan.project.root}/{path}/.git")
