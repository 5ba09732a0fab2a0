"""Finds the toolchain that rustup would run, without running rustup."""

import os
import posixpath
import re

from toolchains.host_files import read_settings, read_version_file
from toolchains.interface import Task
from toolchains.path_search import first_in
from toolchains.project_paths import upwards
from toolchains.records import MAX_QUOTED_NAME, ToolchainError
from toolchains.rust import COMMANDS

_TOOLCHAIN_FILES = ("rust-toolchain", "rust-toolchain.toml")


def _rustup_home() -> str:
    return os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")


def _is_proxy(path: str) -> bool:
    rustup = os.path.join(os.path.dirname(path), "rustup")
    # Where links cannot be made, the proxies are copies.
    return os.path.basename(os.path.realpath(path)) == "rustup" or (
        os.path.isfile(rustup) and os.path.getsize(rustup) == os.path.getsize(path)
    )


def _channel(content: str) -> str:
    """Either file may be TOML. A pattern reads it, to spare a hit the import of tomllib."""
    text = content.lstrip("\ufeff").strip()
    if found := re.search(r"""(?m)^[^#\n]*\b(channel|path)\s*=\s*["']([^"'\n]*)""", text):
        return found[2] if found[1] == "channel" else f"path = {found[2]}"
    return text if re.fullmatch(r"[\w.-]+", text) else ""


def _installed(channel: str) -> str:
    """A checkout chooses the name, so it counts only if rustup has a toolchain of that name."""
    folder = f"{_rustup_home()}/toolchains"
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if name == channel or name.startswith(f"{channel}-{os.uname().machine}-"):
            return os.path.realpath(f"{folder}/{name}/bin")
    raise ToolchainError(
        "tool_missing",
        f"The build asks for the Rust toolchain {channel[:MAX_QUOTED_NAME]!r}, "
        "which rustup has not installed.",
        "Run `rustup toolchain install` for it, or choose another with RUSTUP_TOOLCHAIN.",
    )


def resolve_shim(path: str, root: str) -> str | None:
    """What rustup would run. A pin within the project has come first on PATH already."""
    if not _is_proxy(path):
        return path
    settings = read_settings(f"{_rustup_home()}/settings.toml")
    chosen = dict(re.findall(r"""(?m)^["']?(.+?)["']? = ["'](.*)["']""", settings))
    channel = os.environ.get("RUSTUP_TOOLCHAIN")
    for folder in (f"/{each}" for each in upwards(root[1:])):
        channel = channel or chosen.get(folder)
        channel = channel or _channel(
            "".join(read_version_file(folder, name, root) for name in _TOOLCHAIN_FILES)
        )
    channel = channel or chosen.get("default_toolchain")
    return first_in([_installed(channel)], os.path.basename(path)) if channel else None


def pinned_folders(task: Task) -> tuple[str, ...]:
    """The folder of a toolchain that the command, or a folder below the root, asks rustup for."""
    channels = [word[1:] for step in task.steps if (word := toolchain_argument(step))]
    channels += filter(None, [task.environment.get("RUSTUP_TOOLCHAIN")])
    if not os.environ.get("RUSTUP_TOOLCHAIN"):
        pins = (
            f"{up}/{name}" for up in upwards(task.folders[0]) if up for name in _TOOLCHAIN_FILES
        )
        channels += filter(None, (_channel(os.fsdecode(task.sources.read(path))) for path in pins))
    cargo = channels and first_in((p for p in os.get_exec_path() if p[:1] == "/"), "cargo")
    return (_installed(channels[0]),) if cargo and _is_proxy(cargo) else ()


def toolchain_argument(step: tuple[str, ...]) -> str | None:
    """The +nightly of `cargo +nightly build`."""
    is_ours = posixpath.basename(step[0]) in COMMANDS
    return step[1] if is_ours and step[1:] and step[1].startswith("+") else None
