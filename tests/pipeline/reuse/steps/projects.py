"""Small projects that the scenarios of Steps share."""

SOURCES = {
    "main.c": "int printf(const char *, ...), one(void), two(void);\n"
    'int main(void) { printf("%d\\n", one() + two()); return 0; }\n',
    "one.c": '#include "v.h"\nint one(void) { return V; }\n',
    "two.c": "int two(void) { return 20; }\n",
    "v.h": "#define V 1\n",
}
HEADER = {"v.h": "#define V 2\n"}
TWO = {"two.c": "int two(void) { return 30; }\n"}
BROKEN = {"two.c": "int two(void) { return }\n"}
LINK = "app: main.o one.o two.o\n\t$(CC) -o $@ $^\n"  # no rule names v.h
CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\n"
CMAKE_APP = "add_executable(app main.c one.c two.c)\n"
CMAKE_LIBRARIES = (
    CMAKE + "add_library(one STATIC one.c)\nadd_library(two SHARED two.c)\n"
    "set_target_properties(two PROPERTIES VERSION 1.2 SOVERSION 1)\n"
    "add_executable(app main.c)\ntarget_link_libraries(app one two)\n"
    "add_custom_command(TARGET app POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy app copy)\n"
)
RECURSIVE = {
    "Makefile": "all:\n\t$(MAKE) -C lib\n\tcd src && $(MAKE)\n",
    "lib/Makefile": "CFLAGS = -I..\nlibx.a: one.o ../two.o\n\tar rcs $@ $^\n",
    "lib/one.c": SOURCES["one.c"],
    "src/Makefile": "app: main.o ../lib/libx.a\n\t$(CC) -o $@ $^\n",
    "src/main.c": SOURCES["main.c"],
}
MESON = {
    "meson.build": "project('p', 'c')\none = static_library('one', 'one.c')\n"
    "two = shared_library('two', 'two.c')\nexecutable('app', 'main.c', link_with: [one, two])\n"
}
AUTOMAKE = {
    "configure.ac": "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_PROG_RANLIB\n"
    "AC_CONFIG_HEADERS([config.h])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "Makefile.am": "bin_PROGRAMS = app\napp_SOURCES = main.c two.c\napp_LDADD = libx.a\n"
    "noinst_LIBRARIES = libx.a\nlibx_a_SOURCES = one.c v.h\n",
}
LIBTOOL = {
    "configure.ac": "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\n"
    "LT_INIT([disable-static])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "Makefile.am": "lib_LTLIBRARIES = libx.la\nlibx_la_SOURCES = one.c two.c v.h\n",
}
BUILD_TOOLS = {"make", "gmake", "ninja", "meson"}  # not cmake, which also copies files


def made_with(makefile):
    return SOURCES | {"Makefile": makefile}


def recipe(*lines):
    """A Makefile that runs these one after another."""
    return {"Makefile": "all:\n" + "".join(f"\t{line}\n" for line in lines)}


def script(body):
    """A program that first spends several times the CPU time from which a Step is stored."""
    return f"#!/bin/sh\ni=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done\n{body}\n"


def comment(project):
    """An edit that changes nothing but makes make run again, which leaves only Replay."""
    return {"Makefile": (project / "Makefile").read_text() + "# a comment\n"}
