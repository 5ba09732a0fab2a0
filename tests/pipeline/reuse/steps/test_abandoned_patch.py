"""A Step that a Patch ran stands in for itself in the Replay to which that Patch gives way."""

from tests.rebuilds import built

MAIN = '#include <stdio.h>\n#include <v.h>\nint main(void) { printf("%d\\n", V + ADDED); }\n'


def test_what_it_read_outside_the_project_still_counts(bench):
    sdk = bench.project({"v.h": "#define V 1\n"}, "sdk")
    # The file `extra` is a new path, which ends the Patch after the compile.
    makefile = "app: main.o\n\tcc -o $@ main.o\n\t! ./app | grep -q 11 || touch extra\n"
    makefile += f"main.o: main.c\n\tcc -I{sdk.path} -c main.c\n"
    args = ("--mount", sdk.path, "--", "make")
    project = built(bench, {"Makefile": makefile, "main.c": MAIN.replace("ADDED", "0")}, *args)
    project.write({"main.c": MAIN.replace("ADDED", "10")})
    project.build(*args, expect="miss")
    assert project.run("./app") == "11"
    sdk.write({"v.h": "#define V 22\n"})
    project.build(*args, expect="miss")
    assert project.run("./app") == "32"
