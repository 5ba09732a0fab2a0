"""Tells which ecosystems add something to a build: by its command, or through a build script."""

import posixpath
import re
from collections.abc import Collection, Mapping
from itertools import islice

from toolchains.ecosystems import ECOSYSTEMS, program_of
from toolchains.interface import Ecosystem, Task
from toolchains.project_paths import upwards
from toolchains.records import Fetch, Sources, Steps, ToolchainError, Use

_SCRIPTS = (
    *("GNUmakefile", "makefile", "Makefile", "Makefile.am", "CMakeLists.txt", "meson.build"),
    *("build.ninja", "package.json", "pyproject.toml", "setup.py", "build.rs"),
)
# Choices, because every hit pays for this search: deep enough for a layout such as
# src/bindings/rust, with a bound on the folders whose dependencies one script can have fetched.
_MANIFEST_DEPTH = 3
_MAX_FOLDERS = 16


def uses(
    steps: Steps,
    directory: str,
    environment: Mapping[str, str],
    sources: Sources,
    skipped: Collection[str] = (),
) -> dict[str, Use]:
    """By the ecosystem's name. `skipped` names those that a script will have to do without."""
    found: dict[str, Use] = {}
    manifests = sources.shallow(
        {name for each in ECOSYSTEMS for name in each.detection.manifests}, _MANIFEST_DEPTH
    )
    for each in ECOSYSTEMS:
        if each.setup.use is None:
            if added := each.setup.downloads(Task(steps, (directory,), True, environment, sources)):
                found[each.name] = added
        elif any(each.commands.matches(posixpath.basename(program_of(step))) for step in steps):
            found[each.name] = each.setup.use(Task(steps, (directory,), True, environment, sources))
        elif each.name not in skipped and (
            folders := _called_in(each, manifests, steps, directory, sources)
        ):
            # The script may never get to that tool, so nothing about it can refuse the build.
            try:
                use = each.setup.use(Task(steps, folders, False, environment, sources))
            except ToolchainError as error:
                use = Use(doubt=f"{error} {error.hint or ''}".strip())
            found[each.name] = use._replace(is_optional=True)
    return found


def _called_in(
    ecosystem: Ecosystem, manifests: list[str], steps: Steps, directory: str, sources: Sources
) -> tuple[str, ...]:
    """The outermost folders with a manifest, for which some script above names the tool."""
    folders: list[str] = []
    for path in manifests:
        folder, name = posixpath.split(path)
        if name not in ecosystem.detection.manifests or any(f in upwards(folder) for f in folders):
            continue
        scripts = [posixpath.join(directory, word) for step in steps for word in step[:2]]
        scripts += (
            posixpath.join(above, script)
            for above in {*upwards(folder), directory}
            for script in _SCRIPTS
            if script not in ecosystem.detection.manifests
        )
        texts = [sources.read(posixpath.normpath(script)) for script in scripts]
        texts += (" ".join(step).encode(errors="replace") for step in steps)
        if any(re.search(ecosystem.detection.script_pattern, text) for text in texts if text):
            folders.append(folder)
    return tuple(folders[:_MAX_FOLDERS])


def lockfiles_of(
    steps: Steps, directory: str, fetches: Collection[Fetch], sources: Sources
) -> list[str]:
    """Those that a build's packages were fetched by, else the nearest; and their manifests."""
    programs = {posixpath.basename(program_of(step)) for step in steps}
    programs.update(fetch.name for fetch in fetches)
    found: list[str] = []
    for each in ECOSYSTEMS:
        names, manifest, sums = each.lockfiles
        if not (names and any(map(each.commands.matches, programs))):
            continue
        own = [fetch for fetch in fetches if each.commands.matches(fetch.name)]
        paths = [p for fetch in own for p in fetch.files if posixpath.basename(p) in names]
        if paths:  # which saves a walk through the sources
            found += (path for fetch in own for path in fetch.manifests)
        else:
            nearby = ((folder, name) for folder in upwards(directory) for name in names)
            present = (posixpath.join(f, name) for f, name in nearby if name in sources.names(f))
            if (paths := list(islice(present, 1))) and manifest:
                below = sources.named(manifest, posixpath.dirname(paths[0]))
                found += (path for path in below if "node_modules/" not in path)
        found += paths
        found += (posixpath.join(posixpath.dirname(path), sums) for path in paths if sums)
    return found
