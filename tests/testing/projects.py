"""Small projects with tests, and ways to ask what came of them."""

# It uses enough CPU time to be stored as a Step.
SLOW = "for (volatile long i = 0; i < 20000000; i++) {}"
C_FILES = {
    "sum.c": "int sum(int a, int b) { return a + b; }\n",
    "app.c": "int sum(int, int);\nint main(void) { return sum(0, 0); }\n",
    "tests/adds.c": (
        "#include <assert.h>\nint sum(int, int);\nint main(void) {\n  assert(sum(1, 2) == 3);\n}\n"
    ),
    "tests/slow.c": f"int main(void) {{ {SLOW} }}\n",
}
WRONG_SUM = {"sum.c": "int sum(int a, int b) { return a - b; }\n"}
CMAKE = C_FILES | {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.16)
project(sums C)
enable_testing()
add_executable(app app.c sum.c)
add_executable(adds tests/adds.c sum.c)
add_executable(slow tests/slow.c)
add_test(adds adds)
add_test(slow slow)
"""
}
MAKE = C_FILES | {
    "Makefile": """app: app.c sum.c
\t$(CC) -o $@ $^
adds: tests/adds.c sum.c
\t$(CC) -o $@ $^
check: adds
\t./adds
"""
}


def run_tests(project, *args, counts, env=None):
    """`counts` are those passed, failed and skipped."""
    result = project.json("test", *args, env=env)
    tests = result["tests"]
    assert tests, result
    assert (tests["passed"], tests["failed"], tests["skipped"]) == counts, result
    assert result["status"] == ("success" if counts[0] and not counts[1] else "failed"), result
    assert (result["exit_code"] == 0) == (result["status"] == "success")
    return result


def places(result):
    return {each["name"]: (each["file"], each["line"]) for each in result["tests"]["failures"]}


def messages(result):
    return {each["name"]: each["message"] for each in result["tests"]["failures"]}


def programs_run(project):
    steps = project.json("show", "--steps")["steps"]
    ran = (step["command"].split()[0] for step in steps if step["outcome"] == "ran")
    return {path.rpartition("/")[2] for path in ran}
