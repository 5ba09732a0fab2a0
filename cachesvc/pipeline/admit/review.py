"""Hold what a build asked for against this checkout, and say what it did not get."""

import contextlib
import os
from collections.abc import Collection

from cachesvc.pipeline.admit import memory, wildcards
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.lookup.placement import is_database, is_plain
from cachesvc.pipeline.notes import hidden_files
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan, Review
from cachesvc.sandbox.view import within
from cachesvc.source.git import dot_git_of
from cachesvc.source.tree import LINK
from cachesvc.store.asked import Asked, Rule
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Details, Entry, get_details
from toolchains.git_commands import ALL_TAGS


def review(
    context: Context, call: Call, plan: Plan, details: Details, errors: str | None = None
) -> Review:
    """`errors` is the text of those of a failed build. Raises Learned."""
    root, asked = plan.project.root, details.asked or _of_earlier_release(details)
    present = [path for path in details.sought if os.access(f"{root}/{path}", os.F_OK)]
    present = [path for path in present if not plan.tree.find(path)]
    edited: list[str] = []
    if plan.is_local:
        wanted, refs = _of_git(context, plan, details.sought)
        if present or asked.rules:
            found, edited = _users_files(context, plan, present, asked, details)
            wanted += found + edited
        asked = asked.joined(Asked(files=tuple(wanted), refs=refs))
    unquoted = [path for path in details.located if not is_database(path)]
    if unquoted and not is_plain(plan.project.checkout):
        asked = asked._replace(place=asked.place or f"the path in {unquoted[0]}")
    memory.learn(context, call, plan, asked, is_whole=errors is None)
    notes = [
        *_of_given(plan, asked),
        *_of_untracked(context, plan, asked),
        *_of_pushed(context, asked),
        *hidden_files.in_checkout(context, plan, present, edited, errors or ""),
        *hidden_files.of_wildcards(wildcards.missed(context, plan, details)),
        *hidden_files.on_host(context, plan, (*asked.beyond, *_behind_links(plan))),
        *hidden_files.of_variables(context, plan, details.variables),
    ]
    return Review(notes, frozenset((*edited, *plan.given.ignored, *plan.given.older)))


def foresee(context: Context, call: Call, plan: Plan, near: Collection[Entry]) -> None:
    """For a command that is new here, go by what it asked for elsewhere. Raises Learned."""
    for entry in near if plan.is_local and plan.asked == Asked() else ():
        with contextlib.suppress(Damaged):
            if asked := get_details(context.store, entry.details).asked:
                memory.learn(context, call, plan, asked._replace(beyond=()), is_whole=False)


def _behind_links(plan: Plan) -> list[str]:
    """Where the user's ignored links lead, beyond the checkout. They are not followed."""
    root, links = plan.project.root, plan.given.ignored.items()
    ends = (os.path.realpath(f"{root}/{path}") for path, node in links if node.kind == LINK)
    return [path for path in ends if not within(path, root)]


def _of_earlier_release(details: Details) -> Asked:
    rules: dict[str, Rule] = {}
    for target, prerequisite in details.prebuilt:
        rules[target] = Rule((*rules.get(target, Rule()).prerequisites, prerequisite), False, True)
    return Asked(rules=rules)


def _of_git(context: Context, plan: Plan, sought: Collection[str]) -> tuple[list[str], int]:
    paths = [path for path in sought if ".git" in path and dot_git_of(path)]
    wanted = [*{dot_git_of(path) for path in paths}]
    wanted = [path for path in wanted if os.path.lexists(f"{plan.project.root}/{path}")]
    refs = [path for path in paths if ".git/refs/" in path]
    if not (refs and plan.given.views):
        return wanted, 0
    from cachesvc.pipeline.admit.git_answers import refs_named

    return wanted, refs_named(context, plan, refs)


def _of_pushed(context: Context, asked: Asked) -> list[str]:
    if context.rights.sees_branches or not asked.refs & ALL_TAGS:
        return []
    return [
        "This build asks git about other branches or tags, but a pushed build sees only its own "
        "history and the tags in that. So it is no hit for a checkout that has others. "
        "Ask only about HEAD, as `git describe --tags` does."
    ]


def _of_untracked(context: Context, plan: Plan, asked: Asked) -> list[str]:
    if not asked.lists_above:
        return []
    from cachesvc.pipeline.admit.git_answers import untracked_above

    paths = untracked_above(context, plan)
    note = "The build's git did not see the untracked {}, beyond the project's root. {}"
    cure = "Commit or ignore that, or move cachesvc.toml to the top of the repository."
    return [note.format(some(paths, 3), cure)] if paths else []


def _users_files(
    context: Context, plan: Plan, present: list[str], asked: Asked, details: Details
) -> tuple[list[str], list[str]]:
    """Those that the build went without, and those that it made for want of the user's own."""
    made = [
        target
        for target, rule in asked.rules.items()
        if (rule.is_guarded or not rule.is_forced)
        and not (plan.tree.find(target) or target in plan.asked.leftovers)
        and os.path.isfile(f"{plan.project.root}/{target}")
    ]
    if not (present or made):
        return [], []
    from cachesvc.pipeline.admit.generated import Checkout
    from cachesvc.pipeline.lookup.locate import located

    checkout = Checkout(context, plan)
    outputs = located(context, plan.project.root, details.outputs, {*made} & {*details.located})
    edited = [
        target
        for target in made
        if (node := checkout.users_file(target))
        and node.content != (outputs[target].content if target in outputs else None)
        and (
            (rule := asked.rules[target]).is_guarded
            or not checkout.is_left_over(target, node, rule)
        )
    ]
    return [
        path for path in present if plan.scanned.find(path) or checkout.users_file(path)
    ], edited


def _of_given(plan: Plan, asked: Asked) -> list[str]:
    notes, given = [], plan.given
    if plan.action.place:
        notes.append(
            f"This build depends on its folder ({plan.asked.place}), so it was built for "
            f"{plan.action.place}, and other checkouts cannot share its result."
        )
    elif asked.place.startswith("git"):
        notes.append(
            f"This build depends on its folder ({asked.place}), but git took the project's root "
            "for the top of the repository. Move cachesvc.toml there."
        )
    elif asked.place and plan.project.checkout != "/workspace":
        notes.append(
            f"This build depends on its folder ({asked.place}), but had to run in /workspace. Use "
            "a relative path there, or for a library's path $ORIGIN."
        )
    rules = plan.asked.rules
    if outdated := sorted(path for path in given.outdated if not rules[path].is_guarded):
        notes.append(
            f"Out of date in your checkout: {some(outdated, 3)}. The build made its own, and yours "
            "is unchanged. Run the project's build tool directly to bring it up to date."
        )
    users = [path for path in plan.asked.files if path in asked.rules and plan.tree.find(path)]
    if kept := [path for path in users if path not in outdated]:
        notes.append(
            f"The build used your own {some(kept, 3)}, which it would otherwise have made. If that "
            "is only left over, delete it."
        )
    return notes
