"""Works out what a build needs of Node: tools, variables and a fetch for each project."""

import re

from toolchains.node.calls import GOES_INTO, Call
from toolchains.node.fetch import PNPM_AS_IT_IS, QUIET, STAND_INS, fetch_for
from toolchains.node.manifests import HOOKS, LOCKFILES, MANAGERS, at, declared_in, table
from toolchains.node.nvm import nvm_folders
from toolchains.node.projects import Project, project_at
from toolchains.node.tools import COMMANDS
from toolchains.records import (
    Need,
    Task,
    Use,
)


def use(task: Task) -> Use:
    """The steps' own folders are tried, and those that a script of theirs goes into."""
    calls = [Call.of(step) for step in task.steps]
    typed = next((call.program for call in calls if call.program in MANAGERS), "")
    folders = [at(top, call.folder) for top in task.folders for call in calls if call.program]
    folders = list(dict.fromkeys(folders if task.is_direct else task.folders))
    projects: dict[str, Project] = {}
    scripts = ""
    for folder in folders:
        project = project_at(task.sources, folder, typed)
        if project and projects.setdefault(project.folder, project) is project:
            for place, manifest in project.manifests.items():
                text = " ".join(map(str, table(manifest, "scripts").values())) + " "
                inner = (at(place, each) for each in re.findall(GOES_INTO, text))
                folders += (f for f in inner if LOCKFILES.keys() & task.sources.names(f))
                scripts += text
    fetches = [fetch for each in projects.values() if (fetch := fetch_for(each, task.sources))]
    programs = {"node", *(fetch.name for fetch in fetches)}
    programs |= COMMANDS.intersection(re.findall(r"\w+", scripts)) if task.is_direct else COMMANDS
    if any("typescript" in declared_in(*each.manifests.values()) for each in projects.values()):
        programs.discard("tsc")
    is_pnpm = typed == "pnpm" or any(each.manager == "pnpm" for each in projects.values())
    hooked = any(
        table(manifest, "scripts").keys() & HOOKS
        for each in projects.values()
        for manifest in each.manifests.values()
    )
    steps = tuple(step for step, call in zip(task.steps, calls, strict=True) if not call.installs)
    return Use(
        needs=tuple(map(Need, sorted(programs))),
        environment=QUIET | {"npm_config_offline": "true"} | (PNPM_AS_IT_IS if is_pnpm else {}),
        fetches=tuple(fetches),
        steps=steps if projects and steps != task.steps and not (hooked and fetches) else (),
        wrappers=(STAND_INS,) if fetches else (),
        path_first=nvm_folders(task),
    )
