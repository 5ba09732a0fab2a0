"""The tests of Maven and Gradle, which write JUnit XML unasked."""

import re
from collections.abc import Iterator

from toolchains.java import AFTER_FILTER, GRADLE_FILES, stands_for
from toolchains.records import Steps
from toolchains.testing.records import Case, Folder, Reading, Run, Step, Testing, program

_REPORTS = r"(?:(?:surefire|failsafe)-reports|test-results/[^/]+)/TEST-[^/]*\.xml"
_NO_TESTS = (
    r"No tests to run\.|Tests are skipped\.|Task \S*:test NO-SOURCE|No tests found for given"
)
_CHOOSING = {
    "mvn": ("-P", "-D", "-f", "-pl", "--activate-profiles", "--define", "--file", "--projects"),
    "gradle": ("-P", "-D", "-p", "--project-prop", "--system-prop", "--project-dir"),
}
_ALSO_MAKE, _ON_FAILURE = ("-am", "--also-make"), ("-fae", "-ff", "-fn")
_SKIPS = r"skipTests|maven\.test\.skip"
_FRAME = r"\bat (?:\S*/)?([\w.$]+)\.[^.(\s]+\((\w+\.\w+):(\d{1,9})\)"


def _tool(step: Step) -> str:
    return stands_for(step) or program(step)


def _detect(build: Steps, folder: Folder) -> Step | None:
    has_gradle = any(name in folder.names for name in GRADLE_FILES)
    tools = {_tool(step) for step in build}
    if "mvn" in tools or ("pom.xml" in folder.names and "gradle" not in tools):
        return "mvn", "--batch-mode", "--fail-at-end", *_choices(build, "mvn"), "test"
    if has_gradle or "gradle" in tools:
        return "gradle", "--continue", *_choices(build, "gradle"), "test"
    return None


def _choices(build: Steps, tool: str) -> Iterator[str]:
    """The build's options for a project, profile or property, less those that skip tests."""
    words = iter(next((step[1:] for step in reversed(build) if _tool(step) == tool), ()))
    for word in words:
        option = (word, next(words, "")) if word in _CHOOSING[tool] else (word,)
        chooses = word.startswith(_CHOOSING[tool]) or word in _ALSO_MAKE
        if chooses and word not in _ON_FAILURE and not re.search(_SKIPS, "".join(option)):
            yield from option


def _is_runner(step: Step) -> bool:
    goals = {word.rpartition(":")[2] for word in step[1:]}
    return _tool(step) in ("mvn", "gradle") and bool(goals & {"test", "check", "verify"})


def _prepare(step: Step, name: str, _folder: Folder) -> Step:
    if name and _tool(step) == "mvn":
        return *step, f"-Dtest={name}", *AFTER_FILTER
    return (*step, "--tests", name) if name else step


def _read(run: Run) -> Reading | None:
    from toolchains.testing import junit

    none = Reading.of(()) if re.search(_NO_TESTS, run.log) else None
    return junit.reports(run, _REPORTS, _placed) or none


def _placed(case: Case) -> Case:
    """A frame names a class and a bare file, and the class's package is the file's folder."""

    def as_path(frame: re.Match[str]) -> str:
        return "at " + "/".join((*frame[1].split(".")[:-1], f"{frame[2]}:{frame[3]}"))

    message = case.message or case.text.strip().partition("\n")[0]
    return case._replace(text=re.sub(_FRAME, as_path, case.text), message=message)


TESTING = Testing(_detect, _is_runner, _prepare, _read)
