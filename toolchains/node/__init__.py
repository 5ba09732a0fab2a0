"""Node: npm, pnpm and Yarn 1, with tsc. An installed node_modules is fetched for each lockfile."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from toolchains.interface import (
    Ask,
    Commands,
    Detection,
    Ecosystem,
    Lockfiles,
    Setup,
    Task,
    ToolMounts,
    Tools,
)
from toolchains.records import Identity, Recipe, Tool, Use

if TYPE_CHECKING:
    from toolchains.log_parser import LogParser
    from toolchains.testing.records import Testing

COMMANDS = frozenset({"node", "npm", "npx", "pnpm", "yarn", "tsc"})

_FLAG_VARIABLES = frozenset(
    {
        *("NODE_ENV", "NODE_OPTIONS", "BABEL_ENV", "BROWSERSLIST", "BROWSERSLIST_ENV"),
        # What front-end tools put into a bundle, and so is no secret.
        *("VITE_", "NEXT_PUBLIC_", "NUXT_PUBLIC_", "REACT_APP_", "VUE_APP_", "GATSBY_", "PUBLIC_"),
        *("EXPO_PUBLIC_", "NG_APP_", "STORYBOOK_"),
    }
)


def _recipes(
    names: Collection[str], _finds: Callable[[str], bool], read: Callable[[str], bytes]
) -> list[Recipe]:
    if "package.json" not in names:
        return [Recipe("tsc", (("tsc",),))] if "tsconfig.json" in names else []
    from toolchains.node.manifests import recipes

    return recipes(names, read)


def _identify(tool: Tool, ask: Ask) -> Identity | None:
    from toolchains.node.tools import identify

    return identify(tool, ask)


def _mounts(tool: Tool, real: str) -> ToolMounts:
    from toolchains.node.tools import mounts

    return mounts(tool, real)


def _use(task: Task) -> Use:
    from toolchains.node.use import use

    return use(task)


def _intermediates(made: Collection[str], is_source: Callable[[str], bool]) -> set[str]:
    from toolchains.node.intermediates import intermediates

    return intermediates(made, is_source)


def _log_parser() -> "LogParser":
    from toolchains.node.diagnostics import PARSER

    return PARSER


def _testing() -> "Testing":
    from toolchains.node.tests import TESTING

    return TESTING


# tsc has no role, so it never runs warm. Its incremental builds can keep outdated JavaScript and
# overlook errors: tests/toolchains/node/test_node.py has such edits.
ECOSYSTEM = Ecosystem(
    name="node",
    commands=Commands(COMMANDS, COMMANDS.__contains__),
    detection=Detection(
        _recipes,
        manifests=("package.json",),
        script_pattern=rb"(?<![\w./-])(?:np[mx]|pnpm|yarn|tsc|node)(?![\w./-])|node_modules/\.bin",
    ),
    tools=Tools(
        debian_packages={"node": "nodejs", "npm": "npm", "npx": "npm", "tsc": "node-typescript"},
        identify=_identify,
        mounts=_mounts,
        links_c=False,
    ),
    setup=Setup(_FLAG_VARIABLES, _use),
    log_parser=_log_parser,
    testing=_testing,
    intermediates=_intermediates,
    lockfiles=Lockfiles(
        ("npm-shrinkwrap.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock"), "package.json"
    ),
)
