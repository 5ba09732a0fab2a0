"""Says which compilers and helpers a C or C++ build runs, and what each consists of."""

import os
from collections.abc import Mapping

from toolchains.interface import Ask, ToolMounts
from toolchains.path_search import LAUNCHERS
from toolchains.records import Identity, Need, Steps, Tool

_COMPILERS = frozenset({"cc", "c++", "gcc", "g++", "clang", "clang++"})
_MAKES = frozenset({"make", "gmake"})
_AUTOTOOLS = ("autoconf", "autoheader", "automake", "aclocal", "libtoolize")
_BINUTILS = ("as", "ld", "ar", "ranlib")

COMMANDS = _COMPILERS | _MAKES | {"cmake", "ninja", "meson", "autoreconf", "zig", *_AUTOTOOLS}

_TOOL_VARIABLES = (
    *("CC", "CXX", "CPP", "AS", "LD", "AR", "RANLIB", "NM", "STRIP", "OBJCOPY"),
    *("RC", "WINDRES", "PKG_CONFIG", "FC", "F77", "OBJC", "OBJCXX", "CUDACXX", "YACC", "LEX"),
)
FLAG_VARIABLES = frozenset(
    {
        *_TOOL_VARIABLES,
        *("CFLAGS", "CPPFLAGS", "CXXFLAGS", "ASFLAGS", "ARFLAGS", "LDFLAGS", "LDLIBS", "LIBS"),
        *("CC_LD", "CXX_LD", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"),
        *("PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR", "PKG_CONFIG_SYSROOT_DIR"),
        *("CMAKE_BUILD_TYPE", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE", "CMAKE_GENERATOR"),
        *("CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH", "CMAKE_PROGRAM_PATH", "CMAKE_INSTALL_PREFIX"),
        *("FFLAGS", "FCFLAGS", "OBJCFLAGS", "CUDAFLAGS", "YFLAGS", "LFLAGS", "CROSS_COMPILE"),
        *("LD_LIBRARY_PATH", "LD_RUN_PATH", "ACLOCAL_PATH", "CONFIG_SITE", "SOURCE_DATE_EPOCH"),
        "XML_CATALOG_FILES",  # for the generators that any build may run
    }
)
_SETTINGS = {
    **{variable: variable for variable in _TOOL_VARIABLES},
    "CMAKE_C_COMPILER": "CC",
    "CMAKE_CXX_COMPILER": "CXX",
    "CMAKE_AR": "AR",
    "CMAKE_MAKE_PROGRAM": "MAKE",
    "CMAKE_C_COMPILER_LAUNCHER": "LAUNCHER",
    "CMAKE_CXX_COMPILER_LAUNCHER": "LAUNCHER",
}
_DEFAULT_COMPILERS = {"CC": ("cc", "gcc"), "CXX": ("c++", "g++")}
_HELPERS = {
    "cmake": ("make", "ninja"),
    "meson": ("ninja",),
    "autoreconf": _AUTOTOOLS,
    "configure": ("make",),
}
# These fix the compiler from the environment, which a handwritten Makefile may ignore.
CONFIGURERS = frozenset({"cmake", "meson", "configure"})

_MINGW = "x86_64-w64-mingw32"
# What these save cannot be read from a binary, so `report --try` builds with each.
SHRINKING_FLAGS = {
    "optimize_size": ("-Os",),
    "lto": ("-flto",),
    "gc_sections": ("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"),
}
DEBIAN_PACKAGES = {
    **{name: name for name in ("gcc", "g++", "clang", "make", "cmake", "meson", "automake")},
    **dict.fromkeys(("autoreconf", "autoconf", "autoheader"), "autoconf automake libtool"),
    "cc": "gcc",
    "c++": "g++",
    "clang++": "clang",
    "gmake": "make",
    "ninja": "ninja-build",
    "aclocal": "automake",
    "libtoolize": "libtool",
    "aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
    f"{_MINGW}-gcc": "gcc-mingw-w64-x86-64",
    f"{_MINGW}-g++": "g++-mingw-w64-x86-64",
}


def is_compiler(name: str) -> bool:
    """True of gcc, clang++-17 and x86_64-w64-mingw32-gcc-posix; not of gcc-ar or clang-tidy."""
    words = name.split("-")
    while words and (words[-1] in ("posix", "win32") or words[-1].replace(".", "").isdigit()):
        words.pop()
    if not words or words[-1] not in _COMPILERS:
        return False
    return all(word.replace("_", "").replace(".", "").isalnum() for word in words[:-1])


def is_command(name: str) -> bool:
    return name in COMMANDS or is_compiler(name)


def _programs(steps: Steps) -> list[str]:
    return [os.path.basename(step[0]) for step in steps if step]


def needs(steps: Steps, environment: Mapping[str, str]) -> list[Need]:
    """The programs that the steps may run in their turn, compilers first."""
    programs = _programs(steps)
    if all(is_compiler(program) for program in programs):
        return [Need("as"), Need("ld")]
    given = _settings_in(steps)
    chosen = {role for role, _ in given}
    found = [Need(program) for _, value in given for program in _programs_in(value)]
    for variable in _TOOL_VARIABLES:
        if value := environment.get(variable):
            found += [Need(program, variable) for program in _programs_in(value)]
            if CONFIGURERS.intersection(programs):
                chosen.add(variable)
    for role, defaults in _DEFAULT_COMPILERS.items():
        if role not in chosen:
            found += map(Need, defaults)
    for program in programs:
        found += map(Need, _HELPERS.get(program, ()))
    if any("/" in step[0] for step in steps if step) and not CONFIGURERS.intersection(programs):
        found += map(Need, ("make", "cmake", "ninja", "meson"))  # a script may run any of them
    return [*found, *map(Need, _BINUTILS), Need("pkg-config", is_guess=True)]


def _settings_in(steps: Steps) -> list[tuple[str, str]]:
    """The role and value of each argument like CC=clang or -DCMAKE_C_COMPILER:PATH=clang."""
    found = []
    for step in steps:
        for word in step[1:]:
            name, _, value = word.removeprefix("-D").partition("=")
            if value and (role := _SETTINGS.get(name.partition(":")[0])):
                found.append((role, value.replace(";", " ")))
    return found


def _programs_in(value: str) -> list[str]:
    """The programs in a value like "ccache gcc -m32"."""
    if value.startswith("/") and " " in value and os.path.isfile(value):
        return [value]
    words = value.split()
    return words[:2] if words and os.path.basename(words[0]) in LAUNCHERS else words[:1]


def identify(tool: Tool, ask: Ask) -> Identity | None:
    if tool.name == "zig":
        return Identity(f"zig {ask(tool.path, 'version')}", ())
    if not is_command(tool.name):
        return None
    text = ask(tool.path, "--version")
    version = text.partition("\n")[0]
    if not is_compiler(tool.name):
        return Identity(version, ())
    # The name does not tell the family: cc may be either.
    parts = ("ld",) if "clang" in text else ("cc1", "cc1plus", "collect2", "lto1", "as", "ld")
    files = (ask(tool.path, f"-print-prog-name={part}") for part in parts)
    return Identity(version, tuple(file for file in files if file))


def mounts(tool: Tool, real_path: str) -> ToolMounts:
    """zig's own archives and its wheel keep its library beside it."""
    return ToolMounts((f"{os.path.dirname(real_path)}/lib",) if tool.name == "zig" else ())
