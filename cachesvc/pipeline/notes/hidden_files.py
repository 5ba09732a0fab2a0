"""Notes on files that a build looked for and could not see, though they exist."""

import os
import re
from collections.abc import Iterable

import toolchains
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.scan import looks_compiled
from cachesvc.sandbox.spec import HOME
from cachesvc.sandbox.view import shows, within
from cachesvc.source.selection import is_build_folder
from cachesvc.source.tree import parents
from cachesvc.store import ledger

# Every program probes these, and no build is meant to see them.
_NEVER_MOUNTED = ("/etc", "/proc", "/sys", "/dev", "/run", "/var/run", "/var/lib", "/var/tmp")
_WITHHELD = ("/init.d", "/conf/settings.xml", "/conf/toolchains.xml")  # may hold passwords


def in_checkout(context: Context, plan: Plan, sought: Iterable[str], errors: str = "") -> list[str]:
    """Earlier build products are not named, unless the text of the `errors` asks for one."""
    root = plan.project.root
    present = sorted(
        path for path in sought if os.access(f"{root}/{path}", os.F_OK) and not plan.tree.find(path)
    )
    if not context.rights.sees_host:
        present = [path for path in present if within(os.path.realpath(f"{root}/{path}"), root)]
    if not present:
        return []
    notes = []
    if any(".git" in path.split("/") for path in present):
        notes.append(
            "The build looked for git data (.git), which is not visible to it. Pass what it needs "
            'as a variable, or admit it with include = [".git"] in cachesvc.toml.'
        )
    placed = ledger.load(context.store, root)
    products = {*placed.files, *placed.folders}
    paths = [p for p in present if ".git" not in p.split("/") and p not in products]
    likely = set(toolchains.outputs_among(set(paths), lambda p: plan.tree.find(p) is not None))
    if hidden := [
        path
        for path in paths
        if _is_asked_for(path, errors) or (path in likely and not _is_product(root, path))
    ]:
        notes.append(
            f"The build looked for {some(hidden)}, which your checkout has but the build cannot "
            f'see: git-ignored or excluded. Admit it with include = ["/{hidden[0]}"] in '
            "cachesvc.toml, and keep it out of `exclude`."
        )
    return notes


def on_host(context: Context, plan: Plan, missing: Iterable[str]) -> list[str]:
    """For a failed build. `missing` holds the paths beyond the workspace that it did not find."""
    if not context.rights.sees_host:
        return []
    unmounted, above_root = [], []
    private = (*_NEVER_MOUNTED, HOME, plan.project.root)
    for path in sorted(missing):
        if shows(path, plan.mounts, context.hidden) or any(within(path, p) for p in private):
            continue
        if path.endswith(_WITHHELD):
            continue
        # A compiler drops a missing -I folder at once, and never asks for the header in it.
        if os.path.isfile(path) or _is_mountable_folder(context, plan, path):
            unmounted.append(path)
        elif not os.path.exists(path) and os.path.isfile(os.path.dirname(plan.project.root) + path):
            above_root.append(".." + path)
    notes = []
    if unmounted:
        first = unmounted[0]
        folder = first if os.path.isdir(first) else os.path.dirname(first)
        notes.append(
            f"The build looked for {some(unmounted)}, which this machine has but the container "
            f"does not show. Admit it with --mount {folder}, or `mounts` in "
            "the user's config."
        )
    if above_root:
        notes.append(
            f"The build looked for {some(above_root)}, which lies above the project's root. Move "
            "cachesvc.toml to a folder that holds both, or use --mount and an absolute path."
        )
    return notes


def _is_mountable_folder(context: Context, plan: Plan, path: str) -> bool:
    holds_too_much = within(plan.project.root, path) or within(context.settings.home, path)
    return path.count("/") > 1 and not holds_too_much and os.path.isdir(path)


def _is_product(root: str, path: str) -> bool:
    for folder in (*parents(path), path):
        place = f"{root}/{folder}"
        if (
            os.path.isdir(place)
            and os.access(place, os.R_OK)
            and is_build_folder(os.listdir(place))
        ):
            return True
    return looks_compiled(f"{root}/{path}")


def _is_asked_for(path: str, errors: str) -> bool:
    name = os.path.basename(path)
    library = re.fullmatch(r"lib(.+)\.(?:a|so)", name)
    names = [name, f"-l{library[1]}"] if library else [name]
    return not {*names}.isdisjoint(re.split(r"[\s'\"`/:,‘’]+", errors))  # noqa: RUF001
