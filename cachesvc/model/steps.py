"""What became of the Steps of a build: which were reused, which ran, and why."""

from typing import Literal, NamedTuple

StepOutcome = Literal["ran", "reused"]
StepReason = Literal["new", "input_changed", "outside_changed", "damaged", "clean"]


class StepCounts(NamedTuple):
    reused: int
    ran: int

    def in_words(self) -> str:
        return f"{self.reused:,} Step{'' if self.reused == 1 else 's'} reused, {self.ran:,} ran"


class UsedSteps(NamedTuple):
    """The stored Steps that a build made or replayed, in the order in which they began."""

    salt: str = ""  # of their keys
    steps: tuple[tuple[str, str, str], ...] = ()  # each a key, a program and a name
    missed: tuple[str, ...] = ()  # paths of the host that it looked for, and was not shown


class StepReport(NamedTuple):
    """One Step of a build. `command` and `changed` are the user's text."""

    command: str
    outcome: StepOutcome
    reason: StepReason | None  # why it ran
    changed: tuple[str, ...]
    duration_ms: int
    not_stored: str | None = None  # why not, as a clause: "it read a pipe from outside itself"
    start_ms: int | None = (
        None  # after the first Step's start; None for one that a Patch left alone
    )
    children: int = 0  # the Steps that it started, whose time is part of its own
