"""The diagnostics of the real tsc, esbuild and Vite."""

import json
import subprocess

import pytest

import toolchains
from tests import node_projects
from tests.workbench import SYSTEM_PATH

pytestmark = pytest.mark.heavy
BROKEN = "export {};\nlet = = 3;\n"


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    packages = (f"typescript@{node_projects.TYPESCRIPT}", "vite@5.4.20", "esbuild@0.21.5")
    return node_projects.install(tmp_path_factory.mktemp("tools"), *packages)


def errors(bench, tools, files, command):
    project = bench.project(files)
    env = bench.env | {"PATH": f"{tools}:{SYSTEM_PATH}", "NO_COLOR": "1"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    log = subprocess.run(command.split(), cwd=project.path, env=env, **options).stdout
    found = toolchains.parse_log(
        log, workspace=str(project.path), directory="", exists=lambda p: (project / p).is_file()
    )
    return [(each.file, each.line, each.column, each.code) for each in found]


@pytest.mark.parametrize("command", ["esbuild src/main.ts", "vite build"])
def test_a_bundlers_error_has_its_place(bench, tools, command):
    page = '<script type="module" src="/src/main.ts"></script>'
    found = errors(bench, tools, {"index.html": page, "src/main.ts": BROKEN}, command)
    assert found == [("src/main.ts", 2, 7, None)]


def test_an_error_in_a_workspace_is_named_from_the_root(bench, tools):
    files = {"package.json": '{"workspaces": ["a", "b"]}'}
    for name, text in (("a", "export {};\n"), ("b", "absent();\n")):
        files[f"{name}/package.json"] = json.dumps({"name": name, "scripts": {"build": "tsc"}})
        files[f"{name}/tsconfig.json"] = json.dumps(node_projects.TSCONFIG)
        files[f"{name}/src/main.ts"] = text
    found = errors(bench, tools, files, "npm run build --workspaces")
    assert found == [("b/src/main.ts", 1, 1, "TS2304")]
