"""Reports on several files, folders and archives, and `filter`."""

import os
import signal
import tempfile
from contextlib import closing

import pytest

from cachesvc.model.errors import CachesvcError
from cachesvc.model.findings import ReportRequest, total_of
from cachesvc.pipeline.rights import of_agent
from cachesvc.service import Service
from cachesvc.service.reports import members
from tests.analyzers.archives.packing import lay_out, pack
from tests.analyzers.binaries import MINGW, build
from tests.workbench import Workbench, wait_until

_SHAPES = "namespace geo { int area(int a) { return a * a; } int edge(int a) { return a; } }"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The bytes of a library, of a larger one, and of one that needs it."""
    folder, bare = tmp_path_factory.mktemp("made"), ("-shared", "-fPIC", "-nostdlib")
    helper = (*bare, "-Wl,-soname,libhelp.so.1", "-xc++")
    user = "int _ZN3geo4areaEi(int); int use(void) { return _ZN3geo4areaEi(2); }"
    recipes = {
        "larger": (f"{_SHAPES} char table[9000] = {{1}};", helper),
        "help": (_SHAPES, helper),
        "vendoring": (user, (*bare, "./help", "-Wl,-rpath,$ORIGIN/../a.libs")),
        "user": (user, (*bare, "./help")),
    }
    return {
        name: build(folder, "g++" if flags is helper else "gcc", *flags, source=source, name=name)
        .read_bytes()
        for name, (source, flags) in recipes.items()
    }  # fmt: skip


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in Workbench(tmp_path_factory.mktemp("bench")).env.items():
            patch.setenv(name, value)
        with closing(Service.open()) as service:
            yield service


@pytest.fixture
def report(service, tmp_path, monkeypatch, tmp_path_factory):
    """By path. Every report's rows must add up, and it must leave no file behind."""
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def report(file, *more, **options):
        found = service.report(ReportRequest(str(tmp_path), file, more_files=more, **options))
        for each in found:
            assert sum(row.size for row in each.rows) == each.size
            assert sum(row.size_delta or 0 for row in each.rows) == (each.size_delta or 0)
        return {each.path: each for each in found}

    yield report
    assert os.listdir(scratch) == []


def changes(artifact):
    return {row.name: row.size_delta for row in artifact.rows if row.size_delta}


def test_the_binaries_of_a_wheel_follow_it_and_find_its_libraries(tmp_path, report, made):
    files = {"a/ext.so": made["vendoring"], "a.libs/libhelp.so.1": made["help"], "a/b.py": b"1"}
    wheel = pack(tmp_path / "a.whl", files)
    found = report("a.whl", by="symbols")
    assert next(iter(found)) == "a.whl"
    assert {path: each.inside for path, each in found.items()} == {
        "a.whl": None,
        "a.whl/a/ext.so": "a.whl",
        "a.whl/a.libs/libhelp.so.1": "a.whl",
    }
    assert total_of(found.values()) == (1, wheel.stat().st_size, None)
    (library,) = found["a.whl/a/ext.so"].dependencies
    assert (library.status, library.path) == ("found", f"{wheel}/a.libs/libhelp.so.1")
    helper = found["a.whl/a.libs/libhelp.so.1"]
    assert "geo::area(int)" in [row.name for row in helper.rows]
    advice = {each.action: each.how for each in helper.advice}
    assert "`strip a.libs/libhelp.so.1`" in advice["strip"]
    assert "hide_exports" not in advice


@pytest.mark.parametrize(
    ("name", "user", "helper", "status"),
    [
        ("a.deb", "usr/bin/user", "usr/lib/libhelp.so.1", "found"),
        ("a.apk", "lib/x86_64/user.so", "lib/x86_64/libhelp.so.1", "found"),
        ("a.tgz", "one/user.so", "another/libhelp.so.1", "missing"),
    ],
)
def test_a_library_is_found_where_the_loader_would_look(
    tmp_path, report, made, name, user, helper, status
):
    pack(
        tmp_path / name, {user: made["user"], f"{helper}.0": made["help"], helper: "libhelp.so.1.0"}
    )
    assert [each.status for each in report(name)[f"{name}/{user}"].dependencies] == [status]


def test_an_extension_for_windows_finds_its_interpreter_and_vendored_dlls(tmp_path, report):
    def dll(name, source, *needs):
        flags = ("-shared", "-nostdlib", *needs)
        return build(tmp_path, MINGW, *flags, source=source, name=name).read_bytes()

    dll("python311.dll", "int f(void) { return 1; }")
    dll("VCRUNTIME140.dll", "int v(void) { return 1; }")
    vendored = dll("help.dll", "int v(void); int g(void) { return v(); }", "VCRUNTIME140.dll")
    source = "int f(void), g(void); int h(void) { return f() + g(); }"
    extension = dll("ext.pyd", source, "python311.dll", "help.dll")
    pack(tmp_path / "a.whl", {"a/ext.pyd": extension, "a.libs/help.dll": vendored})
    found = report("a.whl", runs_on="windows-10")
    statuses = {each.name: each.status for each in found["a.whl/a/ext.pyd"].dependencies}
    assert statuses == {
        "python311.dll": "system",
        "help.dll": "found",
        "VCRUNTIME140.dll": "system",
    }
    assert not any(each.warnings for each in found.values())
    assert found["a.whl"].runs_on.ok


def test_a_library_for_android_takes_the_rest_from_the_system(tmp_path, report):
    bare = {"source": "int a;"}
    for name in ("liblog.so", "libc.so", "libc++_shared.so"):
        build(tmp_path, "gcc", "-shared", "-nostdlib", name=name, **bare)
    needs = ("-Wl,--no-as-needed", "-L.", "-llog", "-lc", "-lc++_shared")
    library = build(tmp_path, "gcc", "-shared", "-nostdlib", *needs, **bare).read_bytes()
    pack(tmp_path / "a.apk", {"lib/x86_64/liba.so": library})
    found = report("a.apk")["a.apk/lib/x86_64/liba.so"].dependencies
    assert [each.status for each in found] == ["system", "system", "missing"]


def test_two_tarballs_are_compared_across_their_versions(tmp_path, report, made):
    pack(tmp_path / "old.tgz", {"a-1.0/liba.so.1.0": made["help"], "a-1.0/gone": made["user"]})
    pack(tmp_path / "new.tar.xz", {"a-1.1/liba.so.1.1": made["larger"], "a-1.1/text": b"hi"})
    found = report("new.tar.xz", against="old.tgz", by="symbols")
    assert [(row.name, found["new.tar.xz"].format) for row in found["new.tar.xz"].rows] == [
        ("[file]", "other")
    ]
    assert changes(found["new.tar.xz/"]) == {
        "a-1.1/liba.so.1.1": len(made["larger"]) - len(made["help"]),
        "a-1.0/gone": -len(made["user"]),
        "a-1.1/text": 2,
    }
    assert changes(found["new.tar.xz/a-1.1/liba.so.1.1"])["table"] >= 9000
    assert found["old.tgz/a-1.0/gone"].size_delta == -len(made["user"])


def test_a_base_that_is_cut_short_makes_nothing_look_new(tmp_path, report, made):
    whole = pack(tmp_path / "new.tar", {"a": made["help"], "b": made["user"]}).read_bytes()
    (tmp_path / "old.tar").write_bytes(whole[: 512 + len(made["help"]) + 600])
    found = report("new.tar", against="old.tar")
    assert "Not all of the base was read" in found["new.tar"].notes[0]
    assert [found[f"new.tar/{name}"].size_delta for name in ("", "a", "b")] == [None, 0, None]
    assert not report("old.tar", runs_on="ubuntu-22.04")["old.tar"].runs_on.ok


def test_archives_are_opened_four_deep(tmp_path, report, made):
    files = {"lib.so": made["help"]}
    for _ in range(5):
        files = {"a.jar": pack(tmp_path / "a.jar", files | {"lib.so": made["help"]}).read_bytes()}
    found = report("a.jar")
    assert [path.count("a.jar") for path in found if path.endswith(".so")] == [1, 2, 3, 4]
    assert found["/".join(["a.jar"] * 5)].unread == "archives are opened only 4 deep"
    assert [*report("a.jar", artifact="a.jar/a.jar/lib.so")] == ["a.jar/a.jar/lib.so"]
    with pytest.raises(CachesvcError, match=r"a\.jar has no artifact named absent"):
        report("a.jar", artifact="absent")


def test_two_folders_are_compared_by_file_and_then_by_binary(tmp_path, report, made):
    lay_out(tmp_path / "cafe", {"lib/a.so": made["help"], "app-0a1b2c3d.js": b"let a = 1"})
    lay_out(tmp_path / "new", {"lib/a.so": made["larger"], "app-4e5f6a7b.js": b"let a = 100"})
    found, grown = report("new/", against="cafe"), len(made["larger"]) - len(made["help"])
    assert changes(found["new"]) == {"lib/a.so": grown, "app-4e5f6a7b.js": 2}
    assert [(path, each.size_delta) for path, each in found.items()] == [
        ("new", grown + 2),
        ("new/lib/a.so", grown),
        ("new/app-4e5f6a7b.js", 2),
    ]
    assert changes(report("new", against="cafe", by="packages")["new"])["lib"] == grown
    several = report("new/lib/a.so", "new/app-4e5f6a7b.js", "./new/lib/a.so", against="cafe")
    assert total_of(several.values()) == (2, found["new"].size, grown + 2)
    assert total_of(report("new", "new/lib/a.so").values()).size == found["new"].size
    pack(tmp_path / "new.zip", {"top/lib/a.so": made["larger"]})
    packed = report("new.zip", against="cafe")
    assert [packed[path].size_delta for path in ("new.zip", "new.zip/top/lib/a.so")] == [
        None,
        grown,
    ]
    with pytest.raises(CachesvcError, match="is no folder or archive"):
        report("new", against="cafe/lib/a.so")


def test_an_agent_cannot_list_a_folder(tmp_path, service):
    lay_out(tmp_path, {"a": b"1", "ignored/a": b"22"})
    request = ReportRequest(str(tmp_path), "a", against="ignored")
    assert service.report(request)[0].size_delta == -1
    with closing(Service.open(of_agent(str(tmp_path)))) as agent:
        for each in (request, request._replace(against="./ignored/"), request._replace(file=".")):
            with pytest.raises(CachesvcError, match=r"is not a (readable )?file"):
                agent.report(each)


def test_a_crowded_folder_reports_its_largest_but_is_judged_whole(
    tmp_path, report, made, monkeypatch
):
    monkeypatch.setattr(members, "MOST_MEMBERS", 2)
    lay_out(tmp_path / "d", {"a": made["help"], "b": made["larger"], "c": made["user"]})
    found = report("d", limit=1)
    assert [*found] == ["d", "d/b"]
    assert found["d"].notes[0].startswith("Of 3 binaries")
    assert len(report("d", limit=0)) == 4
    assert "c needs libhelp" in report("d", limit=1, runs_on="rhel-9")["d"].runs_on.reasons[0]


@pytest.mark.parametrize("text", ["AREA", "geo::area(", "_ZN3geo4areaEi", "3geo4a"])
def test_a_filter_keeps_the_rows_that_match_and_sums_the_rest(tmp_path, report, made, text):
    lay_out(tmp_path, {"a": made["help"]})
    every = report("a", by="symbols", limit=0)["a"].rows
    area, rest = report("a", by="symbols", filter=text)["a"].rows
    assert area == next(row for row in every if row.name == "geo::area(int)")
    assert rest.name == f"[{len(every) - 1} others]"


def test_a_filter_goes_with_a_limit_and_a_base(tmp_path, report, made):
    lay_out(tmp_path, {"a": made["help"], "b": made["larger"]})
    assert len(report("a", by="symbols", filter="geo", limit=1)["a"].rows) == 2
    gone, _ = report("a", by="symbols", filter="table", against="b")["a"].rows
    assert (gone.name, gone.size) == ("table", 0)
    assert "No row has '.*' in its name" in report("a", filter=".*")["a"].notes[-1]


@pytest.mark.heavy
def test_what_a_build_packs_is_reported_and_compared(bench):
    recipe = "dist/a.tgz: a.c\n\tmkdir -p dist && $(CC) -o app a.c && tar czf $@ app && rm app\n"
    source = "int main(void) { return 0; }"
    project = bench.project({"Makefile": recipe, "a.c": source, ".gitignore": "dist"})
    project.build(expect="miss")
    project.commit()
    project.write({"a.c": "char table[9000] = {1}; int main(int n) { return table[n]; }"})
    project.build(expect="miss")
    for words in ((), ("--against", "HEAD"), ("dist", "--against", "HEAD")):
        *_, app = project.json("report", "--by", "symbols", "--filter", "TABLE", *words)[
            "artifacts"
        ]
        assert (app["path"], app["inside"]) == ("dist/a.tgz/app", "dist/a.tgz")
        assert (app["rows"][0]["name"], app["rows"][0]["size_delta"] >= 9000) == ("table", True)


def test_the_terminal_lists_many_members_in_brief_and_gives_a_total(bench, made):
    project = bench.project({f"cafe/{number}.so": made["user"] for number in range(5)} | {"b": "b"})
    text = project.cachesvc("report", "cafe", "--limit", "3", "b").stdout
    assert text.count("warning: ") == 1
    assert " and 4 more: " in text
    assert (text.count("\n  Section"), text.count("1 missing library")) == (3, 5)
    assert text.splitlines()[-1].startswith("total: 2 artifacts")


def test_the_path_that_is_printed_for_a_member_names_it(bench, made):
    project = bench.project()
    pack(project / "a.whl", {"b/c.so": made["help"], "d.so": made["help"]})
    (found,) = project.json("report", "./a.whl/b/c.so")["artifacts"]
    assert (found["path"], found["size"]) == ("a.whl/b/c.so", len(made["help"]))


@pytest.mark.heavy
def test_an_interrupt_leaves_no_copy_behind(bench, tmp_path, made):
    project, scratch = bench.project(), tmp_path / "scratch"
    scratch.mkdir()
    pack(project / "a.tgz", {str(number): made["help"] for number in range(2000)})
    process = project.start("report", "a.tgz", "--limit", "0", env={"TMPDIR": str(scratch)})
    wait_until(lambda: any(scratch.glob("*/*/*")))
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert (process.returncode, os.listdir(scratch)) == (130, [])
