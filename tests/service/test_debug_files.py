import shutil

import pytest

from tests.analyzers.debug import pairs

STRIPPING = {
    "Makefile": "all:\n"
    "\tmkdir -p out/symbols\n"
    "\tcd out && $(CC) -g $(CURDIR)/src/a.c ../src/b.c -o app\n"
    "\tobjcopy --only-keep-debug out/app out/symbols/app.debug\n"
    "\tobjcopy --strip-all --add-gnu-debuglink=out/symbols/app.debug out/app\n",
    "src/a.c": "int get(int);\nint main(int n, char **v) { return get(n); }\n",
    "src/b.c": "static char table[4000] = {1};\nint get(int i) { return table[i]++; }\n",
    ".gitignore": "out\n",
}


def rows(report):
    return {row["name"]: row for row in report["rows"]}


@pytest.mark.heavy
def test_each_build_has_the_debug_file_among_its_own_outputs(bench):
    project = bench.project(STRIPPING)
    first = project.build("-o", "out", expect="miss")["build_id"]
    project.write({"src/b.c": STRIPPING["src/b.c"].replace("4000", "7200")})
    project.build("-o", "out", expect="miss")
    shutil.rmtree(project / "out")
    ask = ("report", "--artifact", "out/app", "--limit", 0, "--by")
    for base in ((), ("--against", first)):
        (report,) = project.json(*ask, "symbols", *base)["artifacts"]
        assert (report["debug_file"], report["notes"]) == ("out/symbols/app.debug", [])
        assert rows(report)["table"]["size_delta"] == 3200
    assert {"src/a.c", "src/b.c"} < rows(project.json(*ask, "units")["artifacts"][0]).keys()


@pytest.mark.heavy
def test_a_wrong_debug_file_is_an_error_if_named_and_else_a_note(bench):
    project = bench.project({"new/.keep": "", "old/.keep": ""})
    _, right = pairs.elf(project / "new")
    _, stale = pairs.elf(project / "old", "-O1")
    right.rename(project / "right")
    ask = ("report", "new/shapes", "--by", "units")
    assert "shapes.sym, which was not found" in project.cachesvc(*ask).stdout
    shutil.copy(stale, right)
    (note,) = project.json(*ask)["artifacts"][0]["notes"]
    assert note.startswith("Not used: new/shapes.sym is from another build")
    for name, code in (("old/shapes.sym", "debug_file_mismatch"), ("none", "no_such_file")):
        assert project.json(*ask, "--debug-file", name)["error"]["code"] == code
    assert "Only the base has a debug" in project.cachesvc(*ask, "--against", "old/shapes").stdout
    both = ("--debug-file", "right", "--debug-file", "old/shapes.sym", "--against", "old/shapes")
    (report,) = project.json(*ask, *both)["artifacts"]
    assert (report["debug_file"], report["notes"]) == ("right", [])
