"""What each process of a C or C++ build is for, and which files are only a build tool's memory."""

import re

from toolchains.c.compilers import is_compiler
from toolchains.records import Role

_DERIVERS = r"(?:.+-)?(?:ar|ranlib|as|ld(?:\.\w+)?|strip|objcopy|windres)(?:-\d+)?"
_COPIERS = frozenset({"cp", "install", "chmod", "ccache"})
_SHELLS = frozenset({"sh", "dash", "bash", "test", "[", "configure"})
_CHORES = frozenset({"rm", "ln", "mkdir", "touch"})
# With no other options these tell names, as a shell's wildcard does, and neither sizes nor times.
_LISTERS = {
    "ls": frozenset({"-1", "-d"}),
    "find": frozenset(
        {"-name", "-iname", "-path", "-type", "-maxdepth", "-mindepth", "-prune", "-print"}
        | {"-o", "-or", "-a", "-and", "-not", "-L"}
    ),
}
_MESON_ROLES: dict[str, Role] = {"compile": "driver", "setup": "configure"}
_CMAKE_DRIVING = frozenset({"cmake_link_script", "cmake_depends", "cmake_echo_color"})
_CMAKE_CHORES = frozenset({"rm", "remove", "make_directory", "create_symlink", "touch"})
_BOOKKEEPING_ENDINGS = (
    *(".d", ".Po", ".Plo", ".Tpo", ".rsp", "/.ninja_deps", "/.ninja_log", "/.ninja_lock"),
    *("/compiler_depend.make", "/compiler_depend.internal", "/depend.make", "/depend.internal"),
    *("/C.includecache", "/CXX.includecache", "/cmake.check_cache"),
)


def role_of(argv: tuple[str, ...]) -> Role | None:
    name = argv[0].rpartition("/")[2] if argv else ""
    if name in ("make", "gmake"):
        return "make"
    if name in ("ninja", "ninja-build", "samu"):
        return "driver"
    if name == "cmake":
        return _cmake_role(argv[1:])
    if name == "meson":
        if argv[1:3] == ("--internal", "symbolextractor"):
            return "compiler"
        return _MESON_ROLES.get("".join(argv[1:2]))
    if is_compiler(name) or name in _COPIERS or re.fullmatch(_DERIVERS, name):
        return "compiler"
    if name == "mv":
        return "mover"
    if name in _LISTERS and all(w in _LISTERS[name] for w in argv[1:] if w.startswith("-")):
        return "shell"
    return "shell" if name in _SHELLS else "chore" if name in _CHORES else None


def _cmake_role(words: tuple[str, ...]) -> Role | None:
    if words[:1] == ("-E",):
        command = "".join(words[1:2])
        if command in _CMAKE_DRIVING or command.startswith("cmake_progress"):
            return "driver"
        if command in ("copy", "copy_if_different", "touch_nocreate"):
            return "compiler"
        return "chore" if command in _CMAKE_CHORES or command.startswith("cmake_symlink_") else None
    if "-P" in words:
        return "driver" if words[-1].endswith("/cmake_clean_target.cmake") else None
    return "driver" if "--build" in words or "--check-build-system" in words else "configure"


def is_bookkeeping(path: str) -> bool:
    return path.endswith(_BOOKKEEPING_ENDINGS) or "/CMakeFiles/Progress" in path
