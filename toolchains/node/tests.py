"""The `test` script of a package.json: Node's own runner, Jest, Vitest and Mocha."""

import re

from toolchains.node.manifests import MANAGERS, json_object, manager_of, table
from toolchains.records import Steps
from toolchains.testing.records import (
    REPORT_NAME,
    Case,
    Folder,
    Reading,
    Run,
    Step,
    Testing,
    cannot_filter,
    program,
    total,
)

_REPORT = REPORT_NAME.replace(".xml", ".json")
# By runner: the words that ask for Jest's JSON beside the usual text, and the option for a name.
_RUNNERS = {
    "jest": (("--json", f"--outputFile={_REPORT}"), "--testNamePattern"),
    "vitest": (
        ("--reporter=default", "--reporter=json", f"--outputFile.json={_REPORT}"),
        "--testNamePattern",
    ),
    "mocha": ((), "--grep"),
}


def _script(folder: Folder) -> str:
    return str(table(json_object(folder.read("package.json")), "scripts").get("test", ""))


def _detect(_build: Steps, folder: Folder) -> Step | None:
    if not (script := _script(folder)) or "no test specified" in script:  # as `npm init` writes
        return None
    return manager_of(folder.names, json_object(folder.read("package.json")) or {})[0], "test"


def _is_runner(step: Step) -> bool:
    if program(step) in MANAGERS:
        return step[1:2] == ("test",) or step[1:3] == ("run", "test")
    if program(step) == "npx":
        return any(word in _RUNNERS for word in step[1:2])
    return program(step) == "node" and "--test" in step


def _prepare(step: Step, name: str, folder: Folder) -> Step:
    """Words that are added to a script reach only its last command."""
    if program(step) == "node":
        return (step[0], f"--test-name-pattern={name}", *step[1:]) if name else step
    script = step[1] if program(step) == "npx" else re.split(r"[&|;]", _script(folder))[-1]
    words = script.split()
    runner = next((word for word in words if word in _RUNNERS), None)
    if runner:
        report, option = _RUNNERS[runner]
        is_chosen = any(w.startswith(("--reporter", "--outputFile")) for w in (*words, *step))
        added = (*(() if is_chosen else report), *([f"{option}={name}"] if name else ()))
        added += ("--run",) if runner == "vitest" else ()  # or it would wait for changes
    elif name and words[:1] == ["node"] and "--test" in words:
        if not words[-1].startswith("-"):  # node takes no option after a file
            if script != _script(folder) or re.search(r"[*$\"'\\<>]", script):
                raise cannot_filter("this `test` script")
            return _prepare(tuple(words), name, folder)
        added = (f"--test-name-pattern={name}",)
    elif name:
        raise cannot_filter("this `test` script")
    else:
        added = ()
    separator = ("--",) if added and program(step) == "npm" and "--" not in step else ()
    return *step, *separator, *added


def _read(run: Run) -> Reading | None:
    reports = (run.read(path) for path in run.made if path.endswith(_REPORT))
    return total(map(_jest, reports)) or _mocha(run.log) or _spec(run.log)


def _jest(text: str) -> Reading | None:
    cases = []
    try:
        for file in (json_object(text) or {})["testResults"]:
            own = [
                _case(
                    str(each["fullName"]), each["status"], "\n".join(each["failureMessages"] or ())
                )
                for each in file["assertionResults"]
            ]
            if file["status"] == "failed" and all(case.verdict != "failed" for case in own):
                own.append(_case(str(file["name"]), "failed", str(file["message"])))
            cases += own
    except (LookupError, TypeError):
        return None
    return Reading.of(cases)


def _case(name: str, status: str, text: str) -> Case:
    if status != "failed":
        return Case(name.strip(), "passed" if status == "passed" else "skipped")
    message = " ".join(re.split(r"\n +at ", text)[0].split())
    return Case(name.strip(), "failed", text, message)


def _mocha(log: str) -> Reading | None:
    """A script may run it several times, as for each package of a workspace."""
    parts = re.split(r"(?m)^  (\d{1,9}) passing \(", log)[1:]
    return total(map(_mocha_run, parts[::2], parts[1::2]))


def _mocha_run(passing: str, rest: str) -> Reading:
    pending, failing = (
        re.search(rf"(?m)^  (\d{{1,9}}) {w}$", rest) for w in ("pending", "failing")
    )
    listed = re.split(r"(?m)^  \d+\) ", rest)[1 : 1 + int(failing[1])] if failing else ()
    parts = (each.partition(":\n") for each in listed)
    failures = tuple(_case(" ".join(name.split()), "failed", text) for name, _, text in parts)
    return Reading(int(passing), int(pending[1]) if pending else 0, failures)


def _spec(log: str) -> Reading | None:
    """What Node's runner prints from version 23 on. Before that it prints TAP."""
    counts = re.findall(r"(?m)^\u2139 (pass|skipped|todo) (\d{1,9})$", log)
    parts = re.findall(
        r"(?ms)^(test at \S+)\n\u2716 (.*?) \([\d.]+ms\)\n(.*?)(?=^test at |\Z)", log
    )
    failures = tuple(_case(name, "failed", f"{text}\n at {at}") for at, name, text in parts)
    passed = sum(int(count) for word, count in counts if word == "pass")
    return Reading(passed, sum(int(n) for _, n in counts) - passed, failures) if counts else None


TESTING = Testing(_detect, _is_runner, _prepare, _read)
