"""Rust: cargo and rustc, from the system or behind rustup."""

import re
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
    Tools,
)
from toolchains.records import Identity, Recipe, Role, Tool, Use

if TYPE_CHECKING:
    from toolchains.log_parser import LogParser
    from toolchains.testing.records import Testing

COMMANDS = frozenset({"cargo", "rustc"})
_FLAG_VARIABLES = frozenset(
    {
        *("RUSTFLAGS", "RUSTDOCFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CARGO_BUILD_RUSTFLAGS"),
        *("CARGO_BUILD_TARGET", "CARGO_INCREMENTAL", "CARGO_PROFILE_", "RUSTC_BOOTSTRAP"),
        *("CC_", "CXX_", "CFLAGS_", "CXXFLAGS_", "AR_", "OPENSSL_DIR", "OPENSSL_STATIC"),
    }
)


def _identify(tool: Tool, ask: Ask) -> Identity | None:
    return Identity(ask(tool.path, "--version"), ()) if tool.name in COMMANDS else None


def _resolve_shim(path: str, root: str) -> str | None:
    from toolchains.rust.rustup import resolve_shim

    return resolve_shim(path, root)


def _role_of(argv: tuple[str, ...]) -> Role | None:
    name = argv[0].rpartition("/")[2] if argv else ""
    if name in ("cargo", "cargo-clippy"):
        return "relinker"
    return "compiler" if name in ("rustc", "clippy-driver") else None


def _is_bookkeeping(path: str) -> bool:
    """rustc checks each part of its incremental state against the sources before using it."""
    return "/incremental/" in path and bool(re.search(r"/incremental/\w+-[0-9a-z]{10,}(/|$)", path))


def _recipes(names: Collection[str], *_: object) -> list[Recipe]:
    return [Recipe("Cargo", (("cargo", "build"),))] if "Cargo.toml" in names else []


def _use(task: Task) -> Use:
    from toolchains.rust.use import use

    return use(task)


def _intermediates(made: Collection[str], is_source: Callable[[str], bool]) -> set[str]:
    from toolchains.rust.intermediates import intermediates

    return intermediates(made, is_source)


def _log_parser() -> "LogParser":
    from toolchains.rust.diagnostics import PARSER

    return PARSER


def _testing() -> "Testing":
    from toolchains.rust.tests import TESTING

    return TESTING


ECOSYSTEM = Ecosystem(
    name="rust",
    commands=Commands(COMMANDS, COMMANDS.__contains__),
    detection=Detection(
        _recipes,
        manifests=("Cargo.toml",),
        script_pattern=rb"(?i)\b(?:cargo|rustc|corrosion|maturin|setuptools[-_]rust)\b",
    ),
    tools=Tools({"cargo": "cargo", "rustc": "rustc"}, _identify, resolve_shim=_resolve_shim),
    setup=Setup(_FLAG_VARIABLES, _use),
    log_parser=_log_parser,
    testing=_testing,
    intermediates=_intermediates,
    reuse=Reuse(_role_of, _is_bookkeeping),
    lockfiles=Lockfiles(("Cargo.lock",), "Cargo.toml"),
)
