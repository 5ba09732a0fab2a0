"""A replayed Step does not hide which of the user's own files the build would have taken."""

import os

import pytest

from tests.remote.team import pulled, push, said

# Python, so that the script takes long enough to be stored.
GUARDED = {
    "Makefile": "all:\n\tpython3 default.py\n\tcat config other > out\n",
    "default.py": "import os\nif not os.path.exists('config'):\n"
    "    open('config', 'w').write('usual ')\n",
    "other": "1",
    ".gitignore": "config\nout\n",
}
OWN = {"config": "mine "}


def reused(result):
    return result["cache"]["steps"]["reused"]


def test_a_file_that_a_shared_step_makes_only_if_it_is_missing_stays_the_users(team):
    ci = team.ci(GUARDED)
    ci.commit()
    push(ci)
    reader = team.member(GUARDED | {"other": "2"} | OWN)
    reader.build("--", "make", "all", expect="miss")
    assert (reader / "out").read_text() == "mine 2"

    later = team.ci(GUARDED | {"other": "3"})
    assert reused(*push(later, "--trust-ref=HEAD")) == 1
    pulled(team.member(GUARDED | {"other": "3"}))
    reader = team.member(GUARDED | {"other": "3"} | OWN)
    reader.build(expect="miss")
    assert (reader / "out").read_text() == "mine 3"


def test_so_does_one_that_the_step_of_another_clone_and_command_makes(bench):
    project = bench.project(GUARDED)
    project.build(expect="miss")
    assert reused(project.build("--", "make", "-j1", expect="miss")) == 1
    project = bench.project(GUARDED | OWN, "second")
    project.build("--", "make", "all", expect="miss")
    assert (project / "out").read_text() == "mine 1"


@pytest.mark.heavy
def test_a_make_within_a_shared_script_with_one_compile_still_regenerates_a_source(team):
    source = "int main(void) { return 1; }\n"
    files = {"Makefile": "app: a.c\n\t$(CC) -o app a.c\na.c: a.in\n\tcp a.in a.c\n"}
    files |= {"a.c": source, "a.in": source, "build.sh": "make\n:\n", ".gitignore": "app\n"}
    ci = team.ci(files)
    ci.commit()
    push(ci, "--", "sh build.sh && true")
    unedited, reader = team.member(files), team.member(files)
    unedited.commit()
    assert reused(unedited.build("--", "sh build.sh && echo done", expect="miss")) == 1
    reader.commit()
    os.utime(reader / "a.c", (1, 1))
    reader.write({"a.in": '#include <stdio.h>\nint main(void) { puts("new"); }\n'})
    reader.build("--", "sh build.sh && echo done", expect="miss")
    assert reader.run("./app") == "new"


@pytest.mark.heavy
def test_a_hidden_file_that_a_shared_step_looked_for_is_named(team):
    settings = team.path / "sdk/settings"
    files = GUARDED | {"default.py": f"import os\nos.path.exists('{settings}')\n", "config": ""}
    files[".gitignore"] = "out\n"
    for other in "12":  # the second push replays the Step
        push(team.ci(files | {"other": other}), "--trust-ref=HEAD")
    settings.parent.mkdir()
    settings.write_text("")
    result = team.member(files | {"other": "3"}).build(expect="miss")
    assert reused(result) == 1
    assert f"The build looked for {settings}, which this machine has" in said(result)
