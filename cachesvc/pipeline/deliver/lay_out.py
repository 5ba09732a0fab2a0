"""Fill a new workspace for a smoke test: the sources, with a build's outputs over them."""

import os
from collections.abc import Mapping

from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.execute.stage import stage
from cachesvc.pipeline.plan import Plan
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.view import build_owner
from cachesvc.source.tree import EXECUTABLE, LINK, Change, Node, changes, parents
from cachesvc.store import disk
from cachesvc.store.kept.workspaces import Workspace

Outputs = Mapping[str, Node]


def lay_out(context: Context, call: Call, plan: Plan, outputs: Outputs, place: Workspace) -> None:
    tree, owner = plan.tree, build_owner(plan.runs_in)
    stage(
        call,
        plan,
        place.contents,
        [Change("", None, tree.find("")), *changes(None, tree, str.encode)],
    )
    for path, node in outputs.items():
        for above in parents(path):
            folder = f"{place.contents}/{above}"
            if os.path.islink(folder) or os.path.isfile(folder):
                os.unlink(folder)
            make_folder(folder, owner)
        target = f"{place.contents}/{path}"
        disk.remove(target)
        if node.kind == LINK:
            os.symlink(node.content, target)
        else:
            with open(target, "xb") as file:
                context.store.blobs.stream(node.content, file.write)
            os.chmod(target, 0o755 if node.kind == EXECUTABLE else 0o644)
        if owner:
            os.lchown(target, *owner)
