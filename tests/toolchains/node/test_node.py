"""npm, pnpm and Yarn: with tsc from the machine's registry, and on a registry of the test's own."""

import json
import shutil
import socket
import subprocess

import pytest

from tests import node_projects
from tests.toolchains.node import npm_registry
from tests.toolchains.node.npm_registry import TOKEN
from tests.workbench import HELLO, SYSTEM_PATH

pytestmark = pytest.mark.heavy
MANAGERS = ("npm", "pnpm", "yarn")
WRITE_LEAF = 'require("fs").writeFileSync("out.txt", String(require("leaf")));\n'


@pytest.fixture(scope="module")
def managers(tmp_path_factory):
    return node_projects.install(tmp_path_factory.mktemp("tools"), "pnpm@10.18.0", "yarn@1.22.22")


@pytest.fixture
def registry(bench, managers):
    with npm_registry.serving() as server:
        bench.env |= {"PATH": f"{managers}:{SYSTEM_PATH}", "MY_TOKEN": TOKEN}
        (bench.path / "home/.npmrc").write_text(
            f"registry=http://{server.address}/\r\nalways-auth=true\r\n"
            f"//{server.address}/:_authToken=${{MY_TOKEN}}\r\nupdate-notifier=false\r\n"
        )
        yield server


def manifest(**fields):
    usual = {"name": "app", "version": "1.0.0", "scripts": {"build": "node build.js"}}
    return json.dumps(usual | {"dependencies": {"leaf": "1.0.0"}} | fields)


def lock(project, manager="npm", folder=""):
    argv = node_projects.LOCK[manager]
    subprocess.run(argv, cwd=project / folder, env=project.bench.env, check=True)


def locked(bench, files=(), manager="npm"):
    usual = {".gitignore": "out.txt\n", "package.json": manifest(), "build.js": WRITE_LEAF}
    project = bench.project(usual | dict(files))
    lock(project, manager)
    project.commit()
    return project


def paths(result):
    return sorted(artifact["path"] for artifact in result["artifacts"])


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_typescript_project_builds_with_no_configuration(bench, managers, manager):
    bench.env |= node_projects.machine_settings() | {"PATH": f"{managers}:{SYSTEM_PATH}"}
    project = locked(bench, node_projects.FILES, manager)
    assert paths(project.build(expect="miss")) == ["dist/main.js", "dist/value.js"]
    assert not (project / "node_modules").exists()
    project.build(expect="hit")

    second = bench.project({}, "second")
    second.git("clone", "-q", str(project.path), ".")
    second.build(expect="hit")
    second.run(manager, "install", "--ignore-scripts", "--production")
    assert second.run("node", "dist/main.js") == "1s"
    second.build(expect="hit")

    project.write({"src/value.ts": "\nexport const value: number = absent;\n"})
    (error,) = project.build()["errors"]
    place = [error[field] for field in ("file", "line", "column", "code")]
    assert place == ["src/value.ts", 2, 30, "TS2304"]


def test_edits_that_mislead_an_incremental_tsc_give_a_clean_builds_result(bench):
    bench.env |= node_projects.machine_settings()
    files = {
        "src/kind.ts": "export class Kind {}\n",
        "src/kinds.ts": 'export * from "./kind";\n',
        "src/index.ts": 'export { Kind } from "./kinds";\n',
        "src/global.d.ts": "declare const limit: number;\n",
        "src/user.ts": "export const most = limit;\n",
    }
    project = locked(bench, node_projects.FILES | files)
    project.build(expect="miss")
    assert "Kind" in (project / "dist/index.js").read_text()
    project.write({"src/kind.ts": "export interface Kind {}\n"})
    project.build(expect="miss")
    assert "Kind" not in (project / "dist/index.js").read_text()
    project.write({"src/global.d.ts": "export {};\n"})
    assert [error["file"] for error in project.build()["errors"]] == ["src/user.ts"]


@pytest.mark.parametrize("manager", MANAGERS)
def test_install_scripts_get_no_network_token_or_source(bench, registry, manager):
    scripts = {"build": "node build.js", "preinstall": "exit 1", "prepare": "exit 1"}
    package = manifest(
        dependencies={"hooked": "1.0.0"},
        scripts=scripts,
        pnpm={"onlyBuiltDependencies": ["hooked"]},
    )
    build = 'require("fs").copyFileSync("node_modules/hooked/seen.json", "out.txt");\n'
    build += "console.log(process.env);\n"
    project = locked(bench, {"package.json": package, "build.js": build}, manager)
    registry.asked.clear()
    result = project.build(expect="miss")
    assert "/hooked/-/hooked-1.0.0.tgz" in registry.asked
    seen = json.loads((project / "out.txt").read_text())
    assert (seen["networks"], seen["npmrc"], "build.js" in seen["project"]) == ([], False, False)
    assert TOKEN not in json.dumps([result, seen])
    files = [path for path in bench.store.rglob("*") if path.is_file()]
    assert subprocess.run(["grep", "-l", TOKEN, *files]).returncode == 1
    project.build(env={"MY_TOKEN": "another"}, expect="hit")


def test_only_a_new_lockfile_fetches_again(bench, registry):
    project = locked(bench)
    project.build(expect="miss")
    registry.asked.clear()
    project.write({"package.json": manifest(scripts={"build": "node ./build.js"})})
    project.build(expect="miss")
    assert registry.asked == []

    project.write({"package.json": manifest(dependencies={"leaf": "2.0.0"})})
    stale = project.build()["error"]
    assert (stale["code"], "npm install" in stale["hint"]) == ("fetch_failed", True)
    lock(project)
    assert project.build(expect="miss")["cache"]["reason"] == "dependencies_changed"
    assert (project / "out.txt").read_text() == "2"


def test_a_build_cannot_alter_the_packages(bench, registry):
    project = locked(bench)
    spoil = "echo 'module.exports = 9' > node_modules/leaf/index.js; "
    spoil += "echo x > node_modules/.cache/left && node build.js"
    project.build("--", "sh", "-c", spoil, expect="miss")
    project.build("--", "sh", "-c", "! ls node_modules/.cache/left && node build.js", expect="miss")
    assert (project / "out.txt").read_text() == "1"


def test_no_lockfile_no_network_and_a_wrong_token_each_name_the_cure(bench, registry):
    project = bench.project({"package.json": manifest(), "build.js": WRITE_LEAF})
    error = project.build()["error"]
    assert (error["code"], "`npm install`" in error["hint"]) == ("no_lockfile", True)
    project.run(*node_projects.LOCK["npm"], "--omit-lockfile-registry-resolved")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://user:{TOKEN}@127.0.0.1:{closed.getsockname()[1]}/"
        for env in ({"NPM_CONFIG_REGISTRY": url}, {"MY_TOKEN": TOKEN + "x"}):
            result = project.build(env=env)
            assert result["error"]["code"] == "fetch_failed"
            assert "network" in result["error"]["hint"]
            assert TOKEN not in json.dumps(result)
    project.build(expect="miss")


def test_a_projects_own_registry_is_not_asked(bench, registry):
    project = bench.project({"package.json": manifest(), "build.js": WRITE_LEAF})
    project.run(*node_projects.LOCK["npm"], "--omit-lockfile-registry-resolved")
    with npm_registry.serving() as other:
        project.write({".npmrc": f"registry=http://{other.address}/\n"})
        project.build(expect="miss")
        assert other.asked == []


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_workspace_sees_edits_of_its_sibling(bench, registry, manager):
    spec = "workspace:*" if manager == "pnpm" else "1.0.0"
    files = {
        "package.json": json.dumps({"private": True, "workspaces": ["packages/*"]}),
        "pnpm-workspace.yaml": "packages:\n  - 'packages/*'\n",
        "packages/lib/package.json": manifest(name="lib", scripts={"build": "true"}),
        "packages/lib/index.js": 'module.exports = require("leaf") + 10;\n',
        "packages/web/package.json": manifest(name="web", dependencies={"lib": spec}),
        "packages/web/build.js": WRITE_LEAF.replace("leaf", "lib"),
    }
    project = locked(bench, files, manager)
    assert paths(project.build(expect="miss")) == ["packages/web/out.txt"]
    project.write({"packages/lib/index.js": 'module.exports = require("leaf") + 20;\n'})
    project.build(expect="miss")
    assert (project / "packages/web/out.txt").read_text() == "21"


def test_a_makefile_may_install_and_build_beside_c(bench, registry):
    rule = "value.h:\n\tcd web && npm ci && npm run build\n"
    rule += '\techo "#define VALUE $$(cat web/out.txt)" > $@\n'
    files = {"main.c": HELLO["main.c"], "Makefile": HELLO["Makefile"] + rule}
    files |= {"web/package.json": manifest(), "web/build.js": WRITE_LEAF}
    project = bench.project(files | {".gitignore": "out.txt\nvalue.h\n"})
    lock(project, folder="web")
    project.commit()
    project.build(expect="miss")
    assert project.run("./app") == "1"
    project.build(expect="hit")


def test_an_install_in_the_command_runs_the_projects_hooks(bench, registry):
    project = locked(bench, {"package.json": manifest(scripts={"postinstall": "node build.js"})})
    assert paths(project.build("--", "npm", "ci", expect="miss")) == ["out.txt"]
    partial = project.build("--", "npm", "ci", "--omit=dev")
    assert (partial["status"], "Leave out --omit=dev" in partial["tail_log"]) == ("failed", True)


def test_a_native_module_is_compiled_offline(bench):
    files = {
        "package.json": '{"name": "leaf", "version": "1.0.0", "main": "build/Release/leaf.node"}',
        "binding.gyp": '{"targets": [{"target_name": "leaf", "sources": ["leaf.c"]}]}',
        "leaf.c": "#include <node_api.h>\n"
        "NAPI_MODULE_INIT() { napi_value v; napi_create_int32(env, 42, &v); return v; }\n",
    }
    addon = bench.project(files, "addon")
    tarball = (addon / addon.run("npm", "pack")).read_bytes()
    package = manifest(dependencies={"leaf": "file:leaf.tgz"})
    project = locked(bench, {"package.json": package, "leaf.tgz": tarball})
    project.build(expect="miss")
    assert (project / "out.txt").read_text() == "42"


def test_nvmrc_chooses_among_the_versions_of_nvm(bench):
    for version in ("v98.2.0", "v98.10.0", "v99.0.0"):
        folder = bench.path / f"home/.nvm/versions/node/{version}/bin"
        folder.mkdir(parents=True)
        node = shutil.which("node", path=SYSTEM_PATH)
        (folder / "node").write_text(f'#!/bin/sh\nCHOSEN={version} exec {node} "$@"\n')
        (folder / "node").chmod(0o755)
    build = 'require("fs").writeFileSync("out.txt", String(process.env.CHOSEN));\n'
    files = {".gitignore": "out.txt\n", "package.json": manifest(dependencies={})}
    project = bench.project(files | {"build.js": build})
    project.commit()
    for wanted, chosen in (("\ufeff98\r\n", "v98.10.0"), ("node", "v99.0.0"), ("9", "undefined")):
        project.write({".nvmrc": wanted})
        project.build(expect="miss")
        assert (project / "out.txt").read_text() == chosen


GIT_LOCK = {"packages": {"node_modules/leaf": {"resolved": "git+ssh://git@127.0.0.1/leaf.git#0"}}}


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"package.json": "{"}, "bad_manifest"),
        ({"package-lock.json": json.dumps(GIT_LOCK)}, "git_dependency"),
        ({"yarn.lock": "# Yarn\n\n__metadata:\n  version: 8\n"}, "unsupported_lockfile"),
    ],
)
def test_what_cannot_be_fetched_is_refused_with_a_cure(bench, files, code):
    error = bench.project({"package.json": manifest()} | files).build()["error"]
    assert (error["code"], bool(error["hint"])) == (code, True)


def test_a_script_that_runs_a_missing_package_manager_names_it(bench, registry):
    project = locked(bench, {"package.json": manifest(scripts={"build": "pnpm run other"})})
    (error,) = project.build(env={"PATH": SYSTEM_PATH})["errors"]
    assert "pnpm, which is not on PATH" in error["message"]
