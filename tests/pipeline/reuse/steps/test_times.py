"""Whoever compares the times of files finds the order that a clean build has."""

import pytest

from tests.pipeline.reuse.steps.projects import recipe, script
from tests.pipeline.reuse.steps.series import COMMENT, outs

pytestmark = pytest.mark.heavy

TICK = "sleep 0.05"  # the clock of files is coarse, and a longer wait does no harm
PRINTS_FIRST = """import time
print(1, flush=True)
time.sleep(0.05)
open("out", "w").write("generated")
"""


def test_an_inherited_file_that_was_written_first_stays_the_older(bench):
    # The inner make reads the edited Makefile, so the shell around both is not reused whole.
    makefile = "all:\n\tpython3 gen.py > first; $(MAKE) out\nout: first\n\techo remade > $@\n"
    files = {"gen.py": PRINTS_FIRST, "Makefile": makefile}
    assert outs(bench, files, COMMENT) == ["generated", "generated"]


def test_files_that_were_written_within_one_tick_stay_equally_old(bench):
    # By name, the prerequisite comes after its target.
    files = {"gen": script("echo h > parser.h; echo generated > parser.c")}
    files |= {"sub.mk": "parser.c: parser.h\n\techo remade > $@\n"}
    files |= recipe("./gen", "$(MAKE) -f sub.mk", "cat parser.c > out")
    assert outs(bench, files, COMMENT) == ["generated", "generated"]


def test_a_make_sees_that_a_folder_is_now_newer_than_its_target(bench):
    def between(line):
        first = ("mkdir d; touch d/a", TICK, "make -f sub.mk", TICK)
        return recipe(*first, line, "./again", "cp list out")

    files = {"sub.mk": "list: d\n\tls d > list\n", "again": script("make -f sub.mk")}
    assert outs(bench, files | between("true"), between("touch d/b")) == ["a", "a b"]


def test_a_script_sees_which_of_two_files_is_now_the_newer(bench):
    def written(older, newer):
        return recipe(f"echo {older} > {older}; {TICK}; echo {newer} > {newer}", "./pick")

    files = {"pick": script("if [ a -nt b ]; then cat a b; else cat b a; fi > out")}
    assert outs(bench, files | written("a", "b"), written("b", "a")) == ["b a", "a b"]
