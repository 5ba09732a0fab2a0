"""Find the git-ignored files that a build may have missed by a wildcard.

A trace shows that a folder was listed, and not what was wanted of it: make lists every folder that
it looks into. So a wildcard is inferred where the build then read every source that fits it.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping

from cachesvc.pipeline.context import Context
from cachesvc.pipeline.plan import Plan
from cachesvc.source.tree import FOLDER, Folder, join
from cachesvc.store.entries import Details, Wildcard

_MOST = 500  # a choice: every hit lists the folder of each
# A folder of these is read whole by any build. One of data is when it is copied or packed.
_CODE = frozenset(
    {".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".s", ".S", ".rs", ".go", ".java", ".py", ".ts"}
)
_OPTIONAL = ".mk"  # `-include $(wildcard *.mk)` is written for files that are no sources


def inferred(tree: Folder, read: Collection[str], made: Iterable[str]) -> dict[str, Wildcard]:
    """`read` has the files that the build read, and the folders that it listed.

    `tree` has the sources alone: an ignored file joins them by its name, which shows no wildcard.
    """
    found: dict[str, tuple[tuple[str, ...], list[str]]] = {}
    for path in sorted(path for path in read if tree.folder(path) and ".git" not in path)[:_MOST]:
        folder = tree.folder(path)
        assert folder
        endings: dict[bool, set[str]] = {True: set(), False: set()}
        for name, node in folder.nodes.items():
            if node.kind != FOLDER and not name.startswith("."):
                endings[join(path, name) in read].add(os.path.splitext(name)[1])
        is_data = path and not endings[False] and _CODE.isdisjoint(endings[True])
        whole = {""} if is_data else {*endings[True], _OPTIONAL} - endings[False] - {""}
        if whole:
            found[path] = tuple(sorted(whole)), []
    for path in made:
        above, _, name = path.rpartition("/")
        if above in found and name.endswith(found[above][0]):
            found[above][1].append(name)
    return {path: Wildcard(whole, tuple(sorted(names))) for path, (whole, names) in found.items()}


def missed(context: Context, plan: Plan, details: Details) -> list[str]:
    """The user's own files that fit, less those that the build has asked for by name."""
    fitting = {*_fitting(plan, details.wildcards)}.difference(details.sought)
    paths = sorted(path for path in fitting if not plan.tree.find(path))
    if not paths:
        return []
    from cachesvc.pipeline.admit.generated import Checkout

    checkout = Checkout(context, plan)
    return [path for path in paths if path not in plan.asked.rules and checkout.users_file(path)]


def _fitting(plan: Plan, wildcards: Mapping[str, Wildcard]) -> Iterator[str]:
    for path, (endings, made) in wildcards.items():
        place, folder = f"{plan.project.root}/{path}", plan.scanned.folder(path)
        if folder and os.access(place, os.R_OK | os.X_OK):
            others = {*os.listdir(place)}.difference(folder.nodes, made)
            yield from (join(path, n) for n in others if n.endswith(endings) and n[0] != ".")
