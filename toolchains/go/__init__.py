"""Go: modules, workspaces and vendor folders, with or without cgo."""

import os
import posixpath
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from toolchains.interface import (
    Ask,
    Commands,
    Detection,
    Ecosystem,
    Lockfiles,
    Reuse,
    Setup,
    Task,
    ToolMounts,
    Tools,
)
from toolchains.records import Identity, Recipe, Role, Tool, Use

if TYPE_CHECKING:
    from toolchains.log_parser import LogParser
    from toolchains.testing.records import Testing

_FLAG_VARIABLES = frozenset(
    {
        *("GOFLAGS", "GOOS", "GOARCH", "GOAMD64", "GOARM", "GOARM64", "GO386", "GOEXPERIMENT"),
        *("CGO_ENABLED", "CGO_CFLAGS", "CGO_CPPFLAGS", "CGO_CXXFLAGS", "CGO_LDFLAGS"),
        *(
            "GOMIPS",
            "GOMIPS64",
            "GOPPC64",
            "GORISCV64",
            "GOWASM",
            "GOFIPS140",
            "GO_EXTLINK_ENABLED",
        ),
        *("CGO_FFLAGS", "CGO_CFLAGS_", "CGO_CPPFLAGS_", "CGO_CXXFLAGS_", "CGO_LDFLAGS_"),
    }
)
_SCRIPT_PATTERN = (
    rb"\bgo\s+(?:build|install|test|run|vet|generate|-C)\b|\$[({]?GO(?:CMD|_EXECUTABLE)?\b"
)


def _recipes(
    names: Collection[str], _finds: Callable[[str], bool], read: Callable[[str], bytes]
) -> list[Recipe]:
    """`go build` throws away the programs of several packages, and with -o refuses a library."""
    folders = ["."] if "go.mod" in names else []
    if "go.work" in names:
        from toolchains.go.manifests import directives

        folders = [words[0] for words in directives(read("go.work"), "use")] or ["."]
    patterns = ("./" + posixpath.normpath(f"{folder}/...") for folder in folders)
    return [Recipe("Go", (("go", "install", *patterns),))] if folders else []


def _mounts(_tool: Tool, real: str) -> ToolMounts:
    root = os.path.dirname(os.path.dirname(real))
    if not os.path.isdir(f"{root}/src/runtime"):
        return ToolMounts()
    # Started through a link, a go that was built with -trimpath may not find its root.
    return ToolMounts((root,), {"GOROOT": root})


def _identify(tool: Tool, ask: Ask) -> Identity | None:
    if tool.name != "go":
        return None
    folder = ask(tool.path, "env", "GOTOOLDIR")
    parts = (f"{folder}/{name}" for name in ("compile", "link", "asm", "cgo") if folder)
    return Identity(ask(tool.path, "version"), tuple(parts))


def _role_of(argv: tuple[str, ...]) -> Role | None:
    return "hasher" if argv and argv[0].rpartition("/")[2] == "go" else None


def _use(task: Task) -> Use:
    from toolchains.go.use import use

    return use(task)


def _log_parser() -> "LogParser":
    from toolchains.go.diagnostics import PARSER

    return PARSER


def _testing() -> "Testing":
    from toolchains.go.tests import TESTING

    return TESTING


ECOSYSTEM = Ecosystem(
    name="go",
    commands=Commands(frozenset({"go"}), lambda name: name == "go"),
    detection=Detection(_recipes, ("go.mod", "go.work"), _SCRIPT_PATTERN),
    tools=Tools({"go": "golang-go"}, _identify, _mounts),
    setup=Setup(_FLAG_VARIABLES, _use),
    log_parser=_log_parser,
    testing=_testing,
    reuse=Reuse(_role_of),
    lockfiles=Lockfiles(("go.mod",), sums="go.sum"),
)
