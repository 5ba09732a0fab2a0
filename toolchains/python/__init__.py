"""Python wheels, built by pip or `build` with whichever backend the project names."""

import os
import posixpath
from collections.abc import Callable, Collection

from toolchains.records import (
    Ask,
    Diagnostic,
    Ecosystem,
    Exposed,
    Identity,
    Origin,
    Recipe,
    Task,
    Tool,
    Use,
)

_MANIFESTS = ("pyproject.toml", "setup.py")
_MODULES = {"pip": "pip", "build": "pyproject-build"}
_COMMANDS = frozenset({"pip", "pip3", "pyproject-build"})
# Without --verbose, pip hides the compiler's warnings.
_WHEEL = ("python3", "-m", "pip", "wheel", "--verbose", "--no-deps", "--wheel-dir", "dist", ".")
_DESCRIBE = (
    "import sys, sysconfig; print('Python', sys.version.split()[0]); "
    "print(*sysconfig.get_config_vars('LIBDIR', 'INSTSONAME'), sep='/')"
)
_PACKAGES = (".whl", ".tar.gz")
_WORK_FOLDERS = ("build", "target", ".eggs")


def _is_interpreter(name: str) -> bool:
    return name.startswith("python") and not name[6:].strip("0123456789.")


def _stands_for(step: tuple[str, ...]) -> str | None:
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
    return [Recipe("pip", (_WHEEL,))] if is_package else []


def _identify(tool: Tool, ask: Ask) -> Identity | None:
    if _is_interpreter(tool.name):
        version, _, library = ask(tool.path, "-I", "-S", "-c", _DESCRIBE).partition("\n")
        return Identity(version, (library,) if ".so" in library else ())
    if tool.name in ("pip", "pip3"):
        words = ask(tool.path, "--version").split()  # pip 24.0 from FOLDER (python 3.12)
        return Identity(" ".join(words[:2] + words[-2:]), ())
    return None


def _expose(_tool: Tool, real: str) -> Exposed:
    """conda's Python has the compiler look for a linker in a folder of its own."""
    prefix = os.path.dirname(os.path.dirname(real))
    return Exposed((f"{prefix}/compiler_compat", f"{prefix}/share/python_compiler_compat"))


def _intermediates(made: Collection[str], sources: Callable[[str], bool]) -> set[str]:
    """A backend's work folders count only once they have been packed."""
    packed = {path for path in made if path.endswith(_PACKAGES)}
    has_wheel = any(path.endswith(".whl") for path in packed)

    def is_scratch(path: str) -> bool:
        *folders, _ = path.split("/")
        return any(
            name == "__pycache__"
            or (has_wheel and name.endswith(".egg-info"))
            or (has_wheel and name in _WORK_FOLDERS and is_package("/".join(folders[:depth])))
            for depth, name in enumerate(folders)
        )

    def is_package(folder: str) -> bool:
        return any(sources(posixpath.join(folder, name)) for name in _MANIFESTS)

    return {path for path in made if path not in packed and is_scratch(path)}


def _use(task: Task) -> Use:
    from toolchains.python.requirements import use

    return use(task, _stands_for)


def _diagnostics(text: str, origin: Origin) -> list[Diagnostic]:
    from toolchains.python.diagnostics import diagnostics

    return diagnostics(text, origin)


def _without_own(text: str) -> str:
    from toolchains.python.diagnostics import without_own

    return without_own(text)


ECOSYSTEM = Ecosystem(
    name="python",
    commands=_COMMANDS,
    flag_variables=frozenset(
        {"LDSHARED", "CMAKE_ARGS", "SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION"}
    ),
    packages={
        **dict.fromkeys(("python", "python3", "pip", "pip3"), "python3-pip"),
        "pyproject-build": "python3-build",
    },
    is_command=_COMMANDS.__contains__,
    stands_for=_stands_for,
    recipes=_recipes,
    manifests=_MANIFESTS,
    mention=rb"(?i)\bpip3?[)}]?\s+wheel\b|\s-m\s+build\b|\bpyproject-build\b",
    use=_use,
    identify=_identify,
    expose=_expose,
    intermediates=_intermediates,
    diagnostics=_diagnostics,
    without_own=_without_own,
)
