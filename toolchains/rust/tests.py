"""`cargo test`. Only nightly Rust has JSON or JUnit for its harness, so its text is read."""

import re
from collections.abc import Iterator

from toolchains.records import Steps
from toolchains.testing.records import (
    Case,
    Folder,
    Reading,
    Run,
    Step,
    Testing,
    program,
    with_words,
)

_TOTALS = r"(?m)^test result: \w+\. (\d{1,9}) passed; \d+ failed; (\d{1,9}) ignored"


def _detect(build: Steps, folder: Folder) -> Step | None:
    """With the build's own options, so that it is the same profile and features that are tested."""
    for step in build:
        if program(step) == "cargo" and "build" in step[1:3]:
            at = step.index("build")
            return *step[:at], "test", "--no-fail-fast", *_without_targets(step[at + 1 :])
    return ("cargo", "test", "--no-fail-fast") if "Cargo.toml" in folder.names else None


def _without_targets(options: Step) -> Iterator[str]:
    """With `--bin app`, the tests of the library and of tests/ would be left out."""
    words = iter(options)
    for word in words:
        if word in ("--bin", "--example"):
            next(words, None)
        elif word.partition("=")[0] not in ("--bin", "--example", "--bins", "--examples", "--lib"):
            yield word


def _is_runner(step: Step) -> bool:
    return program(step) == "cargo" and "test" in step[1:3]


def _prepare(step: Step, name: str, _folder: Folder) -> Step:
    return with_words(step, name) if name else step


def _read(run: Run) -> Reading | None:
    programs = re.split(r"(?m)^running \d+ tests?$", run.log)[1:]
    passed, skipped, failures = 0, 0, []
    for text in programs:
        if totals := re.search(_TOTALS, text):
            passed, skipped = passed + int(totals[1]), skipped + int(totals[2])
            listed = (
                text[: totals.start()].rpartition("\nfailures:\n")[2]
                if "FAILED" in totals[0]
                else ""
            )
            for name in re.findall(r"(?m)^    (\S.*)", listed):
                own = text.partition(f"---- {name} stdout ----\n")[2]
                failures.append(Case(name, "failed", re.split(r"\n---- |\nfailures:\n", own)[0]))
        else:  # the program died
            passed += len(re.findall(r"(?m)^test .* \.\.\. ok$", text))
            named = re.search(r"thread '(.+?)'|(?m:^test (\S+) \.\.\. (?!ok|ignored))", text)
            ending = re.search(r"didn't exit successfully: `(\S+).*` \((.*)\)", text)
            name = (named[1] or named[2]) if named else ending[1] if ending else "cargo test"
            failures.append(Case(name, "failed", text, ending[2] if ending else ""))
    return Reading(passed, skipped, tuple(failures)) if programs else None


TESTING = Testing(_detect, _is_runner, _prepare, _read)
