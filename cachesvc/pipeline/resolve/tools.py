"""Find and identify the tools of a build. A hit starts no process: identities are kept by Stamp."""

import json
import os
from collections.abc import Mapping

import toolchains
from cachesvc.config.project import Project
from cachesvc.model.request import Request, Steps
from cachesvc.pipeline.context import Context
from cachesvc.sandbox.spec import SYSTEM_PATH, WORKSPACE
from cachesvc.sandbox.view import within
from cachesvc.source.digest import digest_of, encode
from cachesvc.source.tree import Folder
from cachesvc.store.stamps import Stamps
from toolchains.callers_path import in_venv


def is_for_worker(context: Context, request: Request) -> bool:
    """What names this machine's own folders or sandbox is built here. So is what is tested."""
    return bool(
        context.settings.temporal and not (request.mounts or request.sandbox or request.test)
    )


def search_for(
    project: Project, directory: str, uses: Mapping[str, toolchains.Use]
) -> toolchains.PathSearch:
    pinned = [folder for use in uses.values() for folder in use.path_first]
    entries, root = [], project.checkout
    for entry in os.get_exec_path():
        place = os.path.normpath(os.path.join(root, directory, entry))
        entries += [entry] if os.path.isabs(entry) else [place] if within(place, root) else []
    return toolchains.search_of(os.pathsep.join((*pinned, *entries)), root)


def callers_path(
    context: Context, search: toolchains.PathSearch, known: toolchains.Toolchain, tree: Folder
) -> toolchains.CallersPath:
    def place_in_workspace(path: str) -> str | None:
        inner = path[len(search.root) + 1 :]
        is_of_project = search.in_root(path) and (tree.find(inner) or not in_venv(path))
        return f"{WORKSPACE}/{inner}" if is_of_project else None

    usual = (*known.folders, *SYSTEM_PATH)
    return toolchains.CallersPath(search, usual, context.settings.home, place_in_workspace)


def locate(
    context: Context,
    request: Request,
    search: toolchains.PathSearch,
    steps: Steps,
    preset: str | None,
    uses: Mapping[str, toolchains.Use],
    variables: Mapping[str, str],
    trusted: set[str],
    *,
    is_local: bool,
) -> toolchains.Toolchain:
    """The tools on this machine. One that only a worker has is left for the worker to find."""
    try:
        return toolchains.locate(
            steps,
            variables,
            preset=preset,
            search=search,
            home=context.settings.home,
            trusted=trusted,
            wanted=[need for use in uses.values() for need in use.needs],
            # A fetch is not traced.
            can_ask=is_local
            and context.settings.trace
            and not any(u.fetches for u in uses.values()),
        )
    except toolchains.ToolchainError as error:
        if not (is_for_worker(context, request) and error.code.endswith("_missing")):
            raise
        return toolchains.elsewhere(steps, preset)


def identity(stamps: Stamps, tool: toolchains.Tool) -> tuple[str, str]:
    """The tool's version, and one Digest for all the files that make it up."""
    # The inode tells apart the programs that a link has led to.
    subject = f"{tool.name}\0{tool.path}\0{os.stat(tool.path).st_ino}"
    if record := stamps.recall("tool", subject):
        version, files, digest = json.loads(record)
        if digest == _digest(stamps, files):
            return version, digest
    from toolchains.tool_identity import identify

    version, files = identify(tool)
    digest = _digest(stamps, files)
    stamps.learn("tool", subject, b"", encode([version, files, digest]))
    return version, digest


def _digest(stamps: Stamps, files: tuple[str, ...]) -> str:
    return digest_of(encode([stamps.node(path) for path in files]))
