"""What `report --by packages` costs on a bundle with a large source map, and how right it is."""

import json
import os
from collections import Counter
from pathlib import Path

from analyzers.web import modules
from bench import table
from bench.analyzer.sizes import cost
from bench.tools import CACHESVC, CommandLine, run

_BUNDLED = ("typescript@5.6.3", "three@0.170.0", "echarts@5.5.1", "lodash-es@4.17.21")
_TOOLS = ("esbuild@0.25.12", "source-map-explorer@2.5.3")
_LEAST = 10_000  # bytes of a package that is compared; below that, a module's wrapper dominates


def bundles(work: Path) -> None:
    own = dict(os.environ)
    run(["npm", "install", "--prefix", work, "--ignore-scripts", *_BUNDLED, *_TOOLS], work, own)
    names = (each.partition("@")[0] for each in _BUNDLED)
    (work / "main.js").write_text(
        "".join(f'import * as m{n} from "{x}"; console.log(m{n});\n' for n, x in enumerate(names))
    )
    tools = work / "node_modules/.bin"
    options = "--bundle --minify --sourcemap --platform=node --metafile=meta.json --outfile=out.js"
    run([tools / "esbuild", "main.js", *options.split()], work, own)
    what = f"A bundle with a map of {(work / 'out.js.map').stat().st_size / 1e6:.0f} MB"
    env = CommandLine(work / "store").env
    report = [CACHESVC, "report", "out.js", "--by", "packages", "--json"]
    explorer = [str(tools / "source-map-explorer"), "out.js", "--no-border-checks", "--json"]
    ours, theirs = cost(report, work, env), cost(explorer, work, own)
    table.ratio(f"{what}: time", ours.wall, "source-map-explorer", theirs.wall)
    beside = f"source-map-explorer: {theirs.memory / 1e6:.0f} MB"
    table.figure(f"{what}: memory", f"{ours.memory / 1e6:.0f} MB", beside=beside)

    (artifact,) = json.loads(run(report, work, env)[1])["artifacts"]
    rows = {row["name"]: row["size"] for row in artifact["rows"]}
    inputs = json.loads((work / "meta.json").read_text())["outputs"]["out.js"]["inputs"]
    counted = Counter[str]()
    for package, told in zip(modules.packages([*inputs]), inputs.values(), strict=True):
        counted[package] += told["bytesInOutput"]
    worst = max(abs(rows[name] / size - 1) for name, size in counted.items() if size >= _LEAST)
    table.figure(f"{what}: a package's largest difference from esbuild's metafile", f"{worst:.2%}")
