"""Python wheels, built by pip or `build` with whichever backend the project names."""

import os
import re
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from toolchains.interface import (
    Ask,
    Commands,
    Detection,
    Ecosystem,
    Lockfiles,
    Setup,
    Task,
    ToolMounts,
    Tools,
)
from toolchains.records import Identity, Recipe, Tool, Use

if TYPE_CHECKING:
    from toolchains.log_parser import LogParser
    from toolchains.testing.records import Testing

MANIFESTS = ("pyproject.toml", "setup.py")
_MODULES = {"pip": "pip", "build": "pyproject-build", "pytest": "pytest"}
_COMMANDS = frozenset({"pip", "pip3", "pyproject-build"})
_DEBIAN_PACKAGES = {
    **dict.fromkeys(("python", "python3", "pip", "pip3"), "python3-pip"),
    "pyproject-build": "python3-build",
}
_FLAG_VARIABLES = frozenset(
    {
        *("LDSHARED", "PYTHONPATH", "CMAKE_ARGS", "SKBUILD_", "PDM_BUILD_SCM_VERSION"),
        *("SETUPTOOLS_SCM_PRETEND_VERSION", "SETUPTOOLS_SCM_PRETEND_VERSION_FOR_"),
    }
)
# Without --verbose, pip hides the compiler's warnings.
_WHEEL = ("python3", "-m", "pip", "wheel", "--verbose", "--no-deps", "--wheel-dir", "dist", ".")
# A build file, the backend that runs it, and a line that shows it to be written for that backend.
# A C library with optional bindings looks for Python under a condition, so there it is indented.
_DRIVEN = (
    ("CMakeLists.txt", rb"scikit.build", rb"(?im)^find_package\s*\(\s*(python|pybind11|nanobind)"),
    ("meson.build", rb"mesonpy", rb"(?m)^\w+\s*=\s*import\('python'\)"),
)
_DESCRIBE = (
    "import sys, sysconfig; print('Python', sys.version.split()[0]); "
    "print(*sysconfig.get_config_vars('LIBDIR', 'INSTSONAME'), sep='/')"
)


def _is_interpreter(name: str) -> bool:
    return name.startswith("python") and not name[6:].strip("0123456789.")


def stands_for(step: tuple[str, ...]) -> str | None:
    if len(step) > 2 and step[1] == "-m" and _is_interpreter(step[0]):
        return _MODULES.get(step[2])
    return None


def _recipes(
    names: Collection[str], _finds: Callable[[str], bool], read: Callable[[str], bytes]
) -> list[Recipe]:
    """A pyproject.toml that only configures a linter describes no package."""
    text = read("pyproject.toml") if "pyproject.toml" in names else b""
    tables = (b"build-system", b"[project]", b"[tool.poetry]")
    is_package = "setup.py" in names or any(table in text for table in tables)
    drives = any(
        name in names and re.search(backend, text) and re.search(line, read(name))
        for name, backend, line in _DRIVEN
    )
    return [Recipe("pip", (_WHEEL,), drives_others=drives)] if is_package else []


def _identify(tool: Tool, ask: Ask) -> Identity | None:
    if _is_interpreter(tool.name):
        version, _, library = ask(tool.path, "-I", "-S", "-c", _DESCRIBE).partition("\n")
        return Identity(version, (library,) if ".so" in library else ())
    if tool.name in ("pip", "pip3"):
        words = ask(tool.path, "--version").split()  # pip 24.0 from FOLDER (python 3.12)
        return Identity(" ".join(words[:2] + words[-2:]), ())
    return None


def _mounts(_tool: Tool, real: str) -> ToolMounts:
    """conda's Python has the compiler look for a linker in a folder of its own."""
    prefix = os.path.dirname(os.path.dirname(real))
    return ToolMounts((f"{prefix}/compiler_compat", f"{prefix}/share/python_compiler_compat"))


def _use(task: Task) -> Use:
    from toolchains.python.use import use

    return use(task)


def _intermediates(made: Collection[str], is_source: Callable[[str], bool]) -> set[str]:
    from toolchains.python.intermediates import intermediates

    return intermediates(made, is_source)


def _log_parser() -> "LogParser":
    from toolchains.python.diagnostics import PARSER

    return PARSER


def _testing() -> "Testing":
    from toolchains.python.tests import TESTING

    return TESTING


ECOSYSTEM = Ecosystem(
    name="python",
    commands=Commands(_COMMANDS, _COMMANDS.__contains__, stands_for, ("pytest",)),
    detection=Detection(
        _recipes,
        manifests=MANIFESTS,
        script_pattern=rb"(?i)\bpip3?[)}]?\s+wheel\b|\s-m\s+build\b|\bpyproject-build\b",
    ),
    tools=Tools(_DEBIAN_PACKAGES, _identify, _mounts),
    setup=Setup(_FLAG_VARIABLES, _use),
    log_parser=_log_parser,
    testing=_testing,
    intermediates=_intermediates,
    lockfiles=Lockfiles(
        ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml", "requirements.txt")
    ),
)
