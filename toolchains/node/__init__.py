"""Node: npm, pnpm and Yarn 1, with tsc. An installed node_modules is fetched for each lockfile."""

from toolchains.node.manifests import recipes
from toolchains.node.tools import COMMANDS, expose, identify, intermediates
from toolchains.records import Diagnostic, Ecosystem, Origin, Task, Use


def _use(task: Task) -> Use:
    from toolchains.node.use import use

    return use(task)


def _diagnostics(text: str, origin: Origin) -> list[Diagnostic]:
    marks = ("error TS", " [ERROR] ", " [WARNING] ", "╭─[", ": ERROR: ")
    if not any(mark in text for mark in marks):
        return []
    from toolchains.node.diagnostics import diagnostics

    return diagnostics(text, origin)


def _without_own(log: str) -> str:
    if "✘" not in log and "▲" not in log and ": ERROR: " not in log:
        return log
    from toolchains.node.diagnostics import without_own

    return without_own(log)


# tsc has no role, so it never runs warm. Its incremental builds can keep outdated JavaScript and
# overlook errors: tests/toolchains/node/test_node.py has such edits.
ECOSYSTEM = Ecosystem(
    name="node",
    commands=COMMANDS,
    flag_variables=frozenset({"NODE_ENV", "NODE_OPTIONS"}),
    packages={"node": "nodejs", "npm": "npm", "npx": "npm", "tsc": "node-typescript"},
    is_command=COMMANDS.__contains__,
    recipes=recipes,
    identify=identify,
    intermediates=intermediates,
    diagnostics=_diagnostics,
    manifests=("package.json",),
    mention=rb"(?<![\w./-])(?:np[mx]|pnpm|yarn|tsc|node)(?![\w./-])|node_modules/\.bin",
    use=_use,
    links_c=False,
    expose=expose,
    without_own=_without_own,
)
