"""What an ecosystem fills in for its test runners, and what reading a run gives."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from toolchains.records import Steps, ToolchainError

Step = tuple[str, ...]
Verdict = Literal["passed", "failed", "skipped"]
REPORT_NAME = "cachesvc-tests.xml"  # of the JUnit report that a runner is asked for


class Case(NamedTuple):
    """One test. What a failure's report leaves out is looked for in its `text`."""

    name: str
    verdict: Verdict
    text: str = ""  # what it printed
    message: str = ""  # the runner's, which may be only how the program ended
    file: str | None = None
    line: int | None = None
    folder: str = ""  # the end of the path of the folder that its file names start from


class Reading(NamedTuple):
    passed: int
    skipped: int
    failures: tuple[Case, ...]

    @staticmethod
    def of(cases: Iterable[Case]) -> "Reading":
        every = list(cases)
        verdicts = [case.verdict for case in every]
        failures = tuple(case for case in every if case.verdict == "failed")
        return Reading(verdicts.count("passed"), verdicts.count("skipped"), failures)


def total(readings: Iterable[Reading | None]) -> Reading | None:
    """None if nothing could be read."""
    read = [each for each in readings if each]
    failures = tuple(case for each in read for case in each.failures)
    passed, skipped = sum(each.passed for each in read), sum(each.skipped for each in read)
    return Reading(passed, skipped, failures) if read else None


class Folder(NamedTuple):
    """The sources, by their paths from the folder where the command runs."""

    names: Collection[str]
    read: Callable[[str], bytes]
    files: Callable[[], list[str]]


class Run(NamedTuple):
    """What a test command left."""

    log: str
    made: Sequence[str]  # the files of the workspace that are no sources
    read: Callable[[str], str]  # one of those


class Testing(NamedTuple):
    """All that is particular to an ecosystem's test runners."""

    # From the build's steps and its folder: the command that runs its tests.
    detect: Callable[[Steps, Folder], Step | None]
    is_runner: Callable[[Step], bool]
    # A runner's step, asked for its report, and for only the tests of a name if one is given.
    prepare: Callable[[Step, str, Folder], Step]
    read: Callable[[Run], Reading | None]  # None if none of its runners has reported


def program(step: Step) -> str:
    return step[0].rpartition("/")[2]


def has_option(step: Step, *names: str) -> bool:
    return any(word.partition("=")[0] in names for word in step)


def with_words(step: Step, *words: str) -> Step:
    """They go before a `--`, after which the words are another program's."""
    end = step.index("--") if "--" in step else len(step)
    return (*step[:end], *words, *step[end:])


def cannot_filter(what: str) -> ToolchainError:
    return ToolchainError(
        "cannot_filter",
        f"cachesvc knows no way to pick tests by name for {what}.",
        "Leave the filter out, and give a test command that picks them.",
    )
