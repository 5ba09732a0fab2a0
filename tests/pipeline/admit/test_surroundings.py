"""The caller's variables, home folder and date: a build gets them, or a note says how it can."""

import re
import time

import pytest

from tests.pipeline.admit.projects import committed, said, text, writing

pytestmark = pytest.mark.heavy


def running(command):
    return {"Makefile": f"out:\n\t{command} > $@\n"}


def cure_in(result):
    flags = re.findall(r"(?<= )(?:-e [A-Z]+\b(?!=)|--mount [^ ,]+)", said(result))
    return [word for flag in flags for word in flag.split()]


@pytest.mark.parametrize(
    "files",
    [
        running("echo $${FLAVOR}"),
        running("sh s.sh") | {"s.sh": "FLAVOR=${FLAVOR:-}; OWN=; echo $FLAVOR$OWN\n"},
        running("./s") | {"s": '#!/bin/sh\n[ -n "$FLAVOR" ] && echo $FLAVOR\n'},
        running("python3 s.py") | {"s.py": 'import os; print(os.environ.get("FLAVOR"))'},
        running("cmake -P s.cmake 2>&1 | cat") | {"s.cmake": 'message("$ENV{FLAVOR}")'},
        {"Makefile": "ifndef FLAVOR\n$(error Set it)\nendif\nout:\n\techo $(FLAVOR) > $@\n"},
    ],
)
def test_a_variable_that_a_script_reads_is_named_also_on_failure(bench, files):
    project, own = bench.project(files), {"FLAVOR": "hot", "OWN": "1"}
    cure = cure_in(project.build(env=own))
    assert cure == ["-e", "FLAVOR"]
    assert (project.build(*cure, env=own, expect="miss")["notes"], text(project)) == ([], "hot")


def test_a_program_that_is_only_packed_is_no_script(bench):
    project = bench.project(running("cat src/*") | {"src/a.py": 'os.getenv("FLAVOR")'})
    assert project.build(env={"FLAVOR": "hot"}, expect="miss")["notes"] == []


@pytest.mark.parametrize(
    "files",
    [
        {"Makefile": "-include ~/.project.mk\nout:\n\techo $(X) > $@\n"},
        running("cc -E -P -I$(HOME)/.local/include a.c")
        | {"a.c": "#if __has_include(<x.h>)\n#include <x.h>\n#endif\n"},
        running("python3 s.py") | {"s.py": "try:\n import extra\nexcept ImportError:\n pass\n"},
    ],
)
def test_what_a_script_misses_in_the_home_folder_is_named_and_the_cure_works(bench, files):
    project, home = bench.project(files), bench.path / "home"
    site = project.run("python3", "-c", "import site; print(site.getusersitepackages())")
    wanted = {home / ".project.mk": "X = {}", home / ".local/include/x.h": "{}"}
    wanted[f"{site}/extra.py"] = "print('{}')"
    project.write({path: content.format("mine") for path, content in wanted.items()})
    cure = cure_in(project.build(expect="miss"))
    assert cure_in(project.build(expect="hit")) == cure
    for word in ("mine", "edited"):
        project.write({path: content.format(word) for path, content in wanted.items()})
        assert (project.build(*cure, expect="miss")["notes"], text(project)) == ([], word)


def test_the_settings_of_tools_get_no_note(bench):
    files = writing("git describe --always; python3 -c 'import os'")
    files["Makefile"] += "install:\n\tcp out $(HOME)/.local/bin\n"
    project = committed(bench, files)
    site = project.run("python3", "-c", "import site; print(site.getusersitepackages())")
    project.write({bench.path / "home/.gitconfig": "", f"{site}/extra.py": ""})
    for flags in ((), ("-e", "HOME")):
        assert project.build(*flags, expect="miss")["notes"] == []


def test_an_output_that_names_the_home_folder_gets_a_note_whose_cure_works(bench):
    project = bench.project(running("echo $(HOME)/.local/share"))
    assert project.build(*cure_in(project.build(expect="miss")), expect="miss")["notes"] == []
    assert text(project) == f"{bench.path}/home/.local/share"


@pytest.mark.parametrize(
    "making",
    ["echo __DATE__ | cc -E -P - > out", "touch a-1+d`date -d @$$SOURCE_DATE_EPOCH +%Y%m%d`.whl"],
)
def test_the_fixed_date_in_an_output_gets_a_note_whose_cure_works(bench, making):
    project = bench.project({"Makefile": f"all:\n\t{making}\n"})
    project.build(expect="miss")
    cure = re.search(r"-e (SOURCE_DATE_EPOCH=\$\(.*?\))", said(project.build(expect="hit")))[1]
    setting = project.run("sh", "-c", f"echo {cure}")
    assert 0 <= time.time() - int(setting.partition("=")[2]) < 2 * 86400
    assert project.build("-e", setting, expect="miss")["notes"] == []


@pytest.mark.parametrize(("args", "place"), [((), "~/.local"), (("PREFIX=/tmp/x",), "/tmp/x")])
def test_an_install_that_is_thrown_away_gets_a_note_whose_cure_works(bench, args, place):
    recipe = "install -D a $(DESTDIR)$(PREFIX)/bin/a"
    project = bench.project({"Makefile": f"PREFIX = $(HOME)/.local\ni:\n\t{recipe}\n", "a": "a"})
    for outcome in ("miss", "hit"):
        assert f"wrote to {place} is" in said(project.build("--", "make", *args, expect=outcome))
    cured = project.build("--", "make", *args, f"DESTDIR={project / 'stage'}", expect="miss")
    assert (cured["notes"], len(list(project.path.glob("stage/**/bin/a")))) == ([], 1)


@pytest.mark.parametrize("args", [(), ("-e", "SDK")])
def test_one_cure_is_enough_for_a_library_in_a_prefix(bench, args):
    sdk = bench.project({"include/f.h": "int f(void);", "lib/f.c": "int f(void){return 0;}"}, "sdk")
    sdk.run("cc", "-c", "lib/f.c", "-o", "lib/f.o")
    files = {"Makefile": "app:\n\tcc -I$(SDK)/include a.c $(SDK)/lib/f.o -o $@\n"}
    project = bench.project(files | {"a.c": "#include <f.h>\nint main(void) { return f(); }"})
    own = {"SDK": str(sdk.path)}
    cure = cure_in(project.build(*args, env=own))
    assert project.build(*args, *cure, env=own, expect="miss")["notes"] == []
