"""Finds the tools of a build, and says how a container gets those same tools."""

import os
from collections.abc import Collection, Mapping
from typing import NamedTuple

from toolchains.ecosystems import ECOSYSTEMS, install_hint, preset_named, resolve_shim
from toolchains.path_search import SYSTEM_PATH, PathSearch, first_in, is_program, is_system, venv_of
from toolchains.records import Need, Steps, Tool, Toolchain, ToolchainError
from toolchains.tool_mounts import MountCollector


class _Found(NamedTuple):
    """A tool that the build calls by its bare name."""

    rank: int  # of its folder on the caller's PATH
    name: str
    path: str


def search_of(search_path: str, root: str) -> PathSearch:
    return PathSearch(search_path, root, resolve_shim)


def locate(
    steps: Steps,
    environment: Mapping[str, str],
    *,
    preset: str | None,
    search: PathSearch,
    home: str,
    trusted: Collection[str],
    wanted: Collection[Need] = (),
    can_ask: bool = False,
) -> Toolchain:
    """`trusted` names the variables that the user set. Any other path may be a checkout's.

    A build that `can_ask` gets the caller's own program once it looks for it. So for a mere guess
    the system's is named, and a program that it never runs does not set its Key apart.
    """
    added, programs = _preset_additions(steps, preset, search)
    needs = [*(Need(step[0]) for step in steps if step), *map(Need, programs)]
    required = {need.program for need in needs}
    needs += wanted
    without_c = [each.commands for each in ECOSYSTEMS if not each.tools.links_c]
    if not all(any(e.matches(os.path.basename(step[0])) for e in without_c) for step in steps):
        for each in ECOSYSTEMS:
            needs += each.tools.needs(steps, {**environment, **added})

    by_name: dict[str, _Found] = {}
    by_path: dict[str, Tool] = {}
    for program, variable, is_guess in dict.fromkeys(needs):
        if "/" in program:
            if _may_use(program, variable in trusted, search):
                by_path[program] = Tool(os.path.basename(program), os.path.normpath(program))
        elif found := _find(program, search):
            usual = first_in(SYSTEM_PATH, program) if is_guess and can_ask else found.path
            if usual == found.path:
                by_name[program] = found
            elif usual and program not in by_name:
                by_path[usual] = Tool(program, usual)
        elif program in required:
            message = f"The build runs {program!r}, which is not on PATH."
            raise ToolchainError("tool_missing", message, install_hint(program))

    chosen = _through_links(list(by_name.values()), search)
    collector = MountCollector(search, home)
    for path in [*(found.path for found in chosen), *(tool.path for tool in by_path.values())]:
        for name in collector.add(path):
            if name not in by_name and (found := _find(name, search)):
                by_name[name] = found
                chosen.append(found)
                collector.add(found.path)
    tools = [*(Tool(found.name, found.path) for found in chosen), *by_path.values()]
    for tool in tools:
        for each in ECOSYSTEMS:
            is_helper = each.setup.use and tool.name in each.tools.debian_packages
            if each.commands.matches(tool.name) or is_helper:
                collector.include(each.tools.mounts(tool, search.real(tool.path)))
    return Toolchain(
        tuple(dict.fromkeys(tools)),
        _folders(chosen, search),
        collector.mounts(),
        {**collector.environment, **added},
    )


def elsewhere(steps: Steps, name: str | None) -> Toolchain:
    """An image or a worker brings its own tools, so only a preset's variables are left to add."""
    if name is None:
        return Toolchain((), (), (), {})
    ecosystem, preset = preset_named(name)
    return Toolchain((), (), (), ecosystem.presets.environment(steps, preset))


def _preset_additions(
    steps: Steps, name: str | None, search: PathSearch
) -> tuple[dict[str, str], tuple[str, ...]]:
    """The variables that a preset sets, and the programs that it needs."""
    if name is None:
        return {}, ()
    ecosystem, preset = preset_named(name)
    for program in preset.required:
        if not search.find(program):
            message = f"The toolchain {name!r} needs {program!r}, which is not on PATH."
            raise ToolchainError("toolchain_missing", message, install_hint(program))
    return ecosystem.presets.environment(steps, preset), preset.required


def _find(name: str, search: PathSearch) -> _Found | None:
    if not (found := search.find(name)):
        return None
    rank, path = found
    # However the caller reaches a tool of the system, it has one path, and so gives one Key.
    usual = first_in(SYSTEM_PATH, name)
    return _Found(rank, name, usual if usual and search.is_same(usual, path) else path)


def _may_use(program: str, is_trusted: bool, search: PathSearch) -> bool:
    """Whether a program given with its folder may be mounted, hashed and asked its version."""
    if not os.path.isabs(program):
        return False
    # Asking for /secret/../usr/bin/cc as it is spelled would tell whether /secret exists.
    path = os.path.normpath(program)
    if not is_program(path) or not search.is_outside_root(path):
        return False
    if is_trusted or all(is_system(hop) for hop in search.chain(path)):
        return True
    folder, name = os.path.split(path)
    if not (found := search.find(name)):
        return False
    hops = search.chain(found[1])
    return path in hops or (folder in search.entries and search.real(path) == hops[-1])


def _through_links(tools: list[_Found], search: PathSearch) -> list[_Found]:
    """Goes from ~/bin/cmake to the cmake it links to, which finds its data by its own path."""
    followed = []
    for tool in tools:
        hops = () if is_system(tool.path) or venv_of(tool.path) else search.chain(tool.path)
        namesakes = [hop for hop in hops if os.path.basename(hop) == tool.name]
        followed.append(tool._replace(path=namesakes[-1]) if namesakes else tool)
    if followed == tools or _misplaced(followed, _folders(followed, search), search):
        return tools
    return followed


def _misplaced(tools: list[_Found], folders: tuple[str, ...], search: PathSearch) -> list[_Found]:
    """The tools that a PATH of these folders and the system's would not lead to."""
    path = (*folders, *SYSTEM_PATH)
    return [
        tool
        for tool in tools
        if not (found := first_in(path, tool.name)) or not search.is_same(found, tool.path)
    ]


def _folders(tools: list[_Found], search: PathSearch) -> tuple[str, ...]:
    """The fewest folders, in the caller's order. One may hide a tool, and so call for another."""
    placed: set[_Found] = set()
    folders: tuple[str, ...] = ()
    while fresh := set(_misplaced(tools, folders, search)) - placed:
        placed |= fresh
        folders = tuple(dict.fromkeys(os.path.dirname(tool.path) for tool in sorted(placed)))
    return folders
