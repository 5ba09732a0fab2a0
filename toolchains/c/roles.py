"""The roles of C tools in a build that also runs cargo, and their files of mere bookkeeping."""

import re

from toolchains.c.compilers import is_compiler
from toolchains.records import Role

_DERIVERS = r"(?:.+-)?(?:ar|ranlib|as|ld(?:\.\w+)?|strip|objcopy|windres)(?:-\d+)?"
_COPIERS = frozenset({"cp", "install", "chmod", "ccache"})
_SHELLS = frozenset({"sh", "dash", "bash", "test", "[", "configure"})
_DRIVERS = frozenset({"ninja", "ninja-build", "samu"})
_BOOKKEEPING_ENDINGS = (
    *(".d", ".Po", ".Plo", ".Tpo", ".rsp", "/.ninja_deps", "/.ninja_log", "/.ninja_lock"),
    *("/compiler_depend.make", "/compiler_depend.internal", "/depend.make", "/depend.internal"),
    *("/C.includecache", "/CXX.includecache", "/cmake.check_cache"),
)


def role_of(argv: tuple[str, ...]) -> Role | None:
    name = argv[0].rpartition("/")[2] if argv else ""
    if name in ("make", "gmake"):
        return "make"
    if name in _DRIVERS or (name, *argv[1:2]) in (("cmake", "--build"), ("meson", "compile")):
        return "driver"
    if is_compiler(name) or name in _COPIERS or re.fullmatch(_DERIVERS, name):
        return "compiler"
    return "shell" if name in _SHELLS else None


def is_bookkeeping(path: str) -> bool:
    return path.endswith(_BOOKKEEPING_ENDINGS) or "/CMakeFiles/Progress" in path
