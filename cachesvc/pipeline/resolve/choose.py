"""Choose the command of a request: the one given, a target's, or one that is detected."""

import contextlib
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import toolchains
from cachesvc.config.project import CONFIG_NAME, Project, Target
from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Request, Steps
from cachesvc.model.result import Candidate
from cachesvc.source.tree import Folder, join

# Choices: deep enough for a layout such as src/services/NAME/native, and as many as a caller reads.
_SEARCH_DEPTH = 4
_MOST_CANDIDATES = 50

_Recipes = Callable[[Folder | None, str], toolchains.Recipe | None]  # of a folder, at a path


class NeedInput(Exception):
    """The request could mean several things, and a guess might build the wrong one."""

    def __init__(self, question: str, candidates: tuple[Candidate, ...]) -> None:
        super().__init__(question)
        self.candidates = candidates


class Choice(NamedTuple):
    target: Target
    steps: Steps
    directory: str
    detected: bool = False
    notes: tuple[str, ...] = ()
    tests: Steps | None = None


def choose(project: Project, tree: Folder, request: Request, sources: toolchains.Sources) -> Choice:
    here = request.directory[len(project.root) + 1 :]
    target = target_of(project, request)
    if request.steps:
        if tree.folder(here) is None:
            raise CachesvcError(
                "folder_not_visible",
                f"The build cannot see {here}: it is ignored, excluded or a build folder.",
                field="cwd",
                hint="Every build starts from the sources alone. Run it from a source folder.",
            )
        return Choice(target, request.steps, here)
    if target.steps:
        return Choice(target, target.steps, "")
    finds = _may_be_in_image if request.image or target.image else _is_on_path
    recipes = partial(_recipe, sources, finds)
    return _detect(project, tree, "" if target.name else here, target, recipes, sources)


def target_of(project: Project, request: Request) -> Target:
    if request.target is not None:
        if request.target in project.targets:
            return project.targets[request.target]
        known = ", ".join(project.targets)
        raise CachesvcError(
            "unknown_target",
            f"{CONFIG_NAME} has no target named {request.target!r}.",
            field="target",
            hint=f"Its targets: {known}." if known else "For a Make target, give `make NAME`.",
        )
    if request.steps or not project.targets:
        return Target()
    if default := project.default_target:
        return default
    raise NeedInput(
        f"{CONFIG_NAME} has several targets and none is named default. Choose one.",
        tuple(
            Candidate(name, None, command.show(target.steps) or None)
            for name, target in project.targets.items()
        ),
    )


def _detect(
    project: Project,
    tree: Folder,
    here: str,
    target: Target,
    recipes: _Recipes,
    sources: toolchains.Sources,
) -> Choice:
    directory, fragment = here, None
    while True:
        if recipe := recipes(tree.folder(directory), directory):
            choice = Choice(target, recipe.steps, directory, True, _notes(recipe))
            if not directory or not toolchains.is_fragment(directory, recipe, sources):
                return choice
            fragment = choice
        if not directory:
            break
        directory = os.path.dirname(directory)
    if fragment:
        return fragment
    if below := tuple(_projects_below(tree.folder(here), here, _SEARCH_DEPTH, recipes)):
        raise NeedInput(
            "This folder has no build of its own. Choose a project below it.",
            below[:_MOST_CANDIDATES],
        )
    raise _no_build(os.path.join(project.root, here).rstrip("/"))


def _no_build(folder: str) -> CachesvcError:
    message = (
        f"Found no Makefile, CMakeLists.txt, Cargo.toml, package.json or the like in {folder}."
    )
    hint = "Give the command that builds it, or a target in cachesvc.toml."
    unseen = []
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as listed:
        unseen = [
            e.name for e in listed if e.is_file() and toolchains.detect([e.name], _is_on_path)
        ]
    if unseen:
        message = f"The build cannot see {min(unseen)} in {folder}: it is git-ignored or excluded."
        hint = "Give a command that first generates it, or name it in `include` in cachesvc.toml."
    return CachesvcError("no_build_found", message, field="command", hint=hint)


def _recipe(
    sources: toolchains.Sources, finds: Callable[[str], bool], folder: Folder | None, path: str
) -> toolchains.Recipe | None:
    if folder is None:
        return None
    files = folder.nodes.keys() - folder.folders.keys()
    return toolchains.detect(files, finds, lambda name: sources.read(join(path, name)))


def _notes(recipe: toolchains.Recipe) -> tuple[str, ...]:
    if not recipe.others:
        return ()
    others = " and ".join(recipe.others)
    return (
        f"This project also offers {others}; {recipe.system} was used. A command picks another.",
    )


def _projects_below(
    folder: Folder | None, path: str, depth: int, recipes: _Recipes
) -> Iterator[Candidate]:
    for name, inner in sorted(folder.folders.items()) if folder and depth else ():
        recipe = recipes(inner, join(path, name))
        if recipe or CONFIG_NAME in inner.nodes:
            yield Candidate(None, join(path, name), command.show(recipe.steps) if recipe else None)
        else:
            yield from _projects_below(inner, join(path, name), depth - 1, recipes)


def _is_on_path(tool: str) -> bool:
    return any(
        os.access(f"{each}/{tool}", os.X_OK) for each in os.get_exec_path() if each[:1] == "/"
    )


def _may_be_in_image(tool: str) -> bool:
    """The host has no say in an image's command, which assumes no optional tool."""
    return tool != "ninja"
