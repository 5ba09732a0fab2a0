"""Tell the user's own files from what a native build has left, by make's rules and git's index.

All sources get one time, so make would take any generated file among them as up to date.

    A file that make has a rule for   is
    tracked                           a source, but dated older if an edit has overtaken it
    untracked                         left out, unless it differs from what the build makes of it
    needed before make can make it    always there, and dated older once it is out of date

Those of an outdated file's prerequisites that have not overtaken it are dated older with it, since
a recipe may go by `$?`, as automake's does in a subfolder.

A git-ignored file joins the sources when the build asks for it by name, and the user wrote it.
"""

import os
from collections.abc import Mapping
from functools import cache

import toolchains
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.plan import Given, Plan
from cachesvc.source import git
from cachesvc.source.patterns import parse, rules
from cachesvc.source.selection import INSTALLED, in_build_folder
from cachesvc.source.tree import FOLDER, Node
from cachesvc.store import ledger
from cachesvc.store.asked import Asked, Rule

# A choice: longer than git takes to write a checkout, whose files it dates in no useful order.
_CHECKOUT_NS = 60 * 10**9
_EDIT_NS = 10**9  # a choice: nobody edits a file sooner after a checkout


class Checkout:
    """What one request needs to know of the files in a checkout."""

    def __init__(self, context: Context, plan: Plan) -> None:
        self._context, self._plan, self._root = context, plan, plan.project.root
        self._top = cache(git.find_top)
        self._ledger = cache(lambda: ledger.load(context.store, self._root))
        self._edited = cache(self._edited_in)

    def is_untracked(self, path: str) -> bool:
        """False if there is no git to say so."""
        place = f"{self._root}/{path}"
        top = self._top(os.path.dirname(place))
        return top is not None and not self._context.stamps.tracked(top).has(place)

    def is_tracked(self, path: str) -> bool:
        has_git = self._top(os.path.dirname(f"{self._root}/{path}")) is not None
        return has_git and not self.is_untracked(path)

    def newer_than(self, target: str, rule: Rule) -> list[str]:
        made = self._time(target)
        return [path for path in rule.prerequisites if self._time(path) > made]

    def is_left_over(self, target: str, node: Node, rule: Rule) -> bool:
        """Equal times do not say which came first. Bytes that a build once made then decide."""
        if node.is_file and os.path.exists(self._context.store.blobs.path(node.content)):
            return any(self._time(path) >= self._time(target) for path in rule.prerequisites)
        return bool(self.newer_than(target, rule))

    def overtaking(self, target: str, rule: Rule, was_outdated: bool) -> list[str]:
        """For a tracked file: the prerequisites that are newer for another reason than a clone."""
        newer, made = self.newer_than(target, rule), self._time(target)
        if not (newer and self._context.origin.takes_outputs):
            return []
        since = made + (_EDIT_NS if was_outdated else _CHECKOUT_NS)
        found = [path for path in newer if self._time(path) > since or self._is_edited(path)]
        return found or (newer if was_outdated else [])

    def users_file(self, path: str) -> Node | None:
        """A file that is no source, if it may well be one that the user wrote."""
        place, project = f"{self._root}/{path}", self._plan.project
        if os.path.realpath(os.path.dirname(place)) != os.path.dirname(place):
            return None
        try:
            node = self._context.stamps.node(place) if os.path.isfile(place) else None
        except OSError:
            return None
        if node is None or node.kind == FOLDER or node.compiled:
            return None
        if self._ledger().placed(path, node) or rules(parse(project.exclude)).covers(path):
            return None
        is_source = self._plan.scanned.find
        if path not in toolchains.outputs_among([path], lambda each: bool(is_source(each))):
            return None
        is_installed = not {*INSTALLED, ".git"}.isdisjoint(path.split("/"))
        return None if is_installed or in_build_folder(self._root, path) else node

    def _is_edited(self, path: str) -> bool:
        place = f"{self._root}/{path}"
        top = self._top(os.path.dirname(place))
        return self.is_untracked(path) or bool(top and place[len(top) + 1 :] in self._edited(top))

    def _edited_in(self, top: str) -> frozenset[str]:
        from cachesvc.pipeline.admit.git_answers import edited

        return edited(self._context, self._plan, top)

    def _time(self, path: str) -> int:
        try:
            return os.stat(f"{self._root}/{path}").st_mtime_ns
        except OSError:
            return 0


def files_for(context: Context, plan: Plan, asked: Asked) -> Given:
    checkout, scanned, wanted = Checkout(context, plan), plan.scanned, set(asked.files)
    own = wanted.difference(asked.leftovers)
    overlay: dict[str, Node | None] = {}
    ignored, outdated, causes = {}, {}, set()
    for path in asked.leftovers:
        node = scanned.find(path)
        if node and node.compiled and path not in wanted and not checkout.is_tracked(path):
            overlay[path] = None
    for path in sorted(own) if context.rights.sees_ignored else ():
        if not scanned.find(path) and (node := checkout.users_file(path)):
            overlay[path] = ignored[path] = node
    for target, rule in asked.rules.items():
        node = overlay.get(target) or scanned.find(target)
        if node is None or not node.is_file or node.compiled:
            continue
        if checkout.is_tracked(target):
            newer = checkout.overtaking(target, rule, asked.outdated.get(target) == node.content)
        elif checkout.is_untracked(target) and not (target in own or rule.is_read_early):
            overlay[target] = None
            continue
        else:
            newer = checkout.newer_than(target, rule)
        if newer:
            outdated[target] = node.content
            causes.update(newer)
    older = _older(asked.rules, {*outdated}, causes)
    for path in older:
        node = overlay.get(path, scanned.find(path))
        if node and node.is_file:
            # Marked as compiled, it is dated before the sources, and may be made again.
            overlay[path] = node._replace(compiled=True)
    return Given(overlay=overlay, ignored=ignored, outdated=outdated, older=frozenset(older))


def _older(rules: Mapping[str, Rule], outdated: set[str], causes: set[str]) -> set[str]:
    """The outdated files, and all that they rest on which can be as old and yet up to date."""

    def needs(path: str) -> tuple[str, ...]:
        return rules.get(path, Rule()).prerequisites

    others, last = set[str](), outdated
    while last := {each for path in last for each in needs(path)} - others - outdated - causes:
        others |= last
    while overtaken := {p for p in others if any(n not in others for n in needs(p))}:
        others -= overtaken
    return outdated | others
