"""Build in the cheapest way that is sure to give a clean build's result.

That is a Patch of the workspace's last build, or cargo on its own kept state. Failing those, it is
the whole command on the sources alone, with Replay.
"""

import contextlib
import os
from functools import cache, partial
from typing import Any

from cachesvc.pipeline.execute.collect import selected
from cachesvc.pipeline.execute.inputs import relative
from cachesvc.pipeline.execute.run import Execution
from cachesvc.pipeline.notes.logs import read_clean
from cachesvc.pipeline.reuse import StartEmpty, rebuild_cargo
from cachesvc.pipeline.reuse.aside import Aside
from cachesvc.pipeline.reuse.runs import Attempt, Handlers, Runs
from cachesvc.pipeline.reuse.state import State
from cachesvc.pipeline.reuse.steps.edits import apply_edits
from cachesvc.pipeline.reuse.steps.patch import Patch, StepFailed
from cachesvc.pipeline.reuse.steps.record import Record
from cachesvc.sandbox.job import Outcome
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.steps import launcher
from cachesvc.sandbox.steps.journal import Journal
from cachesvc.sandbox.tracing.trace import Trace
from toolchains.programs import KEEPS_OWN_STATE


def attempt(runs: Runs) -> Attempt:
    lease = runs.lease
    before = lease.state if lease.has_same_action and not lease.call.request.clean else None
    try:
        if before and before.tracking:
            lease.require_intact()
            return rebuild_cargo.on_kept_state(runs, before, before.tracking)
        if before and before.outputs is not None and (record := Record.kept_in(lease.workspace)):
            lease.require_intact()
            return _patched(runs, before, record)
    except StartEmpty as reason:
        runs.abandon(reason)
    return _from_empty(runs)


def _from_empty(runs: Runs) -> Attempt:
    lease = runs.lease
    while True:
        lease.make_empty()
        try:
            done = runs.build(State.blank())
            break
        except StartEmpty as reason:  # whatever was to blame is gone by now
            runs.abandon(reason)
    outcome = done.execution.outcome
    if lease.state is None or outcome.ending != "exited" or done.host_changes:
        return done
    journal = outcome.journal
    if journal and not any(step.name in KEEPS_OWN_STATE for step in journal.steps.values()):
        if done.taken and done.execution.passed and _is_whole(journal, runs.log_path):
            lease.record = Record.of(journal, done.taken.weights).encoded()
    elif not done.differences.rewritten:
        with contextlib.suppress(StartEmpty):
            lease.state = lease.state._replace(tracking=rebuild_cargo.first_tracking(runs, done))
    return done


def _is_whole(journal: Journal, log_path: str) -> bool:
    has_all_text = sum(len(piece.text) for piece in journal.log) == os.path.getsize(log_path)
    return has_all_text and not journal.lost and all(s.ended for s in journal.steps.values())


def _patched(runs: Runs, before: State, record: Record) -> Attempt:
    lease, cpus = runs.lease, runs.lease.plan.limits.cpus
    check = partial(runs.check_sources, inherited=before)
    # Which made files are outputs depends only on names, and a Patch leaves those as they are.
    has_same_names = all(old and new and old.is_file and new.is_file for _, old, new in lease.edits)
    if record.unfinished and not has_same_names:
        raise StartEmpty("a file came or went since a build that failed")
    patch = Patch(record, apply_edits(record, lease.edits), runs.shelf, runs.tally, cpus, check)
    lease.update(())

    @cache
    def check_host() -> None:
        """Mostly while the container starts."""
        try:
            runs.require_same_host(before)
            runs.read_answers(before)
        except StartEmpty as reason:
            patch.failure = reason

    def next_wave(*fields: Any) -> tuple[object, ...]:
        check_host()
        return ("end",) if patch.failure else patch.next_wave(*fields)

    if patch.has_work:
        lease.call.observer.progress("run", "the Steps that the changes reach")
        recording = runs.shelf.recording(lease.emptied_ns, patches=True)
        handlers: Handlers = {"wave": next_wave, "idle": check_host}
        execution = runs.run((launcher.command(cpus),), recording, (), handlers)
    else:
        check_host()
        nothing = Outcome("exited", 0, 0, (), False, Trace((), (), {}, False))
        execution = Execution(nothing, "", WORKSPACE, runs.started_ns)
    if patch.is_done and execution.passed:
        steady = lease.plan.steady.folder
        with open(runs.log_path, "wb") as file:
            file.writelines(text for _, _, text in record.log)
        execution = execution._replace(log=read_clean(runs.log_path).replace(steady, ""))
    arranged = (relative(path) for path in patch.arrangement.actual)
    done = runs.examine(execution, before, [path for path in arranged if path is not None])
    if execution.outcome.ending != "exited":
        return done
    if done.host_changes:
        raise StartEmpty(f"{done.host_changes[0]} changed meanwhile")
    if isinstance(patch.failure, StepFailed) and has_same_names and lease.state:
        runs.abandon(patch.failure)
        return _failing(
            runs, lease.state._replace(outputs=before.outputs, division=before.division), record
        )
    if patch.failure:
        raise patch.failure
    if not (patch.is_done and execution.passed and lease.state):
        raise StartEmpty("the Steps that ran could not be checked")
    outputs = before.outputs or []
    if not (has_same_names and done.differences.made.keys() == before.differences.made.keys()):
        made = done.differences.made
        built = before.division.of_build(made) if before.division else made
        checked, outputs = {*outputs}, selected(lease.plan, built)
        if not checked.issuperset(outputs):
            raise StartEmpty("a kept file has become an output")
    patch.count_reused()
    if text := b"".join(piece.text for piece in patch.text):
        lease.call.observer.output(text)
    lease.record = record.encoded()
    done = runs.with_tests(done, before, is_patch=True)
    return done._replace(warm=True, outputs=outputs if has_same_names else None)


def _failing(runs: Runs, state: State, record: Record) -> Attempt:
    """The build tool decides what follows from a failed Step. Its fix can then resume the Patch."""
    lease = runs.lease
    with contextlib.closing(Aside(lease, state)) as aside:
        done = _from_empty(runs)
        if not done.execution.passed and aside.put_back():
            lease.record = record.encoded()
            return done._replace(division=None)
    return done
