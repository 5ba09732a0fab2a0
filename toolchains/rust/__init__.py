"""Rust: cargo and rustc, from the system or behind rustup."""

import posixpath
import re
from collections.abc import Callable, Collection

from toolchains.places import upwards
from toolchains.records import Ask, Ecosystem, Identity, Need, Recipe, Role, Task, Tool, Use
from toolchains.rust.crates import HOME, fetch_for, locked_folder, package_folders
from toolchains.rust.diagnostics import diagnostics_in, without_own
from toolchains.rust.rustup import COMMANDS, behind_shim, pinned_folders, plus_word


def _use(task: Task) -> Use:
    pinned = pinned_folders(task)
    steps = tuple((s[0], *s[2:]) if pinned and plus_word(s) else s for s in task.steps)
    use = Use(
        needs=(Need("cargo"), Need("rustc")),
        environment={"CARGO_NET_OFFLINE": "true"},
        steps=steps if steps != task.steps else (),
        path_first=pinned,
    )
    if task.is_direct and not any(posixpath.basename(step[0]) == "cargo" for step in steps):
        return use._replace(needs=())
    folders = (locked_folder(task.sources, folder) for folder in package_folders(task))
    locked = sorted({folder for folder in folders if folder is not None})
    if not locked:
        return use
    # The variable overrides a mirror that the project's own settings name.
    home = {"CARGO_HOME": HOME, "CARGO_SOURCE_CRATES_IO_REPLACE_WITH": "fetched"}
    return use._replace(
        environment={**use.environment, **home}, fetches=(fetch_for(task.sources, locked),)
    )


def _identify(tool: Tool, ask: Ask) -> Identity | None:
    return Identity(ask(tool.path, "--version"), ()) if tool.name in COMMANDS else None


def _intermediates(made: Collection[str], _sources: Callable[[str], bool]) -> set[str]:
    """Of a profile's folder, all but what cargo links to the top of it or of its examples."""
    profiles = {path.removesuffix(".cargo-lock") for path in made if path.endswith("/.cargo-lock")}
    if not profiles:
        return set()
    found = set()
    for path in made:
        if posixpath.basename(path) in ("Cargo.lock", "CACHEDIR.TAG") or re.search(
            r"(?:^|/)(?:\.rust(?:c_info|doc_fingerprint)\.json|\.future-incompat-report\.json)$",
            path,
        ):
            found.add(path)
        elif profile := next((f"{up}/" for up in upwards(path) if f"{up}/" in profiles), None):
            name = path.removeprefix(profile).removeprefix("examples/")
            if "/" in name or name.startswith(".") or re.search(r"-[0-9a-f]{16}\b", name):
                found.add(path)
    return found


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


ECOSYSTEM = Ecosystem(
    name="rust",
    commands=COMMANDS,
    flag_variables=frozenset(
        {
            *("RUSTFLAGS", "RUSTDOCFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CARGO_BUILD_RUSTFLAGS"),
            *("CARGO_BUILD_TARGET", "CARGO_INCREMENTAL"),
        }
    ),
    packages={"cargo": "cargo", "rustc": "rustc"},
    is_command=COMMANDS.__contains__,
    recipes=_recipes,
    identify=_identify,
    intermediates=_intermediates,
    diagnostics=diagnostics_in,
    manifests=("Cargo.toml",),
    mention=rb"(?i)\b(?:cargo|rustc|corrosion|maturin|setuptools[-_]rust)\b",
    use=_use,
    behind_shim=behind_shim,
    without_own=without_own,
    role_of=_role_of,
    is_bookkeeping=_is_bookkeeping,
)
