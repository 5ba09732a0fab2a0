"""CTest, `meson test`, and the `check` or `test` target of a Makefile."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

from toolchains.c import cmake_presets
from toolchains.c.systems import MAKEFILES, value_of
from toolchains.records import Steps
from toolchains.testing.records import (
    REPORT_NAME,
    Case,
    Folder,
    Reading,
    Run,
    Step,
    Testing,
    Verdict,
    cannot_filter,
    has_option,
    program,
    total,
    with_words,
)

_MAKES = ("make", "gmake")
_CTEST_REPORT = f"Testing/ctest-{REPORT_NAME}"
_CTEST_LINE = r"(?m)^ *\d+/\d+ +Test +#\d+: (.+?) \.*(?: +|\*\*\*|(?<=\.))(\w.*?) +[\d.]+ sec$"
_CTEST_NONE = "No tests were found!!!|No test configuration file found!"
_PASSES = ("OK", "EXPECTEDFAIL", "PASS", "XFAIL")  # in the words of meson and automake


def _detect(build: Steps, folder: Folder) -> Step | None:
    for step in reversed(build):
        if program(step) == "cmake" and "-E" not in step:
            if has_option(step, "--preset"):
                return cmake_presets.test_command(build, step, folder)
            return "ctest", "--test-dir", value_of(step, "--build") or value_of(step, "-B") or "."
        if program(step) == "meson" and "setup" in step:
            return "meson", "test", "-C", _meson_folder(build, step)
    made = next((step for step in reversed(build) if program(step) in _MAKES), ("make",))
    inner = value_of(made, "-C") or "."
    names = [value_of(made, "-f")] if value_of(made, "-f") else [*MAKEFILES, "Makefile.in"]
    text = _with_included(folder, inner, [name for name in names if name])
    # Beside a `test` that is not a program's name, `check` is often a linter.
    order = (
        ("check", "test", "tests") if _makes_a_file(text, "test") else ("test", "check", "tests")
    )
    goals = (goal for goal in order if _has_rule(text, goal))
    if goal := "check" if "Makefile.am" in folder.names else next(goals, None):
        # The build's variables hold for the tests. Few hand-written test rules can run in parallel.
        places = (w for flag in ("-C", "-f") if (v := value_of(made, flag)) for w in (flag, v))
        variables = (word for word in made[1:] if re.match(r"\w+[+:]?=", word))
        return made[0], "-j1", *places, *variables, goal
    return None


def _with_included(folder: Folder, inner: str, names: list[str]) -> bytes:
    """The text of these makefiles, and of those that they include by a name or a wildcard."""
    texts = []
    for name in names:
        texts.append(folder.read(posixpath.normpath(f"{inner}/{name}")))
        lines = re.findall(r"(?m)^ *[-s]?include +(.*)", texts[-1].decode(errors="replace"))
        for word in re.findall(r"(?<!\S)[\w.*][\w./*-]*(?=\)?(?!\S))", " ".join(lines)):
            found = [posixpath.normpath(word)]
            if "*" in word:
                found = fnmatch.filter((posixpath.relpath(p, inner) for p in folder.files()), word)
            names += sorted(set(found).difference(names))
    return b"\n".join(texts)


def _has_rule(makefile: bytes, goal: str) -> bool:
    pattern = rf"(?m)^(?:(?:[\w./-]+ +)*{goal}(?: +[\w./-]+)* *:(?!=)|\.PHONY *:.* {goal}(?!\S))"
    return bool(re.search(pattern.encode(), makefile))


def _makes_a_file(makefile: bytes, goal: str) -> bool:
    """Whether it is not phony, and made from files or variables."""
    text = makefile.replace(b"\r", b"").replace(b"\\\n", b" ").decode(errors="replace")
    is_phony = re.search(rf"(?m)^\.PHONY *:(?:.*[ \t])?{goal}(?!\S)", text)
    return not is_phony and bool(re.search(rf"(?m)^{goal} *:[^#\n]*[.$]", text))


def _meson_folder(build: Steps, setup: Step) -> str:
    named = (value_of(step, "-C") for step in build if step is not setup)
    plain = (word for word in setup[setup.index("setup") + 1 :] if not word.startswith("-"))
    return next(filter(None, named), None) or next(plain, ".")


def _is_runner(step: Step) -> bool:
    if program(step) in (*_MAKES, "ninja"):
        return not {"check", "test", "tests"}.isdisjoint(
            word for before, word in pairwise(step) if before != "-C"
        )
    return program(step) == "ctest" or (program(step), *step[1:2]) == ("meson", "test")


def _prepare(step: Step, name: str, folder: Folder) -> Step:
    if program(step) == "ctest":
        # A ctest before 3.21 ignores this option, and its log is read.
        report = () if has_option(step, "--output-junit") else ("--output-junit", _CTEST_REPORT)
        return *step, "--output-on-failure", *report, *(("-R", name) if name else ())
    if program(step) == "meson":
        return with_words(step, "--print-errorlogs", *filter(None, [name]))
    if name and "Makefile.am" not in folder.names:
        raise cannot_filter(f"`{program(step)}`, outside automake")
    return (*step, f"TESTS={name}") if name else step


def _read(run: Run) -> Reading | None:
    return total(reader(run) for reader in (_ctest, _meson, _automake))


def _ctest(run: Run) -> Reading | None:
    from toolchains.testing import junit

    lines = list(re.finditer(_CTEST_LINE, run.log))
    endings = {match[1]: " ".join(match[2].partition("***")[0].split()) for match in lines}

    def refined(case: Case) -> Case:
        """The report calls a missing program skipped, and has no word for how a test ended."""
        ending = endings.get(case.name, "")
        if case.verdict == "skipped" and ending == "Not Run":
            return case._replace(verdict="failed")
        return case._replace(message="" if ending == "Failed" else ending)

    if reading := junit.reports(run, _CTEST_REPORT, refined):
        return reading
    cases = []
    for match, following in zip(lines, [*lines[1:], None], strict=False):
        ending = endings[match[1]]
        text = run.log[match.end() : following.start() if following else None]
        text = re.split(r"(?m)^(?: +Start +\d+: |\d+% tests passed)", text)[0]
        verdict: Verdict = "skipped" if re.search("Skipped|Disabled", ending) else "failed"
        message = "" if ending == "Failed" else ending
        cases.append(Case(match[1], "passed" if ending == "Passed" else verdict, text, message))
    return Reading.of(cases) if cases or re.search(_CTEST_NONE, run.log) else None


def _meson(run: Run) -> Reading | None:
    logs = [path for path in run.made if re.search(r"meson-logs/testlog[^/]*\.json$", path)]
    if not logs:
        return Reading.of(()) if re.search(r"(?m)^No (suitable )?tests defined", run.log) else None
    try:
        return Reading.of(case for path in logs for case in _meson_cases(run.read(path)))
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _meson_cases(text: str) -> Iterator[Case]:
    import json
    import signal

    for fields in map(json.loads, filter(None, text.split("\n"))):
        result, code = str(fields["result"]), int(fields.get("returncode") or 0)
        printed = f"{fields.get('stdout') or ''}\n{fields.get('stderr') or ''}"
        ending = "" if result == "FAIL" else result
        if result == "FAIL" and -code in signal.valid_signals():
            ending = signal.strsignal(-code) or ""
        yield Case(str(fields["name"]), _verdict(result), printed, ending)


def _automake(run: Run) -> Reading | None:
    """Its harness leaves NAME.trs with the results of each program, and NAME.log."""
    cases = []
    for stem in (path.removesuffix(".trs") for path in run.made if path.endswith(".trs")):
        for result, title in re.findall(
            r"(?m)^:test-result: *(\w+) *(.*)", run.read(f"{stem}.trs")
        ):
            text = run.read(f"{stem}.log") if _verdict(result) == "failed" else ""
            own = re.sub(r"(?m)^\w+ .* \(exit status: (?:\d\d?|1[01]\d)\)\n?\Z", "", text)
            cases.append(Case(f"{stem} {title}".strip(), _verdict(result), own.strip() or text))
    return Reading.of(cases) if cases or re.search(r"(?m)^# TOTAL: 0$", run.log) else None


def _verdict(result: str) -> Verdict:
    return "passed" if result in _PASSES else "skipped" if result == "SKIP" else "failed"


TESTING = Testing(_detect, _is_runner, _prepare, _read)
