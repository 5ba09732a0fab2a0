"""Whatever a compile depends on, a change of it is never hidden by a stored Step."""

import shutil

import pytest

from tests.pipeline.reuse.steps.projects import LINK, comment, made_with
from tests.rebuilds import built, compiled, rebuild

pytestmark = pytest.mark.heavy

RULE = "a.o: a.c\n\t$(CC) $(CFLAGS) -c a.c -o $@\n"
VALUE = {"a.c": '#include "v.h"\nint a = V;\n', "v.h": "#define V 1\n"}
OBJECT = ("-o", "a.o")
COMPILERS = ["gcc", "clang"]


def makefile(*settings, rule=RULE):
    return {"Makefile": "".join(f"{each}\n" for each in settings) + rule}


def again(project, edits, *args, env=None):
    """With an edit to the Makefile as well, so that the compile is offered for Replay."""
    return rebuild(project, comment(project) | edits, *(args or OBJECT), env=env)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_an_object_and_its_warnings_are_replayed_until_spacing_or_a_comment_changes(
    bench, compiler
):
    source = (
        "#define D(x) int x\nint f(int n) { D(u); switch (n) { case 1: n++;\n"
        "/* fall through */\ndefault: return n; } }\n"
    )
    settings = makefile(f"CC = {compiler}", "CFLAGS = -g -Wall -Wextra -MMD")
    project = built(bench, {"a.c": source} | settings, *OBJECT)
    result = again(project, {})
    assert (compiled(result), result["warning_count"]) == (set(), 1)
    for old, new in (("fall through", "other things"), (") int x", ")   int x")):
        assert compiled(again(project, {"a.c": source.replace(old, new)})) == {"a.c"}


DATED = {"a.c": 'const char *a = __DATE__ " " __FILE__;\n'}
ASSEMBLED = 'asm(".data; .inc" "%s \\"data\\"");\n'
WRAPPER = '#!/bin/sh\n. ./options\nexec gcc $O "$@"\n'
ASSEMBLER = '#!/bin/sh\nexec /usr/bin/as --defsym mark=1 "$@"\n'
FUNCTION = {"a.c": "int f(int n) { return n * 8 + 1; }\n"}
LINKED = RULE.replace("\t", "\tln -s $(TO) a-link-with-a-long-name\n\t", 1)
SYSTEM = "CFLAGS = -isystem a-link-with-a-long-name"
CHANGES = {
    "a link to an equal system header, which gcc names by its real path": (
        {"a.c": "#include <v.h>\n", "x/v.h": DATED["a.c"], "y/v.h": DATED["a.c"]}
        | makefile(SYSTEM, "TO = x", rule=LINKED),
        makefile(SYSTEM, "TO = y", rule=LINKED),
    ),
    "a new header shadows another": (
        {"a.c": VALUE["a.c"], "late/v.h": VALUE["v.h"]} | makefile("CFLAGS = -Iearly -Ilate"),
        {"early/v.h": "#define V 2\n"},
    ),
    "date": (
        DATED | makefile("export SOURCE_DATE_EPOCH = 86400"),
        makefile("export SOURCE_DATE_EPOCH = 864000"),
    ),
    "file name": (DATED | makefile(), makefile(rule=RULE.replace("-c a.c", "-c ./a.c"))),
    "macro on the command line": (
        {"a.c": "int a;\n"} | makefile("CFLAGS = -g3 -DUNUSED=1"),
        makefile("CFLAGS = -g3 -DUNUSED=2"),
    ),
    "incbin": (
        {"a.c": 'asm(".data; .incbin \\"data\\"");\n', "data": "1"} | makefile(),
        {"data": "2"},
    ),
    "incbin in pieces": ({"a.c": ASSEMBLED % "bin", "data": "1"} | makefile(), {"data": "2"}),
    "assembler include from /tmp": (
        {"a.c": ASSEMBLED.replace('"data', '"/tmp/data') % "lude", "data": ".byte 1\n"}
        | makefile(rule=RULE.replace("\t", "\tcp data /tmp\n\t")),
        {"data": ".byte 2\n"},
    ),
    "a new assembler in a folder of -B": (
        FUNCTION | {"tools/notes": ""} | makefile("CFLAGS = -Btools/"),
        {"tools/as": ASSEMBLER},
    ),
    "another assembler on PATH": (
        FUNCTION | {"tools/as": ASSEMBLER} | makefile(rule=RULE.replace("\t", "\tPATH=$$PATH ")),
        makefile(rule=RULE.replace("\t", "\tPATH=tools:$$PATH ")),
    ),
    "a new precompiled header": (
        VALUE | {"w.h": "#define V 2\n"} | makefile(),
        makefile(rule=RULE.replace("\t", "\t$(CC) w.h -o v.h.gch\n\t")),
    ),
    "wrapper in the project": (
        FUNCTION | {"w": '#!/bin/sh\nexec gcc "$@"\n'} | makefile("CC = ./w"),
        {"w": '#!/bin/sh\nexec gcc -fno-ident "$@"\n'},
    ),
    "options of a wrapper": (
        FUNCTION | {"w": WRAPPER, "options": "O=\n"} | makefile("CC = ./w"),
        {"options": "O=-fno-ident\n"},
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_reaches_the_object(bench, name):
    files, edits = CHANGES[name]
    project = built(bench, files, *OBJECT)
    before = (project / "a.o").read_bytes()
    again(project, edits)
    assert (project / "a.o").read_bytes() != before


def test_a_side_output_of_the_compiler_is_replayed_too(bench):
    args = (*OBJECT, "-o", "a.txt")
    project = built(bench, FUNCTION | makefile("CFLAGS = -fdump-tree-original=a.txt"), *args)
    result = again(project, {}, *args)
    assert (compiled(result), result["artifact_count"]) == (set(), 2)


def test_a_changed_system_header_runs_the_steps_that_read_it(bench):
    sdk = bench.project({"v.h": "#define V 1\n", "v.s": ".byte 1\n"}, "sdk")
    files = made_with(f"CFLAGS = -isystem {sdk.path}\n" + LINK)
    files["two.c"] += f'asm(".data; .include \\"{sdk.path}/v.s\\"");\n'
    del files["v.h"]
    args = ("--mount", sdk.path)
    project = built(bench, files, *args)
    assert compiled(again(project, {}, *args)) == set()
    for name, source in (("v.h", "one.c"), ("v.s", "two.c")):
        sdk.write({name: (sdk / name).read_text().replace("1", "2")})
        result = rebuild(project, {}, *args)
        outside = [
            each["changed"] for each in result["steps"] if each["reason"] == "outside_changed"
        ]
        assert (compiled(result), outside) == ({source}, [[str(sdk / name)]])


def test_a_changed_compiler_wrapper_counts(bench):
    wrapper = '#!/bin/sh\nexec /usr/bin/gcc %s "$@"\n'
    tools = bench.project({"bin/cc": wrapper % ""}, "tools")
    env = {"PATH": f"{tools / 'bin'}:{bench.env['PATH']}"}
    project = built(bench, FUNCTION | makefile(), *OBJECT, env=env)
    before = (project / "a.o").read_bytes()
    tools.write({"bin/cc": wrapper % "-fno-ident"})
    again(project, {}, env=env)
    assert (project / "a.o").read_bytes() != before


def test_a_compiler_that_was_only_asked_for_counts(bench):
    # A folder stays on the build's PATH only if it holds one of the Action's tools.
    tools = bench.project({"bin/cc": '#!/bin/sh\nexec /usr/bin/gcc "$@"\n'}, "tools")
    shutil.copy("/bin/true", tools / "bin/clang")
    env = {"PATH": f"{tools / 'bin'}:{bench.env['PATH']}"}
    rule = RULE + "\tcommand -v clang >/dev/null\n"
    project = built(bench, VALUE | makefile(rule=rule), *OBJECT, env=env)
    project.build(*OBJECT, env=env, expect="hit")
    (tools / "bin/clang").unlink()
    project.build(*OBJECT, env=env, expect="miss")
