"""The build files of one small project, for each build system.

The project is a program from `src/main.c` and `extra/*.c`, and a library from `lib/`. Commands
arrive here with their paths filled in.
"""

import functools
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tests.differential.c.habits import Rule
from tests.differential.reference import contents
from tests.differential.subject import MOUNT, Invocation
from tests.workbench import SYSTEM_PATH


class System(NamedTuple):
    build_file: str
    write: Callable[[Sequence[Rule], int], str]  # its text, with a number that reaches the program
    invocations: tuple[Invocation, ...]
    other_files: Callable[[], Mapping[str, str]] = dict
    options: tuple[str, ...] = ()  # lines that may come and go at the build file's end
    sources: str = ""  # the way to them from the build folder
    library: str = "lib/libparts.a"
    program: str = "app"
    takes_shell: bool = True  # whether a line of shell can stand in the build file


# Linking the C library would take longer than all the compiles.
_LINK = "-nostdlib -static -Wl,-e,main"


def _includes(sources):
    return f"-I{sources}first -I{sources}include -I{MOUNT}/first -I{MOUNT}/include"


def _targets(rules, *stages):
    return " ".join(rule.target for rule in rules if rule.when in stages)


def _make_rules(rules):
    return "".join(
        f"{rule.target}: {' '.join(rule.needs)}{' | app' * (rule.when == 'after')}\n"
        f"\t{rule.command.replace('$', '$$')}\n"
        for rule in rules
    )


def _make(rules, number):
    return f"""\
CPPFLAGS = -I. {_includes("")}
FLAGS = -Wall -nostdinc -ffile-prefix-map=$(CURDIR)=.
EXTRAS = $(patsubst %.c,%.o,$(sort $(wildcard extra/*.c extra/*/*.c)))
all: app {_targets(rules, "beside", "after")}
app: src/main.o $(EXTRAS) lib/libparts.a
\t$(CC) {_LINK} -o $@ $^
lib/libparts.a: lib/a.o lib/b.o
\t$(AR) rcD $@ $^
src/main.o lib/a.o lib/b.o $(EXTRAS): | {_targets(rules, "before")}
%.o: %.c
\t$(CC) $(CPPFLAGS) $(FLAGS) $(CFLAGS) -c -o $@ $<
{_make_rules(rules)}src/main.o: FLAGS += -DSCRIPT={number}
"""


def _recursive_make(rules, number):
    return f"""\
.PHONY: all before src lib
all: app {_targets(rules, "beside", "after")}
before: {_targets(rules, "before")}
lib: before
\t$(MAKE) -C lib
src: before
\tcd src && $(MAKE) SCRIPT=$(SCRIPT)
app: src lib
\t$(CC) {_LINK} -o $@ src/*.o lib/libparts.a
{_make_rules(rules)}SCRIPT = {number}
"""


def _folder_makefiles():
    shared = "include ../tools/flags.mk\n"
    return {
        "tools/flags.mk": f"CPPFLAGS = -I.. {_includes('../')} -Wall -nostdinc "
        "-ffile-prefix-map=$(CURDIR)=.\n",
        "lib/Makefile": shared + "libparts.a: a.o b.o\n\t$(AR) rcD $@ $^\n",
        "src/Makefile": shared + "VPATH = ../extra\nmain.o: CPPFLAGS += -DSCRIPT=$(SCRIPT)\n"
        "all: main.o $(notdir $(patsubst %.c,%.o,$(wildcard ../extra/*.c)))\n",
    }


_MAKE_OPTIONS = (
    "FLAGS += -MMD\n-include src/main.d lib/a.d lib/b.d\n",
    "src/main.o lib/a.o: $(wildcard include/*.h)\n",
    "lib/a.o: FLAGS += -g\n",
    ".INTERMEDIATE: lib/b.o\n",
    ".SILENT:\n",
    "FLAGS += -pipe\n",
    "src/main.o: FLAGS += -DEXTRA=$(shell cat data/extra.txt)\n",
    "-include auto.mk\nauto.mk: data/extra.txt\n\tsed 's,^,lib/b.o: FLAGS += -DEXTRA=,' $< > $@\n",
)
_MAKES = (
    Invocation(("make",)),
    Invocation(("make", "-j3"), exhaustive=("make", "-k")),
    Invocation((), exhaustive=("make", "-k")),
    Invocation(("make",), (("CFLAGS", "-O1"),)),
    Invocation(("make", "-j2", "CC=cc -Os"), exhaustive=("make", "-k", "CC=cc -Os")),
)


def _shell(rules, number):
    def lines(stage):
        return "".join(f"( {rule.command} ) || exit\n" for rule in rules if rule.when == stage)

    return f"""\
#!/bin/sh
compile() {{
    cc -I. {_includes("")} -Wall -nostdinc $CFLAGS -c -o "${{1%.c}}.o" "$@"
}}
{lines("before")}objects=
for source in extra/*.c; do
    [ -e "$source" ] || continue
    compile "$source" || exit
    objects="$objects ${{source%.c}}.o"
done
if [ "$1" = together ]; then
    compile lib/a.c & job=$!
    compile lib/b.c; status=$?
    wait $job && [ $status = 0 ] || exit
else
    compile lib/a.c && compile lib/b.c || exit
fi
{lines("beside")}ar rcD lib/libparts.a lib/a.o lib/b.o || exit
compile src/main.c -DSCRIPT={number} || exit
cc {_LINK} -o app src/main.o $objects lib/libparts.a || exit
{lines("after")}"""


def _cmake(rules, number):
    commands = "".join(
        f"add_custom_command(OUTPUT {rule.target} COMMAND {rule.command} "
        f"DEPENDS {' '.join(rule.needs)})\n"
        for rule in rules
    )

    def stage(name):
        made = " ".join(f"${{CMAKE_BINARY_DIR}}/{each}" for each in _targets(rules, name).split())
        return f"add_custom_target({name} ALL DEPENDS {made})\n"

    return f"""\
cmake_minimum_required(VERSION 3.13)
project(app C)
add_compile_options(-Wall -I. {_includes("../")})
file(GLOB extras extra/*.c)
add_library(parts STATIC lib/a.c lib/b.c)
add_executable(app src/main.c ${{extras}})
target_link_libraries(app parts {_LINK})
{commands}{stage("before")}{stage("beside")}{stage("after")}add_dependencies(parts before)
add_dependencies(app before)
add_dependencies(after app)
target_compile_definitions(app PRIVATE SCRIPT={number})
"""


def _cmake_with(generator, *keep_going):
    def invocation(*flags):
        argv = ("cmake", "-B", "out", "-G", generator, *flags, "&&", "cmake", "--build", "out")
        return Invocation((*argv, "-j3"), exhaustive=(*argv, "--", *keep_going))

    return System(
        "CMakeLists.txt",
        _cmake,
        (invocation(), invocation("-DCMAKE_BUILD_TYPE=MinSizeRel")),
        options=(
            "file(READ data/extra.txt extra)\nstring(STRIP ${extra} extra)\n"
            "target_compile_definitions(app PRIVATE EXTRA=${extra})\n",
            "file(SIZE ${CMAKE_SOURCE_DIR}/lib/a.c size)\n"
            "target_compile_definitions(parts PRIVATE EXTRA=${size})\n",
            "configure_file(data/extra.txt configured.txt)\n",
        ),
        sources="../",
        library="libparts.a",
        takes_shell=False,
    )


def _meson(rules, number):
    def variable(target):
        return "made_" + target.replace(".", "_")

    def stage(name, *first):
        return "".join(
            f"{variable(rule.target)} = custom_target('{variable(rule.target)}', "
            f"output: '{rule.target}', command: {rule.command.split()}, build_by_default: true, "
            f"depends: [{', '.join([*first, *map(variable, rule.needs)])}])\n"
            for rule in rules
            if rule.when == name
        )

    # Only a header among a target's sources is sure to be made before its compiles.
    before = ", ".join(map(variable, _targets(rules, "before").split()))
    return f"""\
project('app', 'c')
flags = {["-Wall", "-I.", *_includes("../").split()]}
extras = run_command('sh', '-c', 'ls extra/*.c', check: false).stdout().split()
{stage("before")}{stage("beside")}\
ready = custom_target('ready', output: 'ready.h', command: ['touch', 'ready.h'],
    depends: [{before}])
parts = static_library('parts', 'lib/a.c', 'lib/b.c', ready, c_args: flags)
app = executable('app', 'src/main.c', extras, ready, link_with: parts,
    link_args: {_LINK.split()}, c_args: flags + ['-DSCRIPT={number}'])
{stage("after", "app")}"""


def _meson_with(*flags):
    argv = ("meson", "setup", "out", "--buildtype=plain", *flags, "&&", "ninja", "-C", "out")
    return Invocation(argv, exhaustive=(*argv, "-k0"))


def _automake(rules, number):
    """make reads this file, not automake, so the generated files need not follow its edits."""
    return f"""\
EXTRAS = $(patsubst %.c,%.o,$(sort $(wildcard extra/*.c)))
.PHONY: before others
before: {_targets(rules, "before")}
others: {_targets(rules, "beside", "after")}
app: $(EXTRAS)
INCLUDED = {_includes("")}
{_make_rules(rules)}src/main.o: INCLUDED += -DSCRIPT={number}
"""


_CONFIGURE_AC = """\
AC_INIT([app], [1])
AC_CONFIG_AUX_DIR([aux])
AM_INIT_AUTOMAKE([foreign subdir-objects])
AM_MAINTAINER_MODE
LT_INIT([disable-static])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
"""
_MAKEFILE_AM = """\
AM_CPPFLAGS = -Wall $(INCLUDED)
BUILT_SOURCES = before
lib_LTLIBRARIES = libparts.la
libparts_la_SOURCES = lib/a.c lib/b.c
bin_PROGRAMS = app
app_SOURCES = src/main.c
app_LDADD = $(EXTRAS) libparts.la
all-local: others
-include rules.mk
"""


@functools.cache
def _release():
    """What a release's tarball holds. Making it takes seconds."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "configure.ac").write_text(_CONFIGURE_AC)
        Path(folder, "Makefile.am").write_text(_MAKEFILE_AM)
        argv = ["autoreconf", "--install"]
        subprocess.run(argv, cwd=folder, env={"PATH": SYSTEM_PATH}, check=True, capture_output=True)
        made = contents(Path(folder)).items()
    return {name: file.content.decode() for name, file in made if "autom4te" not in name}


def _configure_with(flags):
    argv = ("./configure", f"CFLAGS={flags}", "&&", "make")
    return Invocation((*argv, "-j2"), exhaustive=(*argv, "-k"))


SYSTEMS = {
    "make": System("Makefile", _make, _MAKES, options=_MAKE_OPTIONS),
    "recursive": System(
        "Makefile",
        _recursive_make,
        _MAKES,
        _folder_makefiles,
        options=("MAKEFLAGS += -s -w\n", "export CFLAGS += -DEXTRA=$(shell cat data/extra.txt)\n"),
    ),
    "shell": System(
        "build.sh",
        _shell,
        (
            Invocation(("./build.sh",)),
            Invocation(("bash", "build.sh", "together")),
            Invocation(("sh", "build.sh", "&&", "cp", "app", "app.copy"), (("CFLAGS", "-O1"),)),
        ),
        options=("cksum lib/libparts.a > sums.txt\n", "rm lib/a.o lib/b.o\n"),
    ),
    "cmake-make": _cmake_with("Unix Makefiles", "-k"),
    "cmake-ninja": _cmake_with("Ninja", "-k0"),
    "meson": System(
        "meson.build",
        _meson,
        (_meson_with(), _meson_with("-Dc_args=-Os")),
        options=(
            "configure_file(output: 'size.h', "
            "configuration: {'SIZE': import('fs').size('lib/a.c')})\n",
            "configure_file(input: 'data/extra.txt', output: 'configured.txt', copy: true)\n",
        ),
        sources="../",
        library="libparts.a",
        takes_shell=False,
    ),
    "automake": System(
        "rules.mk",
        _automake,
        (_configure_with("-O0"), _configure_with("-Os")),
        _release,
        library="lib/.libs/a.o lib/.libs/b.o",
        program=".libs/app",
    ),
}
