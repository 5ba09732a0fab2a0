"""Works out what a build needs of Go: variables, a place for its programs, and a fetch."""

import os
import posixpath
import re

from toolchains.go.build_cache import BUILD_CACHE
from toolchains.go.fetch import MODULE_CACHE, fetch_for, files_to_fetch
from toolchains.interface import Task
from toolchains.project_paths import join_within_root
from toolchains.records import Need, Steps, Use

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def use(task: Task) -> Use:
    environment = {
        "GOCACHE": BUILD_CACHE.folder,
        "GOTOOLCHAIN": "local",
        "GOPROXY": "off",
        # go's index of imports goes by size and time, and an edit in a workspace may keep both.
        "GODEBUG": ",".join(filter(None, (task.environment.get("GODEBUG"), "goindex=0"))),
    }
    if not (task.sources.has_git or ".git" in task.sources.names("")):
        # There is nothing to stamp, and without a container go might find another repository.
        environment["GOFLAGS"] = f"-buildvcs=false {task.environment.get('GOFLAGS', '')}".strip()
    steps: Steps = ()
    if task.is_direct and any(step[:2] == ("go", "install") for step in task.steps):
        native = {"GOOS": "linux", "GOARCH": _ARCHITECTURES.get(os.uname().machine)}
        if any(task.environment.get(name, "") not in ("", own) for name, own in native.items()):
            build = ("go", "build", "-o", "bin/")  # go will not install for another platform
            steps = tuple((*build, *s[2:]) if s[:2] == ("go", "install") else s for s in task.steps)
        elif "GOBIN" not in task.environment:
            environment["GOBIN"] = posixpath.join("/workspace", task.folders[0], "bin")
    found = (files_to_fetch(task, folder) for folder in _module_folders(task))
    files_by_folder = dict(each for each in found if each)
    if files_by_folder:
        environment["GOMODCACHE"] = MODULE_CACHE
    return Use(
        (Need("go"),),
        environment,
        (fetch_for(files_by_folder),) if files_by_folder else (),
        steps,
        cache=BUILD_CACHE,
    )


def _module_folders(task: Task) -> list[str]:
    words = " ".join(word for step in task.steps for word in step[:4]) if task.is_direct else ""
    named = re.findall(r"\bgo(?: \w+)? -C[= ](\S+)", words)
    return [join_within_root(task.folders[0], each) for each in named] or list(task.folders)
