"""The runners of cargo, go, Node, Python and Java: counts, places, filters, hits and outputs."""

import json
import sys
from pathlib import Path

import pytest

from tests import node_projects
from tests.testing.projects import messages, places, run_tests
from tests.toolchains import mirrors
from tests.toolchains.java import projects as java
from tests.workbench import Project


def goes_round(project, failures, counts, name):
    """`failures` has each place and a part of each message. `name` picks one test that passes."""
    result = run_tests(project, counts=counts)
    assert places(result) == {name: each[:2] for name, each in failures.items()}
    for each, (_, _, words) in failures.items():
        assert words in messages(result)[each]
    passing = project.json("test", "--filter", name)
    assert (passing["status"], passing["tests"]["passed"]) == ("success", 1), passing
    assert project.json("test", "--filter", name)["cache"]["outcome"] == "hit"
    return [each["path"] for each in passing["artifacts"]]


@pytest.mark.heavy
def test_cargo(bench):
    bench.env["PATH"] = mirrors.tool_path()
    project = bench.project(
        {
            "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/main.rs": "fn main() {}\n#[test] fn good() {}\n#[test] #[ignore] fn late() {}\n",
            "tests/sums.rs": "#[test]\nfn adds() {\n    assert_eq!(1 + 1, 3);\n}\n",
        }
    )
    failures = {"adds": ("tests/sums.rs", 3, "left: 2 right: 3")}
    fix = {"tests/sums.rs": '#[test]\nfn adds() { std::fs::write("litter", "").unwrap(); }\n'}
    outputs = goes_round(project, failures, (1, 1, 1), "good")
    project.write(fix)
    assert [each["path"] for each in run_tests(project, counts=(2, 0, 1))["artifacts"]] == outputs
    assert outputs == [each["path"] for each in project.build()["artifacts"]]
    project.write({"tests/sums.rs": "#[test]\nfn adds() { std::process::abort(); }\n"})
    assert "SIGABRT" in "".join(messages(run_tests(project, counts=(1, 1, 1))).values())


@pytest.mark.heavy
def test_go(bench):
    bench.env |= {"PATH": mirrors.tool_path(), "GOSUMDB": "off", "GOPROXY": "off"}
    head = 'package {}\nimport "testing"\n'
    wrong = (
        'func TestAdds(t *testing.T) {\nt.Run("small", func(t *testing.T) { t.Error("got 3") })\n}'
    )
    project = bench.project(
        {
            "go.mod": "module example.test/app\ngo 1.19\n",
            "main.go": "package main\nfunc main() {}\n",
            "x_test.go": head.format("main")
            + "func TestGood(t *testing.T) {}\nfunc TestLate(t *testing.T) { t.Skip() }\n",
            "a/x_test.go": head.format("a") + wrong,
            "b/x_test.go": head.format("b") + "func TestNil(t *testing.T) {\nvar p *int\n*p = 1\n}",
        }
    )
    failures = {
        "TestAdds/small": ("a/x_test.go", 4, "got 3"),
        "TestNil": ("b/x_test.go", 5, "nil pointer"),
    }
    as_json = run_tests(project, "--", "go", "test", "-json", "./...", counts=(1, 2, 1))
    assert places(as_json) == {name: each[:2] for name, each in failures.items()}
    assert goes_round(project, failures, (1, 2, 1), "Good") == ["bin/app"]


def node_tests(head):
    return (
        f'const assert = require("assert"); {head}\n'
        'describe("sums", () => {\n  it("good", () => {});\n  it.skip("late", () => {});\n'
        '  it("adds", () => {\n    assert.strictEqual(1 + 1, 3);\n  });\n});\n'
    )


@pytest.mark.parametrize(
    ("script", "packages", "name"),
    [
        ("node --test", {}, "adds"),
        pytest.param("jest", {"jest": "29.7.0"}, "sums adds", marks=pytest.mark.heavy),
        pytest.param("mocha", {"mocha": "10.8.2"}, "sums adds", marks=pytest.mark.heavy),
        pytest.param("vitest --globals", {"vitest": "2.1.9"}, "sums adds", marks=pytest.mark.heavy),
    ],
)
def test_the_test_script_of_a_package(bench, script, packages, name):
    head = "" if packages else 'const { describe, it } = require("node:test");'
    manifest = {"name": "app", "scripts": {"test": script}, "devDependencies": packages}
    path = "test/sums.test.js"
    project = bench.project({"package.json": json.dumps(manifest), path: node_tests(head)})
    if packages:
        bench.env |= node_projects.machine_settings()
        project.run(*node_projects.LOCK["npm"])
    assert goes_round(project, {name: (path, 6, "3")}, (1, 1, 1), "good") == []


def test_pytest_from_the_callers_environment(bench):
    bench.env["PATH"] = f"{Path(sys.executable).parent}:{bench.env['PATH']}"
    project = bench.project(
        {
            "src/sums.py": "def half(n):\n    return n / 0\n",
            "tests/test_sums.py": "import pytest, sums\ndef test_good(): pass\n"
            "def test_late(): pytest.skip()\ndef test_half():\n    assert sums.half(4) == 2\n",
        }
    )
    failures = {"tests.test_sums.test_half": ("src/sums.py", 2, "ZeroDivisionError")}
    assert goes_round(project, failures, (1, 1, 1), "good") == []
    run_tests(project, "--filter", "nothing", counts=(0, 0, 0))
    project.write({"src/sums.py": "import ctypes\ndef half(n):\n    ctypes.string_at(0)\n"})
    crash = project.json("test")["tests"]["failures"][0]
    assert (crash["name"], crash["file"], crash["line"]) == ("test_half", "tests/test_sums.py", 5)


JAVA_TEST = "src/test/java/demo/SumsTest.java"
JAVA_TESTS = {
    JAVA_TEST: "package demo;\nimport org.junit.*;\npublic class SumsTest {\n"
    "@Test public void good() {}\n@Ignore @Test public void late() {}\n"
    "@Test public void adds() { Assert.assertEquals(3, 1 + 1); }\n}\n"
}


@pytest.mark.heavy
@pytest.mark.parametrize("tool", ["maven", "gradle"])
def test_java(bench, tool):
    home, files = Project(bench, bench.path / "home"), {java.SOURCE: "class App {}"}
    with java.registry() as server:
        if tool == "maven":
            home.write({".m2/settings.xml": java.maven_settings(server.url)})
            files["pom.xml"] = java.pom("app", java.dependency("junit", "junit", "4.x", "test"))
        else:
            bench.env["PATH"] = f"{java.gradle_folder()}:{bench.env['PATH']}"
            bench.config.write_text('fetch_runs_code = ["gradle"]')
            home.write({".gradle/init.d/mirror.gradle": java.gradle_mirror(server.url)})
            files = java.gradle_project() | files
            files["build.gradle"] += "dependencies { testImplementation 'junit:junit:4.x' }\n"
        project = bench.project(files | JAVA_TESTS)
        failures = {"demo.SumsTest.adds": (JAVA_TEST, 6, "expected:<3> but was:<2>")}
        name = "SumsTest#good" if tool == "maven" else "*good"
        outputs = goes_round(project, failures, (1, 1, 1), name)
    assert outputs == ["target/app-1.jar" if tool == "maven" else "build/libs/app.jar"]
