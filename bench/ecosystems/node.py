"""A TypeScript project of 40 modules that depends on `ms`, under npm."""

import json
import subprocess
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from bench.ecosystems.case import Case
from tests import node_projects

_MODULES = 40


def _module(number: int, value: int) -> str:
    return "".join(
        f"export function f{n}(items: number[]): string[] {{\n"
        f"  return items.filter((x) => x > {value}).map((x) => `{number}: ${{x + {n}}}`);\n}}\n"
        for n in range(25)
    )


def _write(options: Mapping[str, bool], folder: Path, _shared: Path) -> Mapping[str, str]:
    config = json.loads(node_projects.FILES["tsconfig.json"])
    config["compilerOptions"] |= {"lib": ["es2022", "dom"], "target": "es2022", **options}
    files = node_projects.FILES | {"tsconfig.json": json.dumps(config)}
    files |= {f"src/m{n}.ts": _module(n, 0) for n in range(_MODULES)}
    (folder / "src").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    for command in (node_projects.LOCK["npm"], ("git", "init"), ("git", "add", "-A")):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return {}


def _edit(folder: Path, number: int) -> None:
    (folder / "src/m0.ts").write_text(_module(0, number))


def cases() -> list[Case]:
    return [
        Case(
            name,
            partial(_write, options),
            (("npm", "ci"),),
            ("npm", "run", "build"),
            _edit,
            lambda folder: {"npm_config_cache": str(folder)},
        )
        for name, options in (("npm, tsc", {"incremental": False}), ("npm, incremental tsc", {}))
    ]
