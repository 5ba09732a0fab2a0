"""Describe a project, and show the files of its Tree."""

import os
import threading

from cachesvc.config.project import Project
from cachesvc.model import command
from cachesvc.model.answers import Description, FileKind, Listed, TargetInfo, ToolInfo
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Observer, Request
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.resolve import gate, planning
from cachesvc.pipeline.resolve.choose import NeedInput
from cachesvc.source.tree import EXECUTABLE, FILE, FOLDER, LINK, Folder
from cachesvc.store import history

MAX_SOURCE_BYTES = 1 << 20  # a choice: more text than an agent can take in one reply
_KINDS: dict[str, FileKind] = {
    FILE: "file",
    EXECUTABLE: "executable",
    LINK: "link",
    FOLDER: "folder",
}


def describe(context: Context, directory: str) -> Description:
    project = context.project(directory)
    request = Request(directory, sandbox=context.rights.sandbox)
    mounts = gate.mounts_of(context, request, project.root)
    tree = context.tree(project, mounts)
    latest = history.newest(context.store, project.root, 1)
    description = Description(
        root=project.root,
        cwd=directory[len(project.root) + 1 :] or ".",
        command=None,
        targets=tuple(
            TargetInfo(name, command.show(target.steps) or None, target is project.default_target)
            for name, target in project.targets.items()
        ),
        candidates=(),
        tools=(),
        file_count=tree.file_count,
        sandbox=request.sandbox or context.settings.sandbox,
        allowed_commands=gate.allowed_commands(context.settings),
        latest_build_id=latest[0].build.build_id if latest else None,
        problem=None,
    )
    try:
        call = Call("", request, Observer(), threading.Event(), 0, 0)
        plan = planning.make_plan(context, call, project, tree, mounts)
    except NeedInput as question:
        return description._replace(candidates=question.candidates)
    except CachesvcError as error:
        return description._replace(problem=error.problem)
    action = plan.action
    return description._replace(
        cwd=action.directory or ".",
        sandbox=plan.runs_in,
        command=command.show(action.steps),
        tools=tuple(ToolInfo(name, version) for name, (version, _) in action.tools.items()),
    )


def list_sources(context: Context, path: str) -> list[Listed]:
    _, tree, relative = _locate(context, gate.confine(context, path, "path"))
    folder = tree.folder(relative)
    if folder is None:
        raise _not_a_source(path, "folder")
    return [
        Listed(name, _KINDS[node.kind], node.size if node.is_file else None)
        for name, node in sorted(folder.nodes.items())
    ]


def read_source(context: Context, path: str) -> bytes:
    project, tree, relative = _locate(context, gate.confine(context, path, "path"))
    node = tree.find(relative)
    if node is None or not node.is_file:
        raise _not_a_source(path, "file")
    if node.size > MAX_SOURCE_BYTES:
        raise CachesvcError("file_too_large", f"{path} is larger than 1 MiB.", field="path")
    place = project.file(relative, node.content)
    with open(os.open(place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(MAX_SOURCE_BYTES)


def tree_of(context: Context, directory: str) -> Folder:
    project = context.project(directory)
    return context.tree(project, gate.mounts_of(context, Request(directory), project.root))


def _locate(context: Context, real: str) -> tuple[Project, Folder, str]:
    project = context.project(context.rights.root or os.getcwd())
    return project, tree_of(context, project.root), real[len(project.root) + 1 :]


def _not_a_source(path: str, kind: str) -> CachesvcError:
    return CachesvcError(
        "not_in_tree",
        f"{path} is not a {kind} of the Tree.",
        field="path",
        hint="Only sources are served: nothing that is git-ignored, excluded or an output.",
    )
