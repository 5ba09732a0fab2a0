"""Run the benchmarks, all of them or those named, and print a Markdown table."""

import compileall
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from bench import table
from bench.projects import DOWNLOADS

SUITES = {
    "hits": "local.hits:hits",
    "autotools": "local.hits:autotools",
    "trees": "local.scale:trees",
    "large-output": "local.scale:large_output",
    "matrix": "local.matrix:matrix",
    "page": "local.page:page",
    "remote": "sharing.remote:remote",
    "shared-lua": "sharing.steps:lua",
    "shared-files": "sharing.steps:files",
    "server": "sharing.server:server",
    "mixed": "sharing.mixed:mixed",
    "overview": "sharing.overview:overview",
    "cluster": "sharing.cluster:cluster",
    "sizes": "analyzer.sizes:sizes",
    "pdb": "analyzer.pdb:pdb",
    "strip": "analyzer.strip:savings",
    "runs-on": "analyzer.runs_on:agreement",
    "bundles": "analyzer.bundles:bundles",
    "why": "analyzer.why:why",
}
# These take arguments of their own, and run only when they are named.
COMMANDS = {
    "steps": "steps.rows:main",
    "census": "census.survey:main",
    "differential": "correctness.differential:main",
    "kills": "correctness.kills:main",
    "garbling": "correctness.garbling:main",
}


def main(words: list[str]) -> int:
    is_command = bool(words) and words[0] in COMMANDS
    if not (is_command or SUITES.keys() >= set(words)):
        raise SystemExit(
            f"usage: python -m bench [{' | '.join(SUITES)}]...\n"
            f"       python -m bench ({' | '.join(COMMANDS)}) [--help]"
        )
    for package in ("cachesvc", "analyzers", "toolchains"):
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    if is_command:
        return _load(COMMANDS[words[0]])(words[1:])
    print(table.HEADING)
    for name in words or SUITES:
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as work:
            _load(SUITES[name])(Path(work))
    return 0


def _load(name: str):
    module, _, function = name.partition(":")
    return getattr(import_module(f"bench.{module}"), function)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
