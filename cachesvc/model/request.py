"""What a caller asks for, and how it follows the work."""

import os
from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

Steps = tuple[tuple[str, ...], ...]


class TestRequest(NamedTuple):
    """The tests to run after a build."""

    steps: Steps = ()  # by default the target's, or detected
    filter: str = ""  # picks tests by name, in the runner's own way


class Request(NamedTuple):
    """One build. What is left empty comes from the target, or is detected."""

    directory: str  # absolute
    steps: Steps = ()
    target: str | None = None
    environment: Mapping[str, str] = {}
    outputs: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    toolchain: str | None = None
    image: str | None = None
    sandbox: str | None = None
    timeout: float | None = None
    clean: bool = False
    restore: bool = True
    dry_run: bool = False
    smoke: Steps = ()  # run against the outputs
    stdin: str = ""  # of that command
    smoke_page: str = ""  # opened in a browser
    click: str = ""  # on that page, a text or a selector
    expect_text: str = ""  # on that page, after the click
    extra_flags: tuple[str, ...] = ()  # added to every run of a C or C++ compiler
    test: TestRequest | None = None


class Pushing(NamedTuple):
    """How a build is made whose Entry will be signed. It takes nothing unsigned from the store."""

    signer: str  # the public key
    reuses: bool  # whether it replays the Steps that this key has signed
    # A hostile build can lie to the tracer, more easily through the preloaded library. So one that
    # is not trusted goes without that, and leaves no Steps or workspace.
    is_trusted: bool


Role = Literal["viewer", "builder", "admin"]  # each may do all that those before it may
ROLES: tuple[Role, ...] = get_args(Role)
View = Literal["sections", "symbols", "templates", "units", "packages"]
VIEWS: tuple[View, ...] = get_args(View)

Stage = Literal[
    # Of one build.
    "upload",
    "wait",
    "pull",
    "dispatch",
    "worker",
    "fetch",
    "stage",
    "run",
    "steps",  # told again and again, with the counts so far
    "again",  # what ran so far is given up, with its errors
    "store",
    "analyze",
    "smoke",
    "push",
    # Another build begins: of a matrix's cell, of a ref to prewarm, or to compare with.
    "cell",
    "ref",
    "aside",
]


class Observer:
    """Hears of a build as it goes, on the thread that runs it. This one ignores everything."""

    def progress(self, stage: Stage, message: str) -> None:
        """A slow stage begins, or "steps" has new counts. A local hit has none."""

    def output(self, data: bytes) -> None:
        """The build wrote these bytes, which may end in the middle of a line."""


def new_build_id() -> str:
    return os.urandom(6).hex()
