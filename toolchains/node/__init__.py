"""Node: npm, pnpm and Yarn 1, with tsc. An installed node_modules is fetched for each lockfile."""

from collections.abc import Callable, Collection

from toolchains.interface import Commands, Detection, Ecosystem, LogParser, Setup, Task, Tools
from toolchains.node.manifests import recipes
from toolchains.node.tools import COMMANDS, identify, mounts
from toolchains.records import Use


def _use(task: Task) -> Use:
    from toolchains.node.use import use

    return use(task)


def _intermediates(made: Collection[str], is_source: Callable[[str], bool]) -> set[str]:
    from toolchains.node.intermediates import intermediates

    return intermediates(made, is_source)


def _log_parser() -> LogParser:
    from toolchains.node.diagnostics import PARSER

    return PARSER


# tsc has no role, so it never runs warm. Its incremental builds can keep outdated JavaScript and
# overlook errors: tests/toolchains/node/test_node.py has such edits.
ECOSYSTEM = Ecosystem(
    name="node",
    commands=Commands(COMMANDS, COMMANDS.__contains__),
    detection=Detection(
        recipes,
        manifests=("package.json",),
        script_pattern=rb"(?<![\w./-])(?:np[mx]|pnpm|yarn|tsc|node)(?![\w./-])|node_modules/\.bin",
    ),
    tools=Tools(
        debian_packages={"node": "nodejs", "npm": "npm", "npx": "npm", "tsc": "node-typescript"},
        identify=identify,
        mounts=mounts,
        links_c=False,
    ),
    setup=Setup(frozenset({"NODE_ENV", "NODE_OPTIONS"}), _use),
    log_parser=_log_parser,
    intermediates=_intermediates,
)
