"""Builds that an ordinary incremental run gets wrong give what a clean build gives."""

import pytest

from tests.pipeline.reuse.steps.projects import (
    BROKEN,
    CMAKE,
    CMAKE_APP,
    HEADER,
    LINK,
    SOURCES,
    TWO,
    made_with,
)
from tests.rebuilds import built, lay_out, rebuild

TRAPS = {
    "preprocessor in a pipe": "all: app gen.h\ngen.h:\n\tcc -E -dM v.h | sed -n '/ V /p' > $@\n"
    + LINK,
    "stamp file": "stamp: main.c\n\t$(CC) -o app main.c one.c two.c\n\ttouch $@\n",
    "object as a side effect": "app: stamp main.o two.o\n\t$(CC) -o $@ main.o one.o two.o\n"
    "stamp:\n\t$(CC) -c one.c\n\ttouch $@\n",
    "appended manifest": LINK + "\techo app >> manifest\n",
    "size of an object": "out: app\n\tls -l one.o v.h | cut -d' ' -f5 > $@\n" + LINK,
    "test for a folder": LINK
    + "\tif [ -d d ]; then echo old; else echo new; fi > out; mkdir -p d\n",
    "mkdir as a test": LINK + "\tmkdir d && echo new > out || echo old > out\n",
    "newer prerequisites": LINK + "out: main.o one.o two.o\n\t$(file >$@,$?)\n.DEFAULT_GOAL = all\n"
    "all: app out\n",
    "wildcard in the environment": "export OLD := $(wildcard *.o)\n"
    + LINK
    + "\techo $$OLD > out\n",
    "wildcard in the linker's environment": "export LD_RUN_PATH := $(wildcard *.o)\n" + LINK,
    "wildcard of a variable": "O = two.o\nexport LD_RUN_PATH := $(wildcard $(O))\n" + LINK,
    "find in the linker's environment": "export LD_RUN_PATH := $(shell find . -name 'tw*.o')\n"
    + LINK,
    "wildcard in a file of options": "S := $(if $(wildcard two.o),-s)\n"
    + LINK.replace("$^", "$^ @app.rsp $(file >app.rsp,$(S))"),
    "listing": "all:\n\tls > list\n\t$(MAKE) app\n" + LINK,
}


@pytest.mark.heavy
@pytest.mark.parametrize("trap", TRAPS)
def test_a_recipe_that_a_used_folder_would_fool_gives_the_clean_result(bench, trap):
    project = built(bench, made_with(TRAPS[trap]))
    rebuild(project, {"v.h": "#define V 100\n"})
    assert project.run("./app") == "120"


def test_a_response_file_that_a_recipe_appends_to_names_each_object_once(bench):
    makefile = (
        "app: main.o two.o libx.a\n\t$(CC) -o $@ $^\nlibx.a: one.o\n\tar qc $@ @members\n"
        "one.o: one.c\n\t$(CC) -c one.c\n\techo $@ >> members\n"
    )
    project = built(bench, made_with(makefile))
    rebuild(project, HEADER)
    assert (project.run("ar", "t", "libx.a"), project.run("./app")) == ("one.o", "22")


def test_an_edit_finds_a_header_that_the_build_makes_and_later_deletes(bench):
    makefile = (
        "CFLAGS = -Imade -Iusual\n.INTERMEDIATE: made/t.h\n" + LINK + "main.o: made/t.h\n"
        "two.o: | main.o\nmade/t.h:\n\tmkdir made; echo '#define T 50' > $@\n"
    )
    project = built(bench, made_with(makefile) | {"usual/t.h": "#define T 0\n"})
    rebuild(project, {"two.c": '#include "t.h"\nint two(void) { return T; }\n'})
    assert project.run("./app") == "51"


@pytest.mark.heavy
def test_a_header_that_is_generated_later_cannot_be_included(bench):
    project = built(bench, made_with(LINK + "\techo '#define L 1' > late.h\n"))
    rebuild(project, {"two.c": '#include "late.h"\n' + TWO["two.c"]}, status="failed")


@pytest.mark.heavy
@pytest.mark.parametrize(
    "question",
    [
        "include(CheckSymbolExists)\ncheck_symbol_exists(W ${CMAKE_SOURCE_DIR}/v.h ANSWER)\n",
        "file(SIZE ${CMAKE_SOURCE_DIR}/v.h ANSWER)\n",
    ],
    ids=["symbol", "size"],
)
def test_cmake_asks_again_about_an_edited_header(bench, question):
    lists = CMAKE + question + 'file(WRITE ${CMAKE_BINARY_DIR}/answer "=${ANSWER}")\n' + CMAKE_APP
    args = ("-o", "build/answer", "-o", "build/app")
    project = built(bench, SOURCES | {"CMakeLists.txt": lists}, *args)
    before = (project / "build/answer").read_text()
    rebuild(project, {"v.h": "#define V 1\n#define W 1\n"}, *args)
    assert (project / "build/answer").read_text() != before


@pytest.mark.heavy
@pytest.mark.parametrize(
    "makefile",
    [
        LINK + "two.o: two.c\n\t$(CC) -c two.c || { echo two.c > failures; exit 1; }\n",
        LINK + "two.o: two.c\n\t$(CC) -c two.c || { touch failures; exit 1; }\n",
        "OLD := $(wildcard *.o)\n" + LINK + "\techo $(OLD) > out\n",
        "OLD := $(shell echo *.o)\n" + LINK + "\techo '$(OLD)' > out\n",
    ],
    ids=["written on error", "touched on error", "wildcard of make", "wildcard of a shell"],
)
def test_what_a_failed_build_left_does_not_reach_the_outputs(bench, makefile):
    project = lay_out(bench, made_with(makefile) | BROKEN)
    assert project.build()["status"] == "failed"
    rebuild(project, TWO)


@pytest.mark.heavy
def test_make_does_not_include_a_file_that_a_failed_first_build_left(bench):
    makefile = (
        "N = 1\n-include found.mk\nCFLAGS = -DN=$(N)\n" + LINK + "two.o: | configured\n"
        "configured:\n\techo N = 2 > found.mk; touch $@\n"
    )
    project = lay_out(bench, made_with(makefile) | BROKEN)
    assert project.build()["status"] == "failed"
    rebuild(project, {"two.c": "int two(void) { return 10 * N; }\n"})
    assert project.run("./app") == "11"


@pytest.mark.heavy
def test_half_a_file_from_a_failed_recipe_is_not_taken_as_done(bench):
    makefile = "all: app out\nout:\n\techo half > $@; exit 1\n" + LINK
    project = lay_out(bench, made_with(makefile))
    assert project.build()["status"] == "failed"
    rebuild(project, TWO, status="failed")


@pytest.mark.heavy
def test_folders_of_a_reused_workspace_have_the_time_of_a_new_one(bench):
    makefile = (
        "out:\n\tstat -c %Y edited used > $@\n\tcat edited/a >> $@\n\ttouch used/t; rm used/t\n"
    )
    project = built(bench, {"Makefile": makefile, "edited/a": "1", "used/b": ""})
    rebuild(project, {"edited/a": "2"})
