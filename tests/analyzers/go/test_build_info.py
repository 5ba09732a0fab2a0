import os
import re

import pytest

from tests.analyzers.binaries import inspected, run


@pytest.mark.heavy
@pytest.mark.parametrize("system", ["linux", "windows", "darwin"])
def test_gos_modules_are_those_that_go_lists_even_when_stripped(tmp_path, system):
    (tmp_path / "dep").mkdir()
    (tmp_path / "dep/go.mod").write_text("module example.org/dep\n")
    (tmp_path / "dep/dep.go").write_text("package dep\nfunc One() int { return 1 }\n")
    needs = "require example.org/dep v1.2.3\nreplace example.org/dep => ./dep\n"
    (tmp_path / "go.mod").write_text(f"module example.org/app\ngo 1.18\n{needs}")
    source = 'package main\nimport "example.org/dep"\nfunc main() { println(dep.One()) }\n'
    (tmp_path / "main.go").write_text(source)
    environment = {**os.environ, "GOOS": system, "GOCACHE": str(tmp_path / "c"), "GOPROXY": "off"}
    run("go", "build", "-ldflags=-s -w", "-o", "app", cwd=tmp_path, env=environment)
    told = run("go", "version", "-m", "app", cwd=tmp_path)
    modules = inspected(tmp_path / "app").modules
    assert [name for name, _ in modules[1:]] == re.findall(r"\t(?:mod|dep)\t(\S+)", told)
    assert modules == (
        ("go", re.search(r": go(\S+)", told)[1]),
        ("example.org/app", "(devel)"),
        ("example.org/dep", "v1.2.3 => ./dep (devel)"),
    )
