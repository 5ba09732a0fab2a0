"""Look up: find an Entry whose Observations hold, or say why there is none.

The comparison that rejects the nearest Entry is also the reason for the miss.
"""

import contextlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from cachesvc.model.result import MissReason
from cachesvc.pipeline.context import Action, Context, Plan
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.placement import is_safe_link, is_safe_path
from cachesvc.source.digest import encode
from cachesvc.source.tree import LINK, Node, changes
from cachesvc.store import entries
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Entry, Product


class Miss(NamedTuple):
    reason: MissReason
    changed: tuple[str, ...] = ()


class Difference(NamedTuple):
    entry: Entry
    inside: list[str] | None  # questions; None for an untraced Entry of another Tree
    outside: list[str]

    @property
    def distance(self) -> int:
        return (1 if self.inside is None else len(self.inside)) + len(self.outside)


def look_up(context: Context, plan: Plan) -> Product | Miss:
    store, witness = context.store, observations.Witness(context, plan)
    action, project = plan.action_digest, plan.project.identity
    # First the Entries of this very Tree, then recent ones of the Action: this project's, and
    # those of any other, which may be a clone of it.
    lists = entries.by_key(plan.key), entries.by_action(action, project), entries.by_action(action)
    tried: set[str] = set()
    rejected: list[Difference] = []
    lost: MissReason | None = None
    trusted = context.settings.remote.trusted_keys
    for stage, list_key in enumerate(lists):
        for name, entry in entries.listed(store, list_key).items():
            if name in tried:
                continue
            tried.add(name)
            try:
                if entry is None:
                    if store.index.has(entries.ENTRY + name):
                        raise Damaged(name)
                    lost = lost or ("evicted" if stage == 0 else None)
                    continue
                if entry.producer and entry.producer.signer not in trusted:
                    continue
                difference = _compare(context, plan, witness, entry, same_tree=stage == 0)
                if not difference.distance:
                    return placeable(entries.product_of(store, entry))
                if stage < 2:
                    rejected.append(difference)
            except Damaged:
                entries.remove(store, [name])
                lost = "damaged" if stage == 0 else lost
    nearest = min(rejected, key=lambda each: each.distance, default=None)
    if lost and not (nearest and nearest.inside == []):
        return Miss(lost)
    if nearest:
        with contextlib.suppress(Damaged):
            nearest = nearest._replace(outside=witness.changed_since(nearest.entry.outside))
        return explained(nearest, _changed_files(context, plan, nearest))
    return Miss("damaged") if store.index.was_reset() else _other_action(context, plan)


def placeable(product: Product) -> Product:
    check_outputs(product.details.outputs)
    return product


def check_outputs(outputs: Mapping[str, Node]) -> None:
    """No build could have stored such outputs, so an Entry that holds one was tampered with."""
    for path, node in outputs.items():
        is_link = node.kind == LINK and is_safe_link(path, node.content)
        if not (is_safe_path(path) and (node.is_file or is_link)):
            raise Damaged(f"{path!r} cannot be an output")


def _compare(
    context: Context, plan: Plan, witness: observations.Witness, entry: Entry, *, same_tree: bool
) -> Difference:
    inside = [] if same_tree else changed_inside(context, plan, witness, entry)
    # The host is examined only where it decides, and later for the nearest Entry.
    return Difference(entry, inside, witness.changed_since(entry.outside) if inside == [] else [])


def changed_inside(
    context: Context, plan: Plan, witness: observations.Witness, entry: Entry
) -> list[str] | None:
    if entry.key == plan.key:
        return []
    return witness.changed_inside(observations.get(context, entry.inside)) if entry.traced else None


def explained(nearest: Difference, paths: set[str] | None = None) -> Miss:
    outside = sorted({question[1:] for question in nearest.outside})
    if nearest.inside == []:
        return Miss("outside_changed", tuple(outside))
    return Miss("input_changed", (*sorted(_paths(nearest) if paths is None else paths), *outside))


def _paths(difference: Difference) -> set[str]:
    return {question[1:] or "." for question in difference.inside or ()}


def _changed_files(context: Context, plan: Plan, nearest: Difference) -> set[str]:
    paths = _paths(nearest)
    folders = {path for path in paths if plan.tree.folder(path.removesuffix("."))}
    if folders or nearest.inside is None:
        # Name the files that came or went, not the folder that was listed.
        with contextlib.suppress(Damaged):
            found = changes(nearest.entry.tree, plan.tree, entries.listing_loader(context.store))
            named = {
                path
                for path, old, new in found
                if nearest.inside is None
                or (None in (old, new) and (os.path.dirname(path) or ".") in folders)
            }
            paths = (paths | named) - {os.path.dirname(path) or "." for path in named}
    return paths


def _other_action(context: Context, plan: Plan) -> Miss:
    """This Action is new to the project, so compare it with the most alike of the last few."""
    recent = entries.listed(context.store, entries.by_project(plan.project.identity))
    index = context.store.index
    actions = [
        action
        for entry in recent.values()
        if entry and (action := index.get_json(entries.ACTION + entry.action))
    ]
    return other_action(actions, plan.action) if actions else Miss("evicted" if recent else "new")


def other_action(actions: list[dict[str, Any]], new: Action) -> Miss:
    fields = json.loads(encode(new._asdict()))
    old = min(
        actions, key=lambda each: (each["steps"] != fields["steps"], len(_differing(each, fields)))
    )
    old_words = [word for step in old["steps"] for word in step]
    new_words = [word for step in new.steps for word in step]
    if old_words != new_words:
        before, after = set(old_words), set(new_words)
        words = [w for w in new_words if w not in before] or [
            w for w in old_words if w not in after
        ]
        return Miss("command_changed", tuple(words or new_words))
    if old["image"] != new.image:
        return Miss("toolchain_changed", ("the image",))
    variables = _differing(old["environment"], new.environment)
    if named := tuple(name for name in variables if name != "PATH"):
        return Miss("environment_changed", named)
    if tools := _differing(old["tools"], {name: list(tool) for name, tool in new.tools.items()}):
        return Miss("toolchain_changed", tools)
    if packages := _differing(old["dependencies"], new.dependencies):
        return Miss("dependencies_changed", packages)
    others = {
        "mounts": list(new.mounts) != old["mounts"],
        "outputs": list(new.outputs) != old["outputs"],
        "sandbox": new.sandbox != old["sandbox"],
        "folder": new.directory != old["directory"],
        "parallelism": new.detected != old["detected"],
        "PATH": bool(variables),
    }
    settings = tuple(name for name, differs in others.items() if differs)
    return Miss("settings_changed", settings) if settings else Miss("new")


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> tuple[str, ...]:
    return tuple(sorted(name for name in {*old, *new} if old.get(name) != new.get(name)))
