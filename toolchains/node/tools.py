"""Identifies Node and the tools that run on it, and shows them to a container."""

import os

from toolchains.host_files import read_settings, read_start
from toolchains.interface import Ask, ToolMounts
from toolchains.node import COMMANDS
from toolchains.node.manifests import json_object
from toolchains.records import Identity, Tool


def _package_of(real: str) -> str | None:
    folder = os.path.dirname(real)
    found = (
        each for each in (folder, os.path.dirname(folder)) if read_start(f"{each}/package.json", 1)
    )
    return next(found, None)


def identify(tool: Tool, ask: Ask) -> Identity | None:
    """A package is not run for its version, since Corepack's stand-in would start a download."""
    if tool.name not in COMMANDS:
        return None
    package = None if tool.name == "node" else _package_of(os.path.realpath(tool.path))
    if package is None:
        return Identity(f"{tool.name} {ask(tool.path, '--version')}", ())
    manifest = json_object(read_settings(f"{package}/package.json")) or {}
    parts = ("package.json", "lib/cli.js", "dist/pnpm.cjs", "dist/pnpm.mjs", "lib/_tsc.js")
    version = f"{manifest.get('name')} {manifest.get('version')}"
    return Identity(version, tuple(f"{package}/{part}" for part in parts))


def mounts(tool: Tool, real: str) -> ToolMounts:
    package = None if tool.name == "node" else _package_of(real)
    if package is None:
        return ToolMounts()
    beside, name = os.path.split(package)
    if name != "corepack":
        # The native half of a tool is a package of its own.
        return ToolMounts((package, f"{beside}/@{name}") if "/node_modules/" in real else ())
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    kept = os.environ.get("COREPACK_HOME") or f"{cache}/node/corepack"
    fixed = {
        f"COREPACK_{each}": "0"
        for each in ("ENABLE_NETWORK", "DEFAULT_TO_LATEST", "ENABLE_AUTO_PIN")
    }
    return ToolMounts((package, kept), {"COREPACK_HOME": kept, **fixed})
