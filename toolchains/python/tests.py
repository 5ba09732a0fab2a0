"""pytest, from the caller's own Python, and the text of unittest."""

import re

from toolchains.python import stands_for
from toolchains.records import Steps
from toolchains.testing.records import (
    REPORT_NAME,
    Case,
    Folder,
    Reading,
    Run,
    Step,
    Testing,
    has_option,
    program,
    total,
    with_words,
)

_REPORT = f"pytest-{REPORT_NAME}"
_SETTINGS = ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_TOTALS = r"(?m)^(?:=+ )?((?:\d+ \w+, )*\d+ \w+|no tests ran) in [\d.]+s(?: \(.*\))?(?: =+)?$"


def _detect(_build: Steps, folder: Folder) -> Step | None:
    if not any(re.search(r"(^|/)(test_[^/]*|[^/]*_test)\.py$", path) for path in folder.files()):
        return None
    # Nothing installs the package, so one that lies in src/ has to be put on the path.
    is_set = any(b"pythonpath" in folder.read(name) for name in _SETTINGS)
    path = ("-o", "pythonpath=src") if "src" in folder.names and not is_set else ()
    # A wheel's build leaves a second copy of the tests there.
    copies = () if "build" in folder.names else ("--ignore=build",)
    return "python3", "-m", "pytest", *path, *copies


def _is_runner(step: Step) -> bool:
    return (stands_for(step) or program(step)) == "pytest"


def _prepare(step: Step, name: str, _folder: Folder) -> Step:
    report = () if has_option(step, "--junitxml", "--junit-xml") else (f"--junitxml={_REPORT}",)
    return with_words(step, *report, *(("-k", name) if name else ()))


def _read(run: Run) -> Reading | None:
    from toolchains.testing import junit

    pytest = junit.reports(run, _REPORT, _placed) or _pytest_text(run.log) or _crash(run.log)
    absent = Reading.of(()) if re.search(r"(?m): No module named pytest$", run.log) else None
    return total((pytest, _unittest(run.log), absent))


def _placed(case: Case) -> Case:
    """A traceback ends with the innermost frame, so the last one in the project is the place."""
    places = re.findall(r"(?m)^([^\s/.][^\s:]*\.py):(\d{1,9}):(?: |$)", case.text)
    if case.message in ("", "collection failure"):
        case = case._replace(message=" ".join(re.findall(r"(?m)^E +(.*)", case.text)[-1:]))
    return case._replace(file=places[-1][0], line=int(places[-1][1])) if places else case


def _pytest_text(log: str) -> Reading | None:
    """Of a pytest that a script ran."""
    if not (totals := " ".join(re.findall(_TOTALS, log))):
        return None

    def count(words: str) -> int:
        return sum(map(int, re.findall(rf"(\d{{1,9}}) (?:{words})", totals)))

    parts = re.split(r"(?m)^_+ (\S.*?) _+$", log.partition(" short test summary info ")[0])[1:]
    cases = (Case(name, "failed", text) for name, text in zip(parts[::2], parts[1::2], strict=True))
    failures = [*map(_placed, cases)][: count("failed|error")]
    failures += [Case("pytest", "failed")] * min(count("failed|error") - len(failures), 10_000)
    return Reading(count("passed|xpassed"), count("skipped|xfailed"), tuple(failures))


def _crash(log: str) -> Reading | None:
    """Python's fault handler prints the stack, innermost first."""
    found = re.search(
        r'(Fatal Python error: .*)\n(?s:.*?)File "([^/].*)", line (\d+) in (test\w*)', log
    )
    return found and Reading.of([Case(found[4], "failed", "", found[1], found[2], int(found[3]))])


def _unittest(log: str) -> Reading | None:
    runs = re.findall(r"(?m)^Ran (\d{1,9}) tests? in [\d.]+s\n\n(.*)", log)
    parts = re.findall(r"(?ms)^={70}\n(?:FAIL|ERROR): (\S+).*?^-{70}\n(.*?)(?=^[=-]{70})", log)
    skipped = sum(int(n) for _, end in runs for n in re.findall(r"skipped=(\d{1,9})", end))
    passed = max(0, sum(int(count) for count, _ in runs) - skipped - len(parts))
    failures = tuple(Case(name, "failed", text) for name, text in parts)
    return Reading(passed, skipped, failures) if runs else None


TESTING = Testing(_detect, _is_runner, _prepare, _read)
