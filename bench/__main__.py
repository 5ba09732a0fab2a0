"""Run the benchmarks, all of them or those named, and print a Markdown table."""

import compileall
import sys
import tempfile
from pathlib import Path

from bench import cluster, matrix, real, remote, scale, server, sizes, strip, table
from bench.projects import DOWNLOADS

SUITES = {
    "hits": real.hits,
    "edits": real.edits,
    "cold": real.cold,
    "autotools": real.autotools,
    "trees": scale.trees,
    "large-output": scale.large_output,
    "remote": remote.remote,
    "server": server.server,
    "matrix": matrix.matrix,
    "cluster": cluster.cluster,
    "sizes": sizes.sizes,
    "strip": strip.savings,
}


def main(names: list[str]) -> None:
    if not SUITES.keys() >= set(names):
        raise SystemExit(f"usage: python -m bench [{' | '.join(SUITES)}]...")
    for package in ("cachesvc", "analyzers", "toolchains"):
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    print(table.HEADING)
    for name in names or SUITES:
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as work:
            SUITES[name](Path(work))


main(sys.argv[1:])
