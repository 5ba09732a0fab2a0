"""Reads a package.json, and tells from it how a folder is built."""

from collections.abc import Callable, Collection
from typing import Any, Literal

from toolchains.records import Recipe

Manager = Literal["npm", "pnpm", "yarn"]
MANAGERS: tuple[Manager, ...] = ("npm", "pnpm", "yarn")
Manifest = dict[str, Any]
LOCKFILES: dict[str, Manager] = {
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
}
_INSTALLED_FIELDS = ("dependencies", "devDependencies", "optionalDependencies")
DEPENDENCY_FIELDS = (*_INSTALLED_FIELDS, "peerDependencies")
INSTALL_HOOKS = ("postinstall", "prepare")


def json_object(data: bytes | str) -> Manifest | None:
    import json

    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def table(manifest: Manifest | None, name: str) -> dict[str, Any]:
    value = manifest.get(name) if manifest else None
    return value if isinstance(value, dict) else {}


def declared_in(*manifests: Manifest) -> dict[str, Any]:
    return {
        k: v
        for each in manifests
        for kind in _INSTALLED_FIELDS
        for k, v in table(each, kind).items()
    }


def manager_of(
    names: Collection[str], manifest: Manifest, typed_manager: str = ""
) -> tuple[Manager, str | None]:
    """With its lockfile. Among several, package.json chooses, and then the command."""
    chosen = (str(manifest.get("packageManager")).partition("@")[0], typed_manager, *MANAGERS)
    locked = {manager: name for name, manager in reversed(LOCKFILES.items()) if name in names}
    manager = next(each for name in chosen for each in locked or MANAGERS if each == name)
    return manager, locked.get(manager)


def recipes(names: Collection[str], read: Callable[[str], bytes]) -> list[Recipe]:
    """Those of a folder that has a package.json."""
    manifest = json_object(read("package.json"))
    manager = manager_of(names, manifest or {})[0]
    if manifest is None or "build" in table(manifest, "scripts"):
        command = f"{manager} run build"
    elif manifest.get("workspaces") or b"packages:" in read("pnpm-workspace.yaml"):
        command = {
            "npm": "npm run build --workspaces --if-present",
            "pnpm": "pnpm --recursive run build",
            "yarn": "yarn workspaces run build",
        }[manager]
    elif "tsconfig.json" in names:
        command = "npx tsc" if "typescript" in declared_in(manifest) else "tsc"
    else:
        return []
    return [Recipe(manager if "run" in command else "tsc", (tuple(command.split()),))]
