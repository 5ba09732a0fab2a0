"""Why a request missed: what differs between it and the nearest Entry, or the nearest Action."""

import contextlib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from cachesvc.model.result import MissReason
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.lookup.observations import CONTENT, Question
from cachesvc.pipeline.plan import FIRST_ON_PATH, Action, Plan
from cachesvc.sandbox.view import shows
from cachesvc.source.digest import encode
from cachesvc.source.tree import changes
from cachesvc.store import entries
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Entry


class Miss(NamedTuple):
    reason: MissReason
    changed: tuple[str, ...] = ()


class Difference(NamedTuple):
    """The Questions of an Entry that have other answers now."""

    entry: Entry
    inside: list[Question] | None  # None for an untraced Entry of another Tree
    outside: list[Question]

    @property
    def distance(self) -> int:
        return (1 if self.inside is None else len(self.inside)) + len(self.outside)


def nearest_of(rejected: Iterable[Difference]) -> Difference | None:
    """One that fits the sources comes first, however much has changed on the host."""
    return min(rejected, key=lambda each: (each.inside != [], each.distance), default=None)


def explained(
    nearest: Difference, paths: set[str] | None = None, on_host: set[str] | None = None
) -> Miss:
    outside = sorted(on_host or set(map(_title, nearest.outside)))
    if nearest.inside == []:
        return Miss("outside_changed", tuple(outside))
    return Miss("input_changed", (*sorted(_paths(nearest) if paths is None else paths), *outside))


def _title(question: Question) -> str:
    if question.aspect == observations.SANDBOX:
        return "the kind of sandbox"
    if question.aspect == observations.DISTRUST:
        return f"your trust in {question.path}"
    name = question.path.removeprefix(FIRST_ON_PATH)
    return question.path if name == question.path or "/" in name else f"{name} on PATH"


def _paths(difference: Difference) -> set[str]:
    return {question.path or "." for question in difference.inside or ()}


def changed_files(context: Context, plan: Plan, nearest: Difference) -> set[str]:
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


def changed_on_host(context: Context, plan: Plan, nearest: Difference) -> set[str]:
    """For a folder that was listed, the names that came or went, if its old ones are known."""
    answers: observations.Observations = {}
    if any(aspect == CONTENT and os.path.isdir(path) for aspect, path in nearest.outside):
        with contextlib.suppress(Damaged):
            answers = observations.get(context.store, nearest.entry.outside)
    checker, paths = Checker(context, plan), set()
    for question in nearest.outside:
        names: set[str] = set()
        if question.aspect == CONTENT and question in answers and os.path.isdir(question.path):
            names = _came_or_went(context, answers[question], checker.outside(question))
        inner = (os.path.join(question.path, name) for name in names)
        paths |= {p for p in inner if shows(p, plan.mounts, plan.hidden)} or {_title(question)}
    return paths


def _came_or_went(context: Context, old: str, new: str) -> set[str]:
    """The answer for a listed folder is its shape, then the Digest of its names."""
    old_shape, _, old_digest = old.rpartition(" ")
    new_shape, _, new_digest = new.rpartition(" ")
    before, after = context.stamps.listing(old_digest), context.stamps.listing(new_digest)
    if before is None or after is None or old_shape != new_shape:
        return set()
    return {name for name, _, _ in before ^ after}


def new_action(context: Context, plan: Plan) -> Miss:
    """This Action is new to the project, so compare it with the most alike of the last few."""
    recent = entries.listed(context.store, entries.by_project(plan.project.identity))
    index = context.store.index
    actions = [
        action
        for entry in recent.values()
        if entry and (action := index.get_json(entries.ACTION + entry.action))
    ]
    if not actions:
        return Miss("evicted" if recent else "new")
    # Neither `build` nor `test` is a change of the other's command.
    alike = [each for each in actions if (each.get("tests") is None) == (plan.action.tests is None)]
    return other_action(alike, plan.action) if alike else Miss("new")


def other_action(actions: list[dict[str, Any]], new: Action) -> Miss:
    fields = json.loads(encode(new._asdict()))
    old = min(
        actions, key=lambda each: (each["steps"] != fields["steps"], len(_differing(each, fields)))
    )
    old_words = [word for step in (*old["steps"], *(old.get("tests") or ())) for word in step]
    new_words = [word for step in new.command for word in step]
    if old_words != new_words:
        before, after = set(old_words), set(new_words)
        words = [w for w in new_words if w not in before] or [
            w for w in old_words if w not in after
        ]
        return Miss("command_changed", tuple(words or new_words))
    if old["image"] and new.image and old["sandbox"] != new.sandbox:  # whose digests differ too
        return Miss("settings_changed", ("sandbox",))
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
