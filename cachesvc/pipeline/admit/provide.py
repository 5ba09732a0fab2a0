"""Work out what this checkout and this PATH give to a build that asks for certain things."""

from collections.abc import Mapping

from cachesvc.pipeline.admit import generated
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.plan import Given, Plan, Wanted, keyed
from cachesvc.pipeline.resolve.ecosystems import keys_of
from cachesvc.pipeline.resolve.environment import portable
from cachesvc.source.digest import digest_of, encode
from cachesvc.source.tree import FOLDER, Folder, Node, encode_listing
from cachesvc.store.asked import Asked
from toolchains.callers_path import in_venv


def providing(context: Context, plan: Plan, asked: Asked) -> Plan:
    """What `plan` was given before does not count."""
    if not plan.is_local:
        return plan._replace(asked=asked)
    given = generated.files_for(context, plan, asked)
    place = plan.project.checkout if asked.place and plan.can_be_bound else ""
    if repositories := [path for path in asked.files if path.rpartition("/")[2] == ".git"]:
        from cachesvc.pipeline.admit import git_view

        has_all = context.rights.sees_all_of_git
        given = git_view.added(context, plan, given, repositories, asked, place, has_all=has_all)
    if asked.programs and plan.callers_path:
        tools = plan.callers_path.providing(asked.programs)
        folders = tuple(_in_container(plan, folder) for folder in tools.folders)
        given = given._replace(tools=tools._replace(folders=folders) if folders else Given().tools)
    wanted = tuple(_with_packages(each, asked.packages) for each in plan.plain_wanted)
    plan = plan._replace(asked=asked, given=given, wanted=wanted)
    action = plan.plain_action.searching(plan.search_paths, asked.search_paths)
    if asked.packages:
        action = action._replace(dependencies=keys_of(context, plan.project, wanted))
    return keyed(plan, action._replace(place=place), overlaid(plan.scanned, given.overlay))


def _with_packages(wanted: Wanted, names: tuple[str, ...]) -> Wanted:
    fetch = wanted.fetch
    if not (steps := fetch.additions.steps(names) if fetch.additions else ()):
        return wanted
    key = digest_of(encode([wanted.key, steps]))[: len(wanted.key)]
    return wanted._replace(key=key, fetch=fetch._replace(steps=(*fetch.steps, *steps)))


def _in_container(plan: Plan, folder: str) -> str:
    """A folder of the checkout lies in the workspace. A virtual environment keeps its path."""
    root = plan.project.checkout
    is_source = folder.startswith(root) and plan.scanned.folder(folder[len(root) + 1 :])
    return portable(folder, root) if is_source or not in_venv(f"{folder}/") else folder


def overlaid(folder: Folder | None, changes: Mapping[str, Node | None]) -> Folder:
    """With these Nodes at their paths, and nothing where one is None."""
    if folder and not changes:
        return folder
    folders = dict(folder.folders) if folder else {}
    files = {n: node for n, node in folder.nodes.items() if n not in folders} if folder else {}
    inner: dict[str, dict[str, Node | None]] = {}
    for path, node in changes.items():
        name, _, rest = path.partition("/")
        files.pop(name, None)
        if rest:
            inner.setdefault(name, {})[rest] = node
        elif node and node.kind == FOLDER:
            inner.setdefault(name, {})
        elif node:
            files[name] = node
    folders |= {name: overlaid(folders.get(name), below) for name, below in inner.items()}
    return Folder(encode_listing(sorted(files.items())), folders)
