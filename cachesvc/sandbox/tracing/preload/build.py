"""Compiles the library: `python -m cachesvc.sandbox.tracing.preload.build`.

The package's build hook runs this file alone, so it imports nothing of cachesvc.
"""

import os
import shlex
import subprocess
import sys
import tempfile

FOLDER = os.path.dirname(os.path.abspath(__file__))
_ELF_MACHINES = {"x86_64": 62, "aarch64": 183}  # EM_* of elf.h
_OPTIONS = (
    *("-std=gnu11", "-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-s"),
    # No call may appear that the source does not make, such as strlen or __stack_chk_fail.
    *("-nostdlib", "-ffreestanding", "-fno-builtin", "-fno-stack-protector"),
    "-Wl,--hash-style=both",  # the oldest loaders know only the older table
    # One wrapper calls another directly, even in a program that defines the same name.
    *("-fvisibility=hidden", "-Wl,-Bsymbolic"),
    # Every segment costs each program a mapping as it starts.
    *("-Wl,-z,noexecstack,-z,norelro,-z,noseparate-code,-z,now",),
)


def _commands(machine: str) -> list[list[str]]:
    """The compilers to try, best first."""
    target = f"{machine}-linux-gnu"
    commands = [[f"{target}-gcc"], ["clang", f"--target={target}", "-fuse-ld=lld"]]
    if machine == os.uname().machine:
        commands = [shlex.split(os.environ.get("CC") or "cc"), ["gcc"], ["clang"], *commands]
    # Otherwise atomic operations would call libgcc.
    extra = ["-mno-outline-atomics"] if machine == "aarch64" else []
    return [[*command, *_OPTIONS, *extra] for command in commands]


def compile_library(machine: str, folder: str = FOLDER) -> str:
    """Returns the library's path. Raises OSError with what the compilers said, if none works."""
    path, complaints = os.path.join(folder, f"library-{machine}.so"), ""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        output = os.path.join(scratch, "library.so")
        for command in _commands(machine):
            try:
                words = [*command, os.path.join(FOLDER, "library.c"), "-o", output]
                done = subprocess.run(words, capture_output=True, text=True, errors="replace")
            except OSError:
                continue
            complaints += done.stderr
            if done.returncode == 0 and _is_for(machine, output):
                os.replace(output, path)
                return path
    raise OSError(complaints.strip() or f"there is no C compiler for {machine}")


def _is_for(machine: str, path: str) -> bool:
    with open(path, "rb") as file:
        head = file.read(20)
    return head[:5] == b"\x7fELF\2" and head[18] == _ELF_MACHINES[machine]


def compile_all(folder: str = FOLDER) -> tuple[list[str], str]:
    """The libraries that could be made and, if this machine's is not among them, the reason."""
    paths, reason = [], ""
    for machine in _ELF_MACHINES if sys.platform == "linux" else ():
        try:
            paths.append(compile_library(machine, folder))
        except OSError as error:
            if machine == os.uname().machine:
                reason = f"The tracing library was not compiled, so builds are slower: {error}"
    return paths, reason


if __name__ == "__main__":
    sys.exit(compile_all()[1] or None)
