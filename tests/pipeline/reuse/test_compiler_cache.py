"""ccache makes a start from empty cheap, and changes nothing in the result."""

import json
import shutil
import sys

import pytest

from tests.rebuilds import built, rebuild

pytestmark = pytest.mark.heavy


RULE = "a.o: a.c\n\t$(CC) $(CFLAGS) -c a.c -o $@\n"
VALUE = {"a.c": '#include "v.h"\nint a = V;\n', "v.h": "#define V 1\n"}
OBJECT = ("-o", "a.o")
COMPILERS = ["gcc", "clang"]


def makefile(*settings, rule=RULE):
    return {"Makefile": "".join(f"{each}\n" for each in settings) + rule}


def again(project, edits, *args, **options):
    """An edit to the Makefile as well, so that the build starts from empty."""
    text = edits.get("Makefile") or (project / "Makefile").read_text()
    edits = edits | {"Makefile": text + "# again\n"}
    return rebuild(project, edits, *(args or OBJECT), workspace="empty", **options)


def hits(project):
    """By ccache's own counters, over all the caches in the store."""
    counts = [
        project.run("ccache", "--dir", folder, "--print-stats").split()
        for folder in project.bench.store.glob("*/workspaces/*/work")
        if list(folder.glob("?/**/stats"))
    ]
    return sum(int(words[words.index("preprocessed_cache_hit") + 1]) for words in counts)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_start_from_empty_takes_objects_and_warnings_from_ccache(bench, compiler):
    files = VALUE | {
        "a.c": '#include <stdio.h>\n#include "v.h"\nint f(void) { int x; return V; }\n'
    }
    settings = (f"CC = {compiler}", "CFLAGS = -g -Wall -MMD")
    project = built(bench, files | makefile(*settings), *OBJECT)
    assert hits(project) == 0
    assert again(project, {})["warning_count"] == 1
    assert hits(project) == 1


@pytest.mark.parametrize("compiler", COMPILERS)
def test_spacing_and_comments_count(bench, compiler):
    source = (
        "#define D(x) int x\nint f(int n) { D(u); switch (n) { case 1: n++;\n"
        "%s\ndefault: return n; } }\n"
    )
    settings = makefile(f"CC = {compiler}", "CFLAGS = -g -Wall -Wextra")
    project = built(bench, {"a.c": source % "/* fall through */"} | settings, *OBJECT)
    again(project, {"a.c": source % "/* something else */"})
    again(project, {"a.c": source.replace("#define D(x) int x", "#define D(x)   int x") % ""})
    assert hits(project) == 0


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
    "settings for ccache": (
        DATED | makefile("export CCACHE_BASEDIR = $(CURDIR)"),
        makefile("export CCACHE_BASEDIR = $(CURDIR)", rule=RULE.replace("-c ", "-c $(CURDIR)/")),
    ),
    "wrapper in the project": (
        FUNCTION | {"w": '#!/bin/sh\nexec gcc "$@"\n'} | makefile("CC = ccache ./w"),
        {"w": '#!/bin/sh\nexec gcc -fno-ident "$@"\n'},
    ),
    "options of a wrapper": (
        FUNCTION | {"w": WRAPPER, "options": "O=\n"} | makefile("CC = ccache ./w"),
        {"options": "O=-fno-ident\n"},
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_never_hidden_by_ccache(bench, name):
    files, edits = CHANGES[name]
    project = built(bench, files, *OBJECT)
    before = (project / "a.o").read_bytes()
    again(project, edits)
    assert (project / "a.o").read_bytes() != before


def test_a_ccache_folder_that_the_makefile_names_stays_as_in_a_clean_build(bench):
    project = built(bench, VALUE | makefile("export CCACHE_DIR = $(CURDIR)/own"), "-o", "**")
    assert again(project, {}, "-o", "**")["artifact_count"] == 1


def test_a_side_output_of_the_compiler_is_made_again(bench):
    args = (*OBJECT, "-o", "a.txt")
    project = built(bench, FUNCTION | makefile("CFLAGS = -fdump-tree-original=a.txt"), *args)
    assert again(project, {}, *args)["artifact_count"] == 2


@pytest.mark.parametrize(
    "rule",
    [RULE + "\t$(dir $(shell which cc))ar rc lib.a $@\n", RULE + "\twhich cc >> $@\n"],
    ids=["a tool beside the compiler", "its path in an output"],
)
def test_a_build_that_asks_where_the_compiler_is_gets_the_real_place(bench, rule):
    project = built(bench, VALUE | makefile(rule=rule), *OBJECT)
    assert b"/cachesvc/" not in (project / "a.o").read_bytes()


@pytest.mark.parametrize("name", ["v.h", "v.s"])
def test_a_changed_file_outside_the_project_counts(bench, name):
    sdk = bench.project({"v.h": "int a = 1;\n", "v.s": ".byte 1\n"}, "sdk")
    source = f'#include "{sdk.path}/v.h"\nasm(".data; .include \\"{sdk.path}/v.s\\"");\n'
    args = (*OBJECT, "--mount", sdk.path)
    project = built(bench, {"a.c": source} | makefile(), *args)
    again(project, {}, *args)
    assert hits(project) == 1
    sdk.write({name: (sdk / name).read_text().replace("1", "2")})
    rebuild(project, {}, *args, workspace="empty")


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


def test_clean_skips_the_cache_and_evict_drops_it(bench):
    project = built(bench, VALUE | makefile(), *OBJECT)
    result = project.build("--clean", *OBJECT, expect="bypass")
    assert (result["cache"]["workspace"], hits(project)) == ("empty", 0)
    project.write(makefile("# second"))
    result = project.build(*OBJECT, expect="miss")
    assert hits(project) == 1
    assert project.cachesvc("evict", result["build_id"]).returncode == 0
    project.build(*OBJECT, expect="miss")
    assert hits(project) == 0


def test_a_missing_header_does_not_turn_the_cache_off(bench):
    project = built(bench, VALUE | makefile(), *OBJECT)
    project.write({"a.c": '#include "absent.h"\n'} | makefile("# second"))
    assert project.build(*OBJECT)["status"] == "failed"
    project.write(VALUE | makefile("# third"))
    project.build(*OBJECT, expect="miss")
    assert hits(project) == 1


def test_builds_work_without_ccache(bench):
    # ccache is sought in the system's folders alone, so only this can make it absent.
    program = (
        "from cachesvc.pipeline.reuse import compiler_cache; compiler_cache.SYSTEM_PATH = ()\n"
        "from cachesvc.cli import main; main()"
    )
    project = bench.project(VALUE | makefile(rule=RULE + "\techo $$PATH\n"))
    for value, workspace in (("1", "empty"), ("2", "warm")):
        project.write({"v.h": f"#define V {value}\n"})
        result = json.loads(project.run(sys.executable, "-c", program, "build", "--json", *OBJECT))
        assert (result["status"], result["cache"]["workspace"]) == ("success", workspace)
        assert "/cachesvc/" not in project.cachesvc("log").stdout
