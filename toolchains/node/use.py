"""Works out what a build needs of Node: tools, variables and a fetch for each project."""

import re

from toolchains.interface import Task
from toolchains.node import COMMANDS
from toolchains.node.command_lines import FOLDER_CHANGE, CommandLine
from toolchains.node.fetch import PNPM_NO_AUTO_INSTALL, QUIET, STAND_INS, fetch_for
from toolchains.node.manifests import INSTALL_HOOKS, LOCKFILES, MANAGERS, declared_in, table
from toolchains.node.nvm import nvm_folders
from toolchains.node.projects import Project, project_at
from toolchains.project_paths import join_path
from toolchains.records import Need, Use


def use(task: Task) -> Use:
    """The steps' own folders are tried, and those that a script of theirs goes into."""
    lines = [CommandLine.of(step) for step in task.steps]
    typed_manager = next((line.program for line in lines if line.program in MANAGERS), "")
    folders = [
        join_path(top, line.folder) for top in task.folders for line in lines if line.program
    ]
    folders = list(dict.fromkeys(folders if task.is_direct else task.folders))
    projects: dict[str, Project] = {}
    scripts = ""
    for folder in folders:
        project = project_at(task.sources, folder, typed_manager)
        if project and projects.setdefault(project.folder, project) is project:
            for place, manifest in project.manifests.items():
                text = " ".join(map(str, table(manifest, "scripts").values())) + " "
                inner = (join_path(place, each) for each in re.findall(FOLDER_CHANGE, text))
                folders += (f for f in inner if LOCKFILES.keys() & task.sources.names(f))
                scripts += text
    fetches = [fetch for each in projects.values() if (fetch := fetch_for(each, task.sources))]
    programs = {"node", *(fetch.name for fetch in fetches)}
    programs |= COMMANDS.intersection(re.findall(r"\w+", scripts)) if task.is_direct else COMMANDS
    if any("typescript" in declared_in(*each.manifests.values()) for each in projects.values()):
        programs.discard("tsc")
    is_pnpm = typed_manager == "pnpm" or any(each.manager == "pnpm" for each in projects.values())
    hooked = any(
        table(manifest, "scripts").keys() & INSTALL_HOOKS
        for each in projects.values()
        for manifest in each.manifests.values()
    )
    steps = tuple(step for step, line in zip(task.steps, lines, strict=True) if not line.installs)
    return Use(
        needs=tuple(map(Need, sorted(programs))),
        environment=QUIET
        | {"npm_config_offline": "true"}
        | (PNPM_NO_AUTO_INSTALL if is_pnpm else {}),
        fetches=tuple(fetches),
        steps=steps if projects and steps != task.steps and not (hooked and fetches) else (),
        wrappers=(STAND_INS,) if fetches else (),
        path_first=nvm_folders(task),
    )
