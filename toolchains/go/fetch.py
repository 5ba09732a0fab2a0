"""Says which modules a build needs, and how to fetch them."""

import os
import posixpath

from toolchains.go.manifests import manifests_from
from toolchains.host_files import read_settings
from toolchains.interface import Task
from toolchains.project_paths import join_within_root, upwards
from toolchains.records import DEPENDENCIES, Fetch, ToolchainError

MODULE_CACHE, _FETCHED = f"{DEPENDENCIES}/go", ".fetched/go"
_REGISTRY_SETTINGS = (
    *("GOPROXY", "GONOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB", "GOINSECURE", "GOVCS", "GOAUTH"),
)
_MAX_QUOTED_MODULE = 200  # a choice: a module is named by a URL, so it gets more room than a name


def files_to_fetch(task: Task, folder: str) -> tuple[str, list[str]] | None:
    """The workspace or module of a folder with all its manifests, if it needs other modules."""
    sources = task.sources
    kinds = ("go.mod",) if task.environment.get("GOWORK") == "off" else ("go.work", "go.mod")
    candidates = (
        join_within_root(up, kind)
        for kind in kinds
        for up in upwards(folder)
        if kind in sources.names(up)
    )
    if (first := next(candidates, None)) is None:
        return None
    top = posixpath.dirname(first)
    if "modules.txt" in sources.names(join_within_root(top, "vendor")):
        return None
    manifests, required, own = manifests_from(sources, first)
    if not (foreign := required - own):
        return None
    sums = [f"{path}.sum" if path.endswith("work") else f"{path[:-3]}sum" for path in manifests]
    if not (sums := [path for path in sums if sources.read(path)]):
        raise ToolchainError(
            "no_lockfile",
            f"The project requires the module {min(foreign)[:_MAX_QUOTED_MODULE]}, "
            "but the build sees no go.sum.",
            "Run `go mod tidy`, and keep go.sum in the project.",
        )
    return top, [*manifests, *sums]


def fetch_for(files_by_folder: dict[str, list[str]]) -> Fetch:
    download = ("go", "mod", "download")
    return Fetch(
        name="go",
        directory="",
        files=tuple(sorted({path for files in files_by_folder.values() for path in files})),
        steps=tuple(("env", "-C", f"./{top}", *download) for top in sorted(files_by_folder)),
        shown=lambda _: {MODULE_CACHE: _FETCHED},
        tools=("go",),
        environment={
            "GOMODCACHE": f"/workspace/{_FETCHED}",
            "GOFLAGS": "-modcacherw",
            "GOTOOLCHAIN": "local",
        },
        variables=_REGISTRY_SETTINGS,
        user_files=_user_files,
        # Clones know where they came from, with any password that led there.
        leftovers=(f"{_FETCHED}/cache/vcs", f"{_FETCHED}/cache/download/sumdb"),
        cure="If go.sum is out of date, run `go mod tidy`.",
    )


def _user_files(home: str) -> dict[str, bytes]:
    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    lines = read_settings(os.environ.get("GOENV") or f"{config}/go/env").splitlines()
    texts = {
        ".config/go/env": "\n".join(line for line in lines if line.startswith(_REGISTRY_SETTINGS)),
        ".netrc": read_settings(os.environ.get("NETRC") or f"{home}/.netrc"),
    }
    return {name: os.fsencode(text) for name, text in texts.items() if text}
