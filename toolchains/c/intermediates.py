"""Tells the working files of a C or C++ build from its outputs, by their paths alone."""

from collections.abc import Callable, Collection

_FOLDERS = frozenset(
    {
        *("CMakeFiles", ".cmake", "meson-private", "meson-logs", "meson-info"),
        *("meson-uninstalled", "autom4te.cache", ".deps", "__pycache__"),
    }
)
_SUFFIXES = (
    *(".o", ".obj", ".lo", ".d", ".dd", ".gch", ".pch", ".Po", ".Plo", ".Tpo", ".rsp"),
    *(".la", ".lai", ".ninja", "-uninstalled.pc", ".dirstamp", "~"),
)
_NAMES = frozenset(
    {
        *("Makefile", "makefile", "GNUmakefile"),
        *(".ninja_deps", ".ninja_log", ".ninja_lock", ".depend"),
        *("CMakeCache.txt", "cmake_install.cmake", "CTestTestfile.cmake", "install_manifest.txt"),
        *("DartConfiguration.tcl", "CPackConfig.cmake", "CPackSourceConfig.cmake"),
        *("config.log", "config.status", "config.cache", "config.lt", "configure.log"),
    }
)
# What autoreconf and configure add to a project, beside those named above.
_AUTOTOOLS_NAMES = frozenset(
    {
        *("configure", "aclocal.m4", "Makefile.in", "libtool", "ltmain.sh", "INSTALL", "COPYING"),
        *("compile", "depcomp", "missing", "install-sh", "config.guess", "config.sub", "ar-lib"),
        *("test-driver", "ylwrap", "mkinstalldirs", "py-compile", "mdate-sh", "texinfo.tex"),
        *("libtool.m4", "ltoptions.m4", "ltsugar.m4", "ltversion.m4", "lt~obsolete.m4"),
    }
)
_IN_BUILD_FOLDER = frozenset({".gitignore", ".hgignore", "CACHEDIR.TAG", "Testing"})
_FOR_OTHER_TOOLS = (".dwo", ".gcno")  # a debugger and gcov look for these beside the objects
_ALSO_BUILT_BY_HAND = frozenset({"configure", "compile", "missing", "libtool"})


def intermediates(made: Collection[str], is_source: Callable[[str], bool]) -> set[str]:
    paths = set(made)
    build_folders = _folders_holding(paths, ("CMakeCache.txt", "meson-private/coredata.dat"))
    configured = _folders_holding(paths, ("config.status", "aclocal.m4"))
    meson = _folders_holding(paths, ("meson-private/coredata.dat",))
    found = set()
    for path in paths:
        *folders, name = path.split("/")
        if name.endswith(_FOR_OTHER_TOOLS) and not _is_probe(folders):
            continue
        if (
            name in _NAMES
            or name.endswith(_SUFFIXES)
            or not _FOLDERS.isdisjoint(folders)
            or (meson and any(folder.endswith(".p") for folder in folders))
            or (build_folders and _is_bookkeeping(folders, name, build_folders))
            or (configured and _is_from_autotools(path, name, paths, is_source))
            or _is_from_libtool(folders, name)
        ):
            found.add(path)
    # With nothing else to show, as after `cc -c a.c`, the objects are what was asked for.
    others = (path for path in paths - found if not path.endswith(_FOR_OTHER_TOOLS))
    if not any(others) and not build_folders and not configured:
        found -= {path for path in paths if path.endswith((".o", ".obj"))}
    return found


def _folders_holding(paths: set[str], markers: tuple[str, ...]) -> set[str]:
    return {
        path[: -len(marker)].rstrip("/")
        for marker in markers
        for path in paths
        if path == marker or path.endswith(f"/{marker}")
    }


def _is_bookkeeping(folders: list[str], name: str, build_folders: set[str]) -> bool:
    """Scripts in a build folder hold its absolute path; installed ones (lib/cmake/) do not."""
    if name.endswith((".cmake", ".cmake.in")) and "cmake" not in folders:
        return True
    parts = [*folders, name]
    for depth, part in enumerate(parts):
        is_fetched = part == "_deps" and depth + 2 < len(parts)
        is_fetched = is_fetched and not parts[depth + 1].endswith("-build")
        if (part in _IN_BUILD_FOLDER or is_fetched) and "/".join(parts[:depth]) in build_folders:
            return True
    return False


def _is_from_autotools(
    path: str, name: str, paths: set[str], is_source: Callable[[str], bool]
) -> bool:
    if name in _AUTOTOOLS_NAMES:
        return not (name in _ALSO_BUILT_BY_HAND and f"{path}.o" in paths)
    if name.startswith("stamp-h") or name.endswith((".h.in", ".hin", ".mk", ".mak")):
        return True
    # config.h records the container's checks, and would shadow a native out-of-tree build's.
    # Other headers made from templates, such as a library's version header, are outputs.
    has_template = any(is_source(p) or p in paths for p in (f"{path}.in", f"{path[:-2]}.hin"))
    return name == "config.h" or (name.endswith("config.h") and has_template and "/" not in path)


def _is_from_libtool(folders: list[str], name: str) -> bool:
    is_own = name.startswith("lt-") or name.endswith((".ver", ".exp", "_ltshwrapper"))
    return folders[-1:] == [".libs"] and is_own


def _is_probe(folders: list[str]) -> bool:
    """CMake and Meson compile small programs with the project's flags, to try the compiler."""
    return "meson-private" in folders or any(each.startswith("CompilerId") for each in folders)
