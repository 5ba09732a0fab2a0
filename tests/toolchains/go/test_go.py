"""Go projects, built with the real go."""

import json

import pytest

from tests.rebuilds import built, rebuild
from tests.toolchains import mirrors

pytestmark = pytest.mark.heavy

MODULE = "module example.test/app\n\ngo 1.19\n"
MAIN = (
    'package main\n\nimport (\n\t"example.test/app/part"\n\t"os"\n)\n\n'
    "func main() { os.Stdout.WriteString(part.Value()) }\n"
)
PART = 'package part\n\nfunc Value() string { return "1" }\n'
APP = {"go.mod": MODULE, "main.go": MAIN, "part/part.go": PART}
WITH_MODULE = APP | {
    "go.mod": MODULE + "\nrequire example.test/helper v1.0.0\n",
    "part/part.go": 'package part\n\nimport "example.test/helper"\n\n'
    "func Value() string { return helper.Value }\n",
}
CGO = (
    'package part\n\n// #include "../include/value.h"\nimport "C"\n\n'
    "func Value() string { return string(rune(C.VALUE)) }\n"
)
TOKEN = "planted-g0-t0ken"


@pytest.fixture(autouse=True)
def tools(bench):
    bench.env |= {"PATH": mirrors.tool_path(), "GOSUMDB": "off", "GOPROXY": "off"}


def prints(project):
    return project.run(project / "bin/app")


def with_module(bench):
    files = {"helper.go": 'package helper\n\nconst Value = "40"\n'}
    mirrors.publish_module(bench.path / "proxy", "example.test/helper", files)
    project = bench.project(WITH_MODULE)
    proxy = f"GOPROXY=file://{bench.path}/proxy"
    project.run("env", proxy, "GOFLAGS=-modcacherw", "go", "mod", "tidy")
    return project


def test_a_module_builds_with_no_configuration_and_hits_from_another_checkout(bench):
    project = bench.project(APP)
    assert [each["path"] for each in project.build(expect="miss")["artifacts"]] == ["bin/app"]
    project.build(expect="hit")
    other = bench.project(APP, "other")
    other.build(expect="hit")
    assert prints(other) == "1"
    project.build(env={"GOFLAGS": "-ldflags=-s"}, expect="miss")


def test_an_error_has_its_place_and_edits_of_equal_length_give_the_clean_result(bench):
    second = {
        "alt1/a.go": 'package alt1\n\nconst V = "a"\n',
        "alt2/a.go": 'package alt2\n\nconst V = "b"\n',
    }
    project = built(bench, APP | second)
    project.write({"part/part.go": PART.replace('"1"', "one")})
    (error,) = project.build()["errors"]
    assert [error[key] for key in ("file", "line", "column")] == ["part/part.go", 3, 30]
    part = (
        'package part\n\nimport x "example.test/app/alt1"\n\nfunc Value() string { return x.V }\n'
    )
    project.write({"part/part.go": part})
    project.build(expect="miss")
    rebuild(project, {"part/part.go": part.replace("alt1", "alt2")}, workspace="warm")
    assert prints(project) == "b"


def test_a_test_runs_again_for_data_of_the_same_length(bench):
    test = (
        'package part\n\nimport (\n\t"os"\n\t"testing"\n)\n\nfunc TestData(t *testing.T) {\n'
        '\tif text, _ := os.ReadFile("data"); string(text) != "good" {\n\t\tt.Fail()\n\t}\n}\n'
    )
    command = ("--", "go", "test", "-vet=off", "./part")
    project = built(bench, APP | {"part/part_test.go": test, "part/data": "good"}, *command)
    project.write({"part/data": "evil"})
    result = project.build(*command)
    assert (result["status"], result["cache"]["workspace"]) == ("failed", "warm")


def test_cgo_sees_a_changed_header_that_go_does_not_hash(bench):
    project = built(bench, APP | {"part/part.go": CGO, "include/value.h": "#define VALUE 65\n"})
    project.write({"main.go": MAIN.replace("Value()", 'Value() + "!"')})
    assert project.build(expect="miss")["cache"]["workspace"] == "warm"
    project.write({"include/value.h": "#define VALUE 66\n"})
    project.build(expect="miss")
    assert prints(project) == "B!"


def test_make_generates_a_header_for_cgo(bench):
    makefile = "all:\n\tmkdir include && cp value.in include/value.h\n\tgo build -o bin/app .\n"
    files = {"Makefile": makefile, "part/part.go": CGO, "value.in": "#define VALUE 65\n"}
    project = built(bench, APP | files)
    project.write({"value.in": "#define VALUE 66\n"})
    project.build(expect="miss")
    assert prints(project) == "B"


def test_a_module_is_fetched_with_a_token_that_is_kept_nowhere(bench):
    project = with_module(bench)
    (bench.path / "proxy" / TOKEN).symlink_to(".")
    with mirrors.served(bench.path / "proxy", lambda path, _: TOKEN in path) as address:
        project.run("go", "env", "-w", f"GOPROXY={address}/{TOKEN}")
        del bench.env["GOPROXY"]
        result = project.build(expect="miss")
    assert prints(project) == "40"
    assert TOKEN not in json.dumps(result)
    assert mirrors.files_holding(bench.store, TOKEN) == []
    project.write({"main.go": MAIN.replace("Value()", 'Value() + "!"')})
    assert project.build(expect="miss")["cache"]["workspace"] == "warm"


def test_a_workspace_of_modules_builds_for_another_platform(bench):
    files = {f"app/{name}": text for name, text in APP.items()}
    project = bench.project(files | {"go.work": "go 1.19\r\n\r\nuse (\r\n\t./app\r\n)\r\n"})
    result = project.build(env={"GOOS": "windows"}, expect="miss")
    assert [each["path"] for each in result["artifacts"]] == ["bin/app.exe"]


def test_a_variant_of_the_architecture_reaches_the_program(bench):
    project = bench.project({"go.mod": MODULE, "main.go": "package main\n\nfunc main() {}\n"})
    result = project.build(env={"GOARCH": "mipsle", "GOMIPS": "softfloat"}, expect="miss")
    (program,) = result["artifacts"]
    assert "GOMIPS=softfloat" in project.run("go", "version", "-m", program["path"])


def test_an_import_of_a_package_with_no_files_is_an_error_even_without_a_container(bench):
    project = bench.project(APP | {"part/part.go": f"//go:build ignore\n\n{PART}"})
    (error,) = project.build("--sandbox", "none")["errors"]
    assert error["message"].endswith("exclude all Go files in part")


def test_no_lockfile_and_no_network_each_name_their_cure(bench):
    project = with_module(bench)
    with mirrors.closed_port() as address:
        said = project.cachesvc("build", env={"GOPROXY": f"{address}/{TOKEN}"}).stderr
    assert "Check the network" in said
    assert TOKEN not in said
    (project / "go.sum").unlink()
    assert "go mod tidy" in project.cachesvc("build").stderr
