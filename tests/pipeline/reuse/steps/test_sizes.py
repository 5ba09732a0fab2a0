"""A program that goes by a file's size runs again when that changes, whatever it is called."""

import pytest

from tests.pipeline.reuse.steps.projects import recipe
from tests.pipeline.reuse.steps.series import outs

pytestmark = pytest.mark.heavy

PRINTS_THE_SIZE = """#include <stdio.h>
#include <sys/stat.h>
int main(void) { struct stat s; stat("data", &s); printf("%d\\n", (int)s.st_size); }
"""


def test_cmake_compares_files_again_whose_sizes_had_differed(bench):
    files = recipe("if cmake -E compare_files a b; then echo same; else echo differ; fi > out")
    assert outs(bench, files | {"a": "1\n", "b": "22\n"}, {"b": "1\n"}) == ["differ", "same"]


def test_a_program_of_the_project_is_not_taken_for_the_tool_of_its_name(bench):
    files = {"test.c": PRINTS_THE_SIZE, "data": "1\n"} | recipe("cc -o test test.c", "./test > out")
    assert outs(bench, files, {"data": "123\n"}) == ["2", "4"]
