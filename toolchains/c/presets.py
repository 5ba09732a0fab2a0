"""The choices of compiler and platform that `--toolchain` names."""

import os
from typing import Literal

from toolchains.c.compilers import CONFIGURERS
from toolchains.records import (
    DEPENDENCIES,
    PRESET_FILES,
    Architecture,
    BinaryFormat,
    Fetch,
    Preset,
    Steps,
)

_System = Literal["Linux", "Windows", "Darwin"]  # as CMAKE_SYSTEM_NAME spells it
_CROSS_FILE = "meson.ini"
_ZIG_SEED = f"{DEPENDENCIES}/zig"
# zig compiles its run-time library on first use, which takes longer than most builds. Each build
# starts from a copy of a cache that has it. Unlike other compilers, it sanitizes by default.
_ZIG = """#!/bin/sh
export ZIG_GLOBAL_CACHE_DIR=/tmp/zig ZIG_LOCAL_CACHE_DIR=/tmp/zig
flock /tmp/zig.lock sh -c 'test -d /tmp/zig || cp -a "$ZIG_SEED" /tmp/zig'
exec zig {} "$@"
"""


def _cross(
    triple: str,
    system: _System,
    cpu: Architecture,
    binary_format: BinaryFormat,
    required: str,
    **variables: str,
) -> Preset:
    tools = {"CC": "gcc", "CXX": "g++", "AR": "ar", "RANLIB": "ranlib", "STRIP": "strip"}
    machine = f"system = '{system.lower()}'\ncpu_family = '{cpu}'\ncpu = '{cpu}'\nendian = 'little'"
    processor = {("Windows", "x86_64"): "AMD64", ("Darwin", "aarch64"): "arm64"}.get((system, cpu))
    return Preset(
        # configure reads host_alias as --host.
        {name: f"{triple}-{tool}" for name, tool in tools.items()}
        | {"host_alias": triple, **variables},
        (required,),
        (f"-DCMAKE_SYSTEM_NAME={system}", f"-DCMAKE_SYSTEM_PROCESSOR={processor or cpu}"),
        {_CROSS_FILE: f"[host_machine]\n{machine}\n"},
        (binary_format, cpu),
    )


def _gnu(
    triple: str, system: _System, cpu: Architecture, binary_format: BinaryFormat, **variables: str
) -> Preset:
    return _cross(triple, system, cpu, binary_format, f"{triple}-gcc", **variables)


def _zig(cpu: Architecture) -> Preset:
    triple, flags = f"{cpu}-apple-darwin", f"-target {cpu}-macos -fno-sanitize=undefined"
    names = {"CC": f"{triple}-cc", "CXX": f"{triple}-c++", "AR": "ar", "RANLIB": "ranlib"}
    preset = _cross(
        triple, "Darwin", cpu, "macho", "zig", **names, STRIP="true", ZIG_SEED=_ZIG_SEED
    )
    scripts = {
        names["CC"]: _ZIG.format(f"cc {flags}"),
        names["CXX"]: _ZIG.format(f"c++ {flags}"),
        # Makefiles call these by name, and the host's cannot index Mach-O objects.
        "ar": _ZIG.format("ar --format=darwin"),
        "ranlib": _ZIG.format("ranlib"),
        # CMake insists on one, and runs it only to install.
        "install_name_tool": "#!/bin/sh\necho 'zig has no install_name_tool' >&2\nexit 1\n",
    }
    seed = Fetch(
        "zig",
        "",
        (),
        (),
        lambda _: {_ZIG_SEED: "cache"},
        tools=("zig",),
        made_up=lambda _: {"main.c": b"int main(void) { return 0; }\n"},
        install=tuple(("zig", "cc", *flags.split(), level, "main.c") for level in ("-O0", "-O2")),
        environment=dict.fromkeys(
            ("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), "/workspace/cache"
        ),
    )
    return preset._replace(files={**preset.files, **scripts}, fetches=(seed,))


_WINDRES = "x86_64-w64-mingw32-windres"
PRESETS = {
    "gcc": Preset({"CC": "gcc", "CXX": "g++"}, ("gcc",)),
    "clang": Preset({"CC": "clang", "CXX": "clang++"}, ("clang",)),
    "mingw-x86_64": _gnu(
        "x86_64-w64-mingw32", "Windows", "x86_64", "pe", RC=_WINDRES, WINDRES=_WINDRES
    ),
    "gcc-aarch64": _gnu("aarch64-linux-gnu", "Linux", "aarch64", "elf"),
    "zig-macos-aarch64": _zig("aarch64"),
    "zig-macos-x86_64": _zig("x86_64"),
}
USUAL_MATRIX = ("gcc", "clang", "mingw-x86_64", "gcc-aarch64", "zig-macos-aarch64")


def preset_environment(steps: Steps, preset: Preset) -> dict[str, str]:
    added = dict(preset.environment)
    if CONFIGURERS.isdisjoint(os.path.basename(step[0]) for step in steps if step):
        # "CC = gcc" in a Makefile beats the environment, but not make's own arguments.
        # AR stays out of this, because Makefiles often keep its flags in it.
        added["GNUMAKEFLAGS"] = f"CC={added['CC']} CXX={added['CXX']}"
    return added


def preset_steps(steps: Steps, preset: Preset) -> Steps:
    return tuple(step + _cross_arguments(step, preset) for step in steps)


def _cross_arguments(step: tuple[str, ...], preset: Preset) -> tuple[str, ...]:
    program = os.path.basename(step[0]) if step else ""
    if program == "cmake" and not {"--build", "--install", "-E", "-P"}.intersection(step):
        has_own = any("CMAKE_SYSTEM_NAME" in word or "toolchain" in word.lower() for word in step)
        return () if has_own else preset.cmake_arguments
    if program == "meson" and step[1:2] == ("setup",) and _CROSS_FILE in preset.files:
        has_own = any(word.startswith("--cross-file") for word in step)
        return () if has_own else ("--cross-file", f"{PRESET_FILES}/{_CROSS_FILE}")
    return ()
