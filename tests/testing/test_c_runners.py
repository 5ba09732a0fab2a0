"""CTest, meson and automake, with an assert, a crash and a sanitizer's report."""

import pytest

from tests.testing.projects import C_FILES, WRONG_SUM, messages, places, run_tests

pytestmark = pytest.mark.heavy

FILES = (
    C_FILES
    | WRONG_SUM
    | {
        "tests/crash.c": "int main(void) {\n  return *(volatile int *)0;\n}\n",
        "tests/heap.c": (
            "#include <stdlib.h>\nint main(void) {\n  char *p = malloc(1);\n  return p[1];\n}\n"
        ),
        "tests/skip.c": "int main(void) { return 77; }\n",
    }
)
CMAKE = """cmake_minimum_required(VERSION 3.16)
project(sums C)
enable_testing()
foreach(name adds slow crash heap skip)
  add_executable(${name} tests/${name}.c sum.c)
  add_test(${name} ${name})
endforeach()
set_tests_properties(skip PROPERTIES SKIP_RETURN_CODE 77)
target_compile_options(crash PRIVATE -g)
target_compile_options(heap PRIVATE -g -fsanitize=address)
target_link_options(heap PRIVATE -fsanitize=address)
"""
MESON = """project('sums', 'c')
foreach name : ['adds', 'slow', 'crash', 'heap', 'skip']
  flags = name == 'heap' ? ['-fsanitize=address'] : []
  test(name, executable(name, f'tests/@name@.c', 'sum.c', c_args: flags, link_args: flags))
endforeach
"""
AUTOMAKE = {
    "configure.ac": (
        "AC_INIT([sums], [1])\nAM_INIT_AUTOMAKE([foreign subdir-objects])\nAC_PROG_CC\n"
        "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    ),
    "Makefile.am": "CFLAGS = -g\ncheck_PROGRAMS = adds slow crash heap skip\n"
    "TESTS = $(check_PROGRAMS)\nheap_CFLAGS = -fsanitize=address\n"
    + "".join(
        f"{n}_SOURCES = tests/{n}.c sum.c\n" for n in ("adds", "slow", "crash", "heap", "skip")
    ),
}


@pytest.mark.parametrize(
    "build",
    [
        pytest.param({"CMakeLists.txt": CMAKE}, id="ctest"),
        pytest.param({"meson.build": MESON}, id="meson"),
        pytest.param(AUTOMAKE, id="automake"),
    ],
)
def test_each_failure_has_its_place_and_message(bench, build):
    project = bench.project(FILES | build)
    result = run_tests(project, counts=(1, 3, 1))
    assert places(result) == {
        "adds": ("tests/adds.c", 4),
        "crash": ("tests/crash.c", 2),
        "heap": ("tests/heap.c", 4),
    }
    said = messages(result)
    assert said["adds"] == "Assertion `sum(1, 2) == 3' failed"
    assert said["heap"] == "AddressSanitizer: heap-buffer-overflow"
    assert said["crash"] == "SIGSEGV, Segmentation fault in main"
    run_tests(project, "--filter", "slow", counts=(1, 0, 0))
