"""Reads what test programs print in the formats that belong to no build tool."""

import re
from collections.abc import Iterator

from toolchains.testing.records import Case, Reading, Verdict, total

_TAP_LINE = r"(?m)^( *)(not )?ok(?!\S)(?: +\d+(?!\S))?(?: -)? ?(.*)$"
_TAP_DIRECTIVE = r"(?i)(?<!\\)#\s*(?:SKIP|TODO).*"
_VERDICTS: dict[str, Verdict] = {
    **dict.fromkeys(("PASS", "OK"), "passed"),
    **dict.fromkeys(("FAIL", "FAILED"), "failed"),
    **dict.fromkeys(("IGNORE", "SKIPPED"), "skipped"),
}


def read(log: str) -> Reading | None:
    return total(reader(log) for reader in (_tap, _unity, _greatest, _google_test))


def _tap(log: str) -> Reading | None:
    if not re.search(r"(?m)^(1\.\.\d+|TAP version \d+)", log):
        return None
    cases = list(_tap_cases(log))
    planned = sum(map(int, re.findall(r"(?m)^1\.\.(\d{1,9})\b", log)))
    reported = sum(not match[1] for match in re.finditer(_TAP_LINE, log))
    if bail := re.search(r"(?m)^Bail out!.*", log):
        cases.append(Case("TAP plan", "failed", log, bail[0]))
    elif reported < planned:
        cases.append(Case("TAP plan", "failed", log, f"{reported} of {planned} tests reported"))
    return Reading.of(cases)


def _tap_cases(log: str) -> Iterator[Case]:
    """A group's line follows its indented subtests, and counts only if it alone has failed."""
    lines = list(re.finditer(_TAP_LINE, log))
    depth, last_failure = 0, -1
    begins: dict[int, int] = {}  # by indent, the first line since one at that indent or less
    for number, match in enumerate(lines):
        indent, is_group = len(match[1]), len(match[1]) < depth
        first = max((n for at, n in begins.items() if at <= indent), default=0)
        depth, begins[indent] = indent, number + 1
        end = lines[number + 1].start() if number + 1 < len(lines) else len(log)
        name = re.sub(r"\\([#\\])", r"\1", re.split(r"(?:^| )# ", match[3])[0])
        name, text = name.strip() or match[0].strip(), log[match.end() : end]
        if re.search(_TAP_DIRECTIVE, match[3]):
            if not is_group:
                yield Case(name, "skipped")
        elif match[2] and not (is_group and last_failure >= first):
            last_failure = number
            # Node says where the test begins, and only then where it failed.
            text = re.sub(r"(?ms)^( +location: [^\n]*\n)(.*)", r"\2\1", text, count=1)
            yield Case(name, "failed", text, _tap_message(text))
        elif not (match[2] or is_group or "type: 'suite'" in text):
            yield Case(name, "passed")


def _tap_message(text: str) -> str:
    """From the YAML block below a failure."""
    found = re.search(r"(?m)^( +)(?:error|message): (?:[|>]-?\n((?:\1 .*\n|\n)+)|(.*))", text)
    return " ".join((found[2] or found[3] or "").split()).strip("'\"") if found else ""


def _unity(log: str) -> Reading | None:
    found = re.findall(r"(?m)^(\S+?):(\d{1,9}):([^:\s]+):(PASS|FAIL|IGNORE)\b:? ?(.*)", log)
    cases = [
        Case(name, _VERDICTS[word], "", message, file, int(line))
        for file, line, name, word, message in found
    ]
    return Reading.of(cases) if cases or re.search(r"(?m)^0 Tests 0 Failures", log) else None


def _greatest(log: str) -> Reading | None:
    totals = re.findall(r"(?m)^Pass: (\d{1,9}), fail: \d+, skip: (\d{1,9})\.$", log)
    found = re.findall(r"(?m)^F?FAIL (\w+): (.*) \((\S+):(\d{1,9})\)", log)
    failures = (Case(name, "failed", "", text, file, int(line)) for name, text, file, line in found)
    passed, skipped = (sum(int(each[at]) for each in totals) for at in (0, 1))
    return Reading(passed, skipped, tuple(failures)) if totals else None


def _google_test(log: str) -> Reading | None:
    if "[==========]" not in log:
        return None
    cases = []
    for part in re.split(r"(?m)^\[ RUN      \] ", log)[1:]:
        name, _, text = part.partition("\n")
        end = re.search(r"\[ +(OK|FAILED|SKIPPED) +\] ", text)  # none after a crash
        verdict = _VERDICTS[end[1]] if end else "failed"
        cases.append(Case(name, verdict, text[: end.start()] if end else text))
    return Reading.of(cases)
