"""What a caller asks for, and how it follows the work."""

import os
from collections.abc import Mapping
from typing import NamedTuple

Steps = tuple[tuple[str, ...], ...]


class Request(NamedTuple):
    """One build. What is left empty comes from the target, or is detected."""

    directory: str  # absolute
    steps: Steps = ()
    target: str | None = None
    environment: Mapping[str, str] = {}
    outputs: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    toolchain: str | None = None
    sandbox: str | None = None
    timeout: float | None = None
    clean: bool = False
    restore: bool = True
    dry_run: bool = False


class Observer:
    """Hears of a build as it goes, on the thread that runs it. This one ignores everything."""

    def progress(self, stage: str, message: str) -> None:
        """A slow stage begins: wait, stage, run, store or analyze. A hit has none."""

    def output(self, data: bytes) -> None:
        """The build wrote these bytes, which may end in the middle of a line."""


def new_build_id() -> str:
    return os.urandom(6).hex()
