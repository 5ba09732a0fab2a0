"""A Go module with a dependency from a local stand-in for the proxy."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from bench.ecosystems.case import Case
from tests.toolchains import mirrors

_PARTS = 10


def _package(name: str, count: int, number: int) -> str:
    functions = (
        f"func F{n}(x int) string {{ b, _ := json.Marshal([]int{{x, {n}, {number}}}); "
        "return string(b) }\n"
        for n in range(count)
    )
    return f'package {name}\n\nimport "encoding/json"\n\n' + "".join(functions)


def _write(folder: Path, shared: Path) -> Mapping[str, str]:
    helper = {"helper.go": _package("helper", 300, 0)}
    mirrors.publish_module(shared / "proxy", "example.test/helper", helper)
    (folder / "go.mod").write_text(
        "module example.test/app\n\ngo 1.19\n\nrequire example.test/helper v1.0.0\n"
    )
    names = [f"part{n}" for n in range(_PARTS)]
    for name in names:
        (folder / name).mkdir()
        (folder / name / "part.go").write_text(_package(name, 20, 0))
    paths = ("fmt", "example.test/helper", *(f"example.test/app/{name}" for name in names))
    imports = "".join(f'import "{path}"\n' for path in paths)
    calls = ", ".join(f"{name}.F1(1)" for name in ("helper", *names))
    (folder / "main.go").write_text(
        f"package main\n\n{imports}\nfunc main() {{ fmt.Println({calls}) }}\n"
    )
    env = {"GOPROXY": f"file://{shared}/proxy", "GOSUMDB": "off", "GOFLAGS": "-modcacherw"}
    tidying = os.environ | env | _caches(shared)
    subprocess.run(["go", "mod", "tidy"], cwd=folder, env=tidying, check=True, capture_output=True)
    return env


def _caches(folder: Path) -> dict[str, str]:
    return {"GOCACHE": str(folder / "build"), "GOMODCACHE": str(folder / "modules")}


def _edit(folder: Path, number: int) -> None:
    (folder / "part0/part.go").write_text(_package("part0", 20, number))


def cases() -> list[Case]:
    build = ("go", "build", "-o", "bin/", "./...")
    return [Case("go", _write, (("go", "mod", "download"),), build, _edit, _caches)]
