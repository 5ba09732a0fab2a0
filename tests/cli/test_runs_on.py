import json
import zipfile

from tests.analyzers.binaries import build


def test_a_no_exits_123_and_a_package_is_judged_by_every_file_in_it(bench):
    project = bench.project({"notes.txt": "words"})
    source = "int arc4random(void); int a(void) { return arc4random(); }"
    with zipfile.ZipFile(project / "a.whl", "w") as wheel:
        for name, text in (("new.so", source), ("old.so", "int b;")):
            wheel.write(build(project.path, "gcc", "-shared", "-fPIC", source=text), f"p/{name}")
    done = project.cachesvc("report", "a.whl", "--runs-on", "ManyLinux_2_28", "--json")
    verdicts = {each["path"]: each["runs_on"] for each in json.loads(done.stdout)["artifacts"]}
    assert done.returncode == 123
    assert {path: each["ok"] for path, each in verdicts.items()} == {
        "a.whl": False,
        "a.whl/p/new.so": False,
        "a.whl/p/old.so": True,
    }
    (reason,) = verdicts["a.whl"]["reasons"]
    assert reason.startswith("new.so needs GLIBC_2.36 of libc.so.6 for arc4random")
    done = project.cachesvc("report", "a.whl", "--runs-on", "debian-12")
    assert (done.returncode, done.stdout.count("runs on debian-12")) == (0, 3)


def test_an_unknown_system_or_nothing_to_judge_is_an_error_and_never_a_yes(bench):
    project = bench.project({"notes.txt": "words", "docs/a": ""})
    cases = {"ubuntu-2004": "unknown_system", "docs": "unknown_system", "alpine": "no_programs"}
    for system, code in cases.items():
        assert project.json("report", "notes.txt", "--runs-on", system)["error"]["code"] == code
