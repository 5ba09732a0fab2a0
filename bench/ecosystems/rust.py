"""A cargo package with a crate from a local stand-in for the registry."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from bench.ecosystems.case import Case
from tests.toolchains import mirrors

_PARTS = 20


def _functions(count: int, seed: int) -> str:
    return "".join(
        f'pub fn f{n}(x: u64) -> String {{ format!("{{:?}}", (0..x).map(|i| i * {n + seed})'
        ".collect::<Vec<_>>()) }\n"
        for n in range(count)
    )


def _part(number: int) -> str:
    calls = " + ".join(f"f{n}(x).len()" for n in range(10))
    return f"{_functions(10, 2)}pub fn run(x: u64) -> usize {{ {calls} + {number} }}\n"


def _write(folder: Path, shared: Path) -> Mapping[str, str]:
    mirrors.publish_crate(shared / "registry", "helper", {"src/lib.rs": _functions(300, 2)})
    (shared / "cargo").mkdir(exist_ok=True)
    mirror = mirrors.cargo_mirror(f'local-registry = "{shared}/registry"')
    (shared / "cargo/config.toml").write_text(mirror)
    (folder / "src").mkdir()
    (folder / "Cargo.toml").write_text(
        '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
        '[dependencies]\nhelper = "1"\n'
    )
    for n in range(_PARTS):
        (folder / f"src/part{n}.rs").write_text(_part(0))
    modules = "".join(f"mod part{n};\n" for n in range(_PARTS))
    total = " + ".join(f"part{n}::run(3)" for n in range(_PARTS))
    main = f'fn main() {{ println!("{{}} {{}}", helper::f1(3), {total}); }}\n'
    (folder / "src/main.rs").write_text(modules + main)
    env = {"CARGO_HOME": str(shared / "cargo")}
    subprocess.run(
        ["cargo", "generate-lockfile", "-q"], cwd=folder, env=os.environ | env, check=True
    )
    return env


def _edit(folder: Path, number: int) -> None:
    (folder / "src/part0.rs").write_text(_part(number))


def cases() -> list[Case]:
    return [Case("cargo", _write, (("cargo", "fetch"),), ("cargo", "build"), _edit)]
