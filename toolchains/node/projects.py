"""Finds the packages that one lockfile serves."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from toolchains.node.manifests import (
    INSTALL_HOOKS,
    Manager,
    Manifest,
    declared_in,
    json_object,
    manager_of,
    table,
)
from toolchains.node.settings import is_layout, layout_blocks, npmrc_settings
from toolchains.project_paths import join_path
from toolchains.records import Sources, ToolchainError


class Project(NamedTuple):
    """The packages that one lockfile serves."""

    folder: str
    manager: Manager
    lockfile: str | None
    manifests: dict[str, Manifest]  # by folder
    settings: dict[str, str]  # by name, what is kept of its files of settings
    files: list[str]  # tarballs, patches, and the local packages that are copied


def project_at(sources: Sources, folder: str, typed_manager: str) -> Project | None:
    """The nearest one with a lockfile or workspaces, unless that leaves out a nearer package."""
    nearest = None
    while True:
        if "package.json" in (names := sources.names(folder)):
            found = _load(sources, folder, typed_manager)
            if nearest and nearest.folder not in found.manifests:
                if declared_in(*nearest.manifests.values()):
                    found = nearest
            elif nearest or "node_modules" in names:
                return found
            if found.lockfile:
                return found
            nearest = found
        if not folder.strip("/"):
            return nearest
        folder = posixpath.dirname(folder)


def _load(sources: Sources, top: str, typed_manager: str) -> Project:
    root = json_object(sources.read(path := join_path(top, "package.json")))
    if root is None:
        raise ToolchainError("bad_manifest", f"{path} is not a JSON object.", "Correct it.")
    manager, lockfile = manager_of(sources.names(top), root, typed_manager)
    pairs = npmrc_settings(sources.read(join_path(top, ".npmrc")))
    blocks = layout_blocks(sources.read(join_path(top, "pnpm-workspace.yaml")))
    settings = {".npmrc": "".join(f"{k}={v}\n" for k, v in pairs if is_layout(k) and "$" not in v)}
    globs = table(root, "workspaces").get("packages", root.get("workspaces"))
    if manager == "pnpm" and blocks:
        settings["pnpm-workspace.yaml"] = "".join(blocks.values())
        listed = re.sub(r"#.*", "", blocks.get("packages", "").partition(":")[2])
        globs = re.findall(r"""[^\s"'\[\],]+""", listed)
    patches = f"{blocks.get('patchedDependencies')} {table(root, 'pnpm')}"
    files = [
        join_path(top, each) for each in re.findall(r"""[^\s"']+\.(?:patch|diff)\b""", patches)
    ]
    files += sources.files(join_path(top, "patches")) if is_patched(root) else ()
    manifests = {}
    folders = [top, *_members(sources, top, globs if isinstance(globs, list) else [])]
    for folder in folders:
        manifest = json_object(sources.read(join_path(folder, "package.json")))
        if manifest is None or folder in manifests:
            continue
        manifests[folder] = manifest
        for spec in (declared_in(manifest) | table(manifest, "resolutions")).values():
            if str(spec).startswith(("file:", "link:", "./", "../")):
                place = join_path(folder, str(spec).split(":", 1)[-1])
                folders.append(place)
                is_copied = manager != "npm" and place != top and not spec.startswith("link:")
                files += sources.files(place) if is_copied else ()
                files += [place] if sources.read(place) else ()
    hidden = (".npmrc", ".yarnrc", ".pnpmfile", "pnpm-workspace", ".corepack")
    files = [f for f in files if not posixpath.basename(f).startswith(hidden)]
    files = [f for f in files if posixpath.basename(f) in sources.names(posixpath.dirname(f))]
    return Project(top, manager, lockfile, manifests, settings, sorted(set(files)))


def _members(sources: Sources, top: str, globs: list[Any]) -> Iterator[str]:
    """Too many do no harm, since the package manager chooses again."""
    from fnmatch import fnmatchcase

    patterns = [join_path("", re.sub(r"\{[^{}]*\}", "*", str(glob))) for glob in globs]
    for path in sources.named("package.json", top) if patterns else ():
        folder = posixpath.dirname(path)
        inner = folder[len(top) :].lstrip("/")
        if "node_modules" not in inner.split("/") and any(
            fnmatchcase(inner, each.replace("**/", "*"))
            and ("**" in each or each.count("/") == inner.count("/"))
            for each in patterns
        ):
            yield folder


def is_patched(root: Manifest) -> bool:
    hooks = " ".join(str(table(root, "scripts").get(hook)) for hook in INSTALL_HOOKS)
    return "patch-package" in hooks
