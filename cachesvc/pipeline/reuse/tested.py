"""Tell a build from the tests that followed it, and read what came of those.

The test command is more parts of the same run, after one that only prints a line. So hits, Replay
and Patch need no rule for tests. That line divides the log, and its Step divides the Journal.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from cachesvc.model import command
from cachesvc.model.result import TestFailure, Tests
from cachesvc.pipeline.execute.run import Execution
from cachesvc.pipeline.notes import logs
from cachesvc.pipeline.plan import TESTS_BEGIN
from cachesvc.pipeline.resolve.ecosystems import sources_of
from cachesvc.pipeline.reuse import crashes
from cachesvc.pipeline.reuse.files import Files
from cachesvc.pipeline.reuse.pool import Lease
from cachesvc.pipeline.reuse.state import Division
from cachesvc.pipeline.reuse.steps.shelf import beginning_of_tests
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.steps.journal import Journal, Step
from cachesvc.store.entries import Tested
from toolchains.testing import runners
from toolchains.testing.places import Finder
from toolchains.testing.records import Case, Reading, Run

# Choices, as for a build's errors: more than anybody reads, and little enough for the history.
_MOST_FAILURES, _LONGEST_MESSAGE = 200, 1000
_MOST_BACKTRACES = 3  # a choice: each takes about half a second, and many have one cause


class Verdict(NamedTuple):
    tested: Tested
    # Each failure shows as a program that ended badly, so a Step without such a one has passed.
    is_explained: bool


def divided(
    journal: Journal | None, before: Division | None, kept: Collection[str]
) -> Division | None:
    """`before` is that of the last run, if the workspace has `kept` what cargo made then."""
    if journal is None or journal.lost or (began := beginning_of_tests(journal)) is None:
        return None
    if kept and before is None:
        return None
    own, shared = set(before.own if before else ()).intersection(kept), set[str]()
    for path, chain in journal.chains.items():
        if len(chain) > 1 and path.startswith(WORKSPACE + "/"):
            name = path[len(WORKSPACE) + 1 :]
            built = [version for version in chain[1:] if version.born < began]
            if built:
                own.discard(name)
            if len(built) < len(chain) - 1:
                is_gone = bool(built and built[-1].state and not built[-1].state[0])
                was_there = not is_gone if built else name in kept and name not in own
                (shared if was_there else own).add(name)
    later = (step for step in journal.steps.values() if step.began > began)
    ran = any(runners.may_be_a_test(s.exec.words) or _hides_others(s) for s in later)
    return Division(sorted(own), sorted(shared), ran)


def _hides_others(step: Step) -> bool:
    return bool(step.replayed) and runners.may_hold_a_test(step.exec.words)


def verdict_of(
    lease: Lease,
    execution: Execution,
    division: Division | None,
    files: Files,
    made: Collection[str],
) -> Verdict | None:
    """None if the build did not pass, or the tests did not end by themselves."""
    plan = lease.plan
    outcome, action = execution.outcome, plan.action
    has_built = execution.passed or outcome.steps_passed > len(action.steps)
    if outcome.ending != "exited" or not has_built:
        return None
    if not action.tests:
        reason = (
            "Found no tests in this project. Give the command that runs them, or `test` in a "
            "target of cachesvc.toml."
        )
        return Verdict(Tested(Tests(0, 0, 0, ()), 0, reason, ""), True)

    def plain(text: str) -> str:
        text = logs.without_escapes(text).replace(plan.steady.folder, "").replace("file://", "")
        return logs.from_root(text, execution.seen_at)

    log = plain(execution.log.split(f"{TESTS_BEGIN[1]}\n", 1)[-1])
    own = division.own + division.shared if division else made
    run = Run(log, sorted({*own} & {*made}), lambda path: files.text(f"{WORKSPACE}/{path}"))
    reading, reason = runners.read(run), ""
    shown, code = command.show(action.tests), outcome.exit_code
    ended = Case(shown, "failed", log)
    if reading is None and division and not division.ran_a_test:
        reading = Reading(0, 0, ())
    elif reading is None:
        reading = Reading(0, 0, (ended,)) if code else Reading(1, 0, ())
        reason = f"The output of `{shown}` could not be read, so it counts as one test."
    elif code and reading.passed and not reading.failures:  # such as a crash after the last test
        reading = reading._replace(failures=(ended,))
    if not (reading.passed or reading.failures):
        why = f"skipped all {reading.skipped}" if reading.skipped else "found none"
        reason = f"`{shown}` {f'ended with code {code}' if code else why}."
    finder = Finder(sources_of(plan.project, plan.tree), action.directory)
    failures, bad = [], _bad_endings(outcome.journal)
    crashed, tries = [step for step in bad if step.was_killed], _MOST_BACKTRACES
    for case in reading.failures[:_MOST_FAILURES]:
        case = finder.located(case._replace(name=plain(case.name), text=plain(case.text)))
        step = crashes.culprit(case.name, crashed, is_only_failure=len(reading.failures) == 1)
        if case.line is None and step and (tries := tries - 1) >= 0:
            case = _with_backtrace(case, plain(crashes.backtrace(lease, step)), finder)
        message = plain(case.message).strip() or _ending(case, ended, code)
        name = case.name[:_LONGEST_MESSAGE]
        failures.append(TestFailure(name, case.file, case.line, message[:_LONGEST_MESSAGE]))
    tests = Tests(reading.passed, len(reading.failures), reading.skipped, tuple(failures))
    tested = Tested(tests, code, reason, "")
    tail = logs.tail(log) if reason or not tested.has_passed else ""
    return Verdict(tested._replace(tail=tail), len(bad) >= tests.failed)


def _with_backtrace(case: Case, text: str, finder: Finder) -> Case:
    """Without debug information it still names the function."""
    if not text:
        return case
    found = finder.located(Case(case.name, "failed", text))
    function = re.search(r"(?m)^#0 +(?:0x\w+ in )?(\w[\w:]*) \(", text)
    message = text.partition("\n")[0].rstrip(".") + (f" in {function[1]}" if function else "")
    return found._replace(message=message)


def _ending(case: Case, whole: Case, code: int) -> str:
    """For a failure that printed nothing of its own."""
    if case.name != whole.name:
        return "It failed, and printed nothing."
    of_make = re.findall(r"\*\*\* \[.*\] (.+)", whole.text)
    return of_make[0] if of_make else f"It ended with code {code}."


def _bad_endings(journal: Journal | None) -> list[Step]:
    """Of the project's own programs, among the tests."""
    if journal is None or (began := beginning_of_tests(journal)) is None:
        return []
    later = (step for step in journal.steps.values() if step.began > began)
    failed = (step for step in later if step.exit_code or step.was_killed)
    return [step for step in failed if not step.exec.program.startswith(("/usr/", "/bin/"))]
