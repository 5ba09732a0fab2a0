"""`go test`. Its JSON is made from the text of `-v`, which keeps the log readable."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from toolchains.records import Steps
from toolchains.testing.records import (
    Case,
    Folder,
    Reading,
    Run,
    Step,
    Testing,
    Verdict,
    has_option,
    program,
)

_PACKAGE_LINE = r"(?m)^(ok  |FAIL|\?   )\t(\S+)(.*)$"
_VERDICTS: dict[str, Verdict] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}


def _detect(build: Steps, folder: Folder) -> Step | None:
    if not {"go.mod", "go.work"} & {*folder.names}:
        return None
    words = [word for step in build if program(step) == "go" for word in step]
    tags = [
        f"-tags={following if word.endswith('-tags') else word.partition('=')[2]}"
        for word, following in pairwise((*words, ""))
        if word.partition("=")[0] in ("-tags", "--tags")
    ]
    return (
        "go",
        "test",
        *tags[-1:],
        *([word for word in words if word.endswith("/...")] or ["./..."]),
    )


def _is_runner(step: Step) -> bool:
    return (program(step), *step[1:2]) == ("go", "test")


def _prepare(step: Step, name: str, _folder: Folder) -> Step:
    added = () if has_option(step, "-v", "-json") else ("-v",)
    end = step.index("-args") if "-args" in step else len(step)
    return *step[:end], *added, *(("-run", name) if name else ()), *step[end:]


def _read(run: Run) -> Reading | None:
    log, cases, start = _as_text(run.log), list[Case](), 0
    for match in re.finditer(_PACKAGE_LINE, log):
        text, start = log[start : match.start()], match.end()
        own = list(_cases(text, match[2]))
        if match[1] == "FAIL" and not any(case.verdict == "failed" for case in own):
            own.append(Case(match[2], "failed", text, folder=match[2]))
        elif match[1] == "ok  " and not own and "[no tests to run]" not in match[3]:
            own.append(Case(match[2], "passed"))  # without -v, only packages are named
        cases += own
    return Reading.of(cases) if start else None


def _as_text(log: str) -> str:
    if '"Action":' not in log:
        return log
    import json

    texts = defaultdict[str, list[str]](list)
    for line in re.findall(r'(?m)^\{.*"Output":.*\}$', log):
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            continue
        texts[str(event.get("Package"))].append(str(event.get("Output", "")))
    return "".join(text for each in texts.values() for text in each)


def _cases(text: str, package: str) -> Iterator[Case]:
    """A test with subtests counts only if it alone has failed. One with no verdict has crashed."""
    printed, verdicts, current = defaultdict[str, list[str]](list), dict[str, Verdict](), ""
    for line in text.splitlines():
        if match := re.match(r"=== (?:RUN|CONT|NAME) +(\S+)", line):
            verdicts.setdefault(current := match[1], "failed")
        elif match := re.search(r"--- (PASS|FAIL|SKIP): (\S+) \(", line):
            verdicts[current := match[2]] = _VERDICTS[match[1]]
        else:
            printed[current].append(line)
    inner = defaultdict[str, set[Verdict]](set)
    for name, verdict in verdicts.items():
        for slash in re.finditer("/", name):  # a subtest's own name may hold one
            inner[name[: slash.start()]].add(verdict)
    for name, verdict in verdicts.items():
        if name not in inner or (verdict == "failed" and "failed" not in inner[name]):
            own = "\n".join(printed[name])
            panic = re.search(r"(?m)^(?:panic|fatal error): .*?(?= \[recovered|$)", own)
            yield Case(name, verdict, own, panic[0] if panic else "", folder=package)


TESTING = Testing(_detect, _is_runner, _prepare, _read)
