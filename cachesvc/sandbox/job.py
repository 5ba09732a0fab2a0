"""What a sandbox is asked to run, and what it answers."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from cachesvc.model.result import LimitName
from cachesvc.sandbox.spec import Limits, Mount
from cachesvc.sandbox.steps.journal import Journal
from cachesvc.sandbox.tracing.trace import Trace

Ending = Literal["exited", "timeout", "cancelled", "out_of_memory"]


class Recording(NamedTuple):
    """How to follow a job's Steps. toolchains/programs.py explains the tables."""

    spool: str  # an empty private folder, on the file system of the workspace
    blobs: str  # the folder that holds the effects of stored Steps, by Digest
    emptied_ns: int  # when the workspace last held only sources; a later time is from the clock
    stored_programs: frozenset[str]  # only an exec of one of these is looked up
    ignores_sizes: dict[str, tuple[bytes, ...]]
    time_words: dict[str, tuple[bytes, ...]]
    copies_text: dict[str, str]
    keeps_own_state: tuple[str, ...]
    least_cpu_ns: int  # of a Step whose effects are to be kept
    patches: bool = False  # the job's command is the launcher's


class Job(NamedTuple):
    """Steps to run in order, until one fails."""

    kind: str
    steps: tuple[tuple[str, ...], ...]
    directory: str  # relative to the workspace; "" is its top
    environment: Mapping[str, str]  # all of it, PATH and HOME included
    workspace: str  # the host folder shown at WORKSPACE
    scratch: str  # a host folder whose tmp/ and home/ are shown at /tmp and HOME
    mounts: tuple[Mount, ...]
    hidden: tuple[str, ...]  # host paths that stay unseen even below a mount or /usr
    limits: Limits
    log_path: str  # standard output and error are appended here as they arrive
    trace: bool = False
    network: bool = False  # the host's; only a fetch has it
    image: str = ""  # its digest, if an engine runs it
    preload: bool = True  # tracing may use its library: faster, but easier for a build to deceive
    recording: Recording | None = None  # only if it is traced
    # A second path for the workspace, at which the steps run. Results still speak of WORKSPACE.
    place: str = ""
    read_only: bool = False  # the workspace is
    root: str = ""  # an unpacked image, which is shown in place of the host's system
    steady: str = ""  # under Landlock, the folder below which the container's own paths lie


class Outcome(NamedTuple):
    """How a job ended. None of its processes is alive by now."""

    ending: Ending
    exit_code: int  # of the last step that ran; 128 + N after signal N
    steps_passed: int
    enforced: tuple[LimitName, ...]  # the limits that really held
    log_cut: bool
    trace: Trace | None = None  # only if it is complete
    untraced: str | None = None  # why not, if one was asked for
    journal: Journal | None = None  # if its Steps were followed, however it ended
    refused: tuple[str, ...] = ()  # what it tried in vain under Landlock, and bubblewrap allows
