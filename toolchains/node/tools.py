"""Identifies Node and the tools that run on it, and shows them to a container."""

import os
import re
from collections.abc import Callable, Collection

from toolchains.node.manifests import parsed
from toolchains.records import (
    Ask,
    Exposed,
    Identity,
    Tool,
)
from toolchains.search import head

COMMANDS = frozenset({"node", "npm", "npx", "pnpm", "yarn", "tsc"})


def _package_of(real: str) -> str | None:
    folder = os.path.dirname(real)
    found = (each for each in (folder, os.path.dirname(folder)) if head(f"{each}/package.json", 1))
    return next(found, None)


def identify(tool: Tool, ask: Ask) -> Identity | None:
    """A package is not run for its version, since Corepack's stand-in would start a download."""
    if tool.name not in COMMANDS:
        return None
    package = None if tool.name == "node" else _package_of(os.path.realpath(tool.path))
    if package is None:
        return Identity(f"{tool.name} {ask(tool.path, '--version')}", ())
    manifest = parsed(head(f"{package}/package.json", 1 << 20)) or {}
    parts = ("package.json", "lib/cli.js", "dist/pnpm.cjs", "dist/pnpm.mjs", "lib/_tsc.js")
    version = f"{manifest.get('name')} {manifest.get('version')}"
    return Identity(version, tuple(f"{package}/{part}" for part in parts))


def expose(tool: Tool, real: str) -> Exposed:
    package = None if tool.name == "node" else _package_of(real)
    if package is None:
        return Exposed()
    beside, name = os.path.split(package)
    if name != "corepack":
        # The native half of a tool is a package of its own.
        return Exposed((package, f"{beside}/@{name}") if "/node_modules/" in real else ())
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    kept = os.environ.get("COREPACK_HOME") or f"{cache}/node/corepack"
    fixed = {
        f"COREPACK_{each}": "0"
        for each in ("ENABLE_NETWORK", "DEFAULT_TO_LATEST", "ENABLE_AUTO_PIN")
    }
    return Exposed((package, kept), {"COREPACK_HOME": kept, **fixed})


def intermediates(made: Collection[str], is_source: Callable[[str], bool]) -> set[str]:
    """A node_modules inside an output folder, with no package.json of the project's, is shipped."""
    working = r"(?:^|(?<=/))(?:node_modules|\.next/cache|\.parcel-cache|\.turbo|\.svelte-kit)/"
    found = set()
    for path in made:
        match = ("node_modules/" in path or "/." in "/" + path) and re.search(working, path)
        if path.endswith(".tsbuildinfo") or (
            match and is_source(path[: match.start()] + "package.json")
        ):
            found.add(path)
    return found
