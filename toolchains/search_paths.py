"""The folders that the caller's own variables send a build to."""

import os
import re
from collections.abc import Iterator, Mapping

from toolchains import interpreters
from toolchains.path_search import is_system

# Each is a list of paths, joined by colons, semicolons or spaces.
_LISTS = frozenset(
    {
        *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH"),
        *("PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR", "PKG_CONFIG_SYSROOT_DIR", "ACLOCAL_PATH"),
        *("CMAKE_PREFIX_PATH", "CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH", "CMAKE_PROGRAM_PATH"),
        *("CMAKE_TOOLCHAIN_FILE", "XML_CATALOG_FILES", "CONFIG_SITE"),
        *interpreters.VARIABLES,
    }
)
_PREFIX_LISTS = ("CMAKE_PREFIX_PATH",)
_WILDCARD = r"/[^/]*[*?].*"  # as in Java's lib/* and Lua's lib/?.lua
# Such a folder may be ~/.gem, which also holds the user's key for publishing.
_GEM_LISTS = ("GEM_HOME", "GEM_PATH")
_GEM_PARTS = ("bin", "extensions", "gems", "plugins", "specifications")
_FLAG = r"(?:^|\s)(?:-[ILB]|-isystem|-idirafter|-iquote|-include|--sysroot=?)\s*(/\S+)"
# A .pc file names the headers and libraries of the prefix that it lies in.
_PKG_CONFIG = r"(.+)/(?:lib(?:32|64)?(?:/[\w-]+-linux-\w+)?|share)/pkgconfig"
_PREFIX_PARTS = ("bin", "include", "lib", "lib32", "lib64", "libexec")
_PACKAGE_DATA = ("pkgconfig", "cmake", "aclocal")


def named_by(variables: Mapping[str, str], home: str) -> set[str]:
    """Those that exist, and that no container shows anyway."""
    paths = set[str]()
    for name, value in variables.items():
        is_list = name in _LISTS
        named = re.split(r"[:; ]", value) + value.split(":") if is_list else []
        named += re.findall(_FLAG, value) if name.endswith(("FLAGS", "LIBS")) else ()
        named += [re.sub(_WILDCARD, "", each) for each in named] if is_list else ()
        if name in _GEM_LISTS:
            named = [f"{each}/{part}" for each in named if each for part in _GEM_PARTS]
        for path in (os.path.normpath(each) for each in named if each.startswith("/")):
            is_prefix = name in _PREFIX_LISTS and path in (home, f"{home}/.local")
            paths.update(_parts_of(path) if is_prefix else (path,))
            if prefix := re.fullmatch(_PKG_CONFIG, path):
                paths.update(_parts_of(prefix[1]))
    return {path for path in paths if os.path.exists(path) and not is_system(path + "/")}


def _parts_of(prefix: str) -> Iterator[str]:
    """Never all of `share`, where ~/.local keeps the user's keys and mail."""
    yield from (f"{prefix}/{part}" for part in _PREFIX_PARTS)
    yield from (f"{prefix}/share/{name}" for name in _PACKAGE_DATA)
