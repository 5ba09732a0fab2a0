"""The runs of one request in its workspace, and what each is found to have seen and made."""

import json
import time
from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import toolchains
from cachesvc.model import command
from cachesvc.model.request import Steps
from cachesvc.model.steps import StepCounts, UsedSteps
from cachesvc.pipeline.execute import asking
from cachesvc.pipeline.execute.collect import Stored
from cachesvc.pipeline.execute.differences import Differences, differences_from
from cachesvc.pipeline.execute.inputs import Inputs, changed_on_host, inputs_of, workspace_flags
from cachesvc.pipeline.execute.run import Execution, run
from cachesvc.pipeline.execute.steady.choose import questions_of
from cachesvc.pipeline.lookup.shortcuts import answered
from cachesvc.pipeline.resolve.ecosystems import sources_of
from cachesvc.pipeline.reuse import StartEmpty, damage, tool_cache
from cachesvc.pipeline.reuse.files import Files
from cachesvc.pipeline.reuse.invocations import Invocation, invocations_in
from cachesvc.pipeline.reuse.pool import Lease
from cachesvc.pipeline.reuse.state import Division, State
from cachesvc.pipeline.reuse.steps.shelf import Shelf, Taken
from cachesvc.pipeline.reuse.steps.tally import Tally
from cachesvc.sandbox.job import Recording
from cachesvc.sandbox.runner import STOP, Answer
from cachesvc.sandbox.spec import WORKSPACE, Mount
from cachesvc.sandbox.steps.journal import Exec, Journal
from cachesvc.sandbox.tracing.flags import CHANGES, WRITE
from cachesvc.store.asked import Asked, Rule

if TYPE_CHECKING:
    from cachesvc.pipeline.reuse.shared.supply import Supply
    from cachesvc.pipeline.reuse.tested import Verdict

Handlers = dict[str, Answer]  # by the kind of message from the supervisor


class Attempt(NamedTuple):
    execution: Execution
    differences: Differences
    inputs: Inputs | None  # with what it inherits; None if it was not traced
    diagnostics: list[toolchains.Diagnostic]
    host_changes: list[str]  # what changed on the host while it ran
    stored: Stored
    answers: bytes = b"{}"  # its Observations of the Tree, as an Entry stores them
    outputs: list[str] | None = None  # if they are known to be those of the last build
    taken: Taken | None = None
    warm: bool = False  # a tool reused its own earlier work
    verdict: "Verdict | None" = None  # of its tests
    division: Division | None = None  # if it is known, and the workspace still has those files

    def invocations(self) -> list[Invocation]:
        trace = self.execution.outcome.trace
        return invocations_in(trace) if trace else []


class Runs:
    """Each run leaves `lease.state` as the workspace then is, or None if that is not known."""

    def __init__(self, lease: Lease, log_path: str, supply: "Supply | None") -> None:
        self.lease, self.log_path = lease, log_path
        clean, spool = lease.call.request.clean, f"{lease.workspace.folder}/spool"
        self.shelf = Shelf(lease.context, lease.plan, spool, supply, reuses=not clean)
        self.tally = Tally(self.shelf, clean=clean and not supply)
        self.started_ns = time.time_ns()
        self._edits = lease.edits  # since the Tree that inherited answers are about
        self.lacking: Asked | None = None  # what the build asked for, if it was stopped for that
        self._parsed = cache(json.loads)

    def files(self, done: Attempt) -> Files:
        return Files(self.lease.workspace, self.lease.plan.tree, done.differences)

    def require_same_host(self, before: State) -> None:
        if changed := self.shelf.checker.changed_outside(before.inputs.outside):
            raise StartEmpty(f"{changed[0].path} changed")

    def read_answers(self, state: State) -> dict[str, str]:
        answers: dict[str, str] = self._parsed(state.answers or b"{}")
        return answers

    def abandon(self, reason: StartEmpty) -> None:
        self.lease.call.observer.progress("stage", f"Starting from empty: {reason}")
        self.shelf.offers_new = True
        self.tally.forget_reused()

    def build(self, inherited: State) -> Attempt:
        """Runs the whole command, with Replay. Raises StartEmpty if a kept file misled it."""
        lease = self.lease
        with tool_cache.claim(lease.context, lease.call, lease.plan) as held:
            if held is None:
                return self._build(inherited, ())
            inherited = inherited._replace(inputs=inherited.inputs | held.inputs)
            done = self._build(inherited, (held.mount,))
            outcome, files, commands = done.execution.outcome, self.files(done), done.invocations()
            is_misled = held.is_filled and (not outcome.trace or held.misled(commands, files))
            if is_misled and outcome.ending == "exited":
                raise StartEmpty("a file that cached packages rest on may have changed")
            if done.inputs and not (is_misled or done.host_changes or done.differences.rewritten):
                held.keep(commands, files, done.inputs)
            return done._replace(warm=held.is_filled and any(c.role == "hasher" for c in commands))

    def _build(self, inherited: State, lent: tuple[Mount, ...]) -> Attempt:
        lease = self.lease
        steps = lease.plan.action.parts
        lease.call.observer.progress("run", command.show(lease.plan.action.command))
        execution = self.run(steps, self.shelf.recording(lease.emptied_ns), lent, {})
        journal, taken = execution.outcome.journal, None
        if journal:
            if journal.is_broken:
                self.shelf.stop_reusing()
                raise StartEmpty(f"a Step could not be replayed ({journal.lost})")
            self.check_sources(journal, inherited)
            taken = self.shelf.take(journal)
            self.tally.add(journal, taken, {})
        done = self.examine(execution, inherited, ())._replace(taken=taken)
        return self.with_tests(done, inherited, is_patch=False)

    def with_tests(self, done: Attempt, inherited: State, *, is_patch: bool) -> Attempt:
        lease, division = self.lease, inherited.division
        if lease.plan.action.tests is None:
            return done
        from cachesvc.pipeline.reuse import tested

        if not is_patch:
            journal = done.execution.outcome.journal
            division = tested.divided(journal, division, inherited.differences.made)
        lease.state = lease.state and lease.state._replace(division=division)
        made = done.differences.made
        verdict = tested.verdict_of(lease, done.execution, division, self.files(done), made)
        return done._replace(verdict=verdict, division=division)

    def run(
        self,
        steps: Steps,
        recording: Recording,
        lent: tuple[Mount, ...],
        handlers: Handlers,
    ) -> Execution:
        lease = self.lease

        def answer(kind: str, *fields: Any) -> tuple[object, ...] | None:
            if kind == "find":
                return self.shelf.find(fields[0], Exec.of(fields[1]))
            if kind == "fetch":
                return self.shelf.fetch(*fields)
            if kind == "counts":
                lease.call.observer.progress("steps", StepCounts(*fields).in_words())
                return None
            if kind == "missed":
                self.lacking = asking.at_once(lease.plan, *fields)
                return STOP if self.lacking else None
            if kind == "idle":
                self.shelf.work_ahead()
            return handlers[kind](*fields) if kind in handlers else None

        context, call, plan = lease.context, lease.call, lease.plan
        return run(
            context, call, plan, lease.workspace, steps, self.log_path, lent, recording, answer
        )

    def check_sources(self, journal: Journal, inherited: State) -> None:
        if not self.lease.is_new_copy:
            changed = inherited.differences.touched
            self._refuse(damage.misread_source(self.lease.plan.tree, journal, changed))

    def _refuse(self, damaged: str | None) -> None:
        if damaged is not None:
            self.lease.state = None
            raise StartEmpty(f"the kept copy of {damaged or 'the sources'} is damaged")

    def examine(self, execution: Execution, inherited: State, arranged: Iterable[str]) -> Attempt:
        """`arranged` has paths of the workspace that were changed for the run, and not by it."""
        lease, trace = self.lease, execution.outcome.trace
        context, plan, top = lease.context, lease.plan, lease.workspace.contents
        if lease.call.lineage:
            lease.call.lineage.use_steps(self.shelf.replayed_from_store())
        flags = workspace_flags(trace) if trace else None
        changes = None
        if flags is not None:
            changes = {path: WRITE for path in arranged if not plan.tree.folder(path)}
            changes |= {path: how for path, how in flags.items() if how & CHANGES}
        found = differences_from(top, plan.tree, changes, inherited.differences)
        diagnostics = self._diagnostics(execution, found)
        if trace is None or flags is None or changes is None:
            return Attempt(execution, found, None, diagnostics, [], {})
        if not lease.is_new_copy:
            self._refuse(damage.unlike_its_stamp(top, plan.tree, flags, found))
        inputs = inputs_of(self.shelf.host, plan.tree, trace, flags)
        own = self.shelf.questions_of_own_replayed() | asking.of_own_programs(plan)
        own |= questions_of(plan, execution.outcome.refused)
        for question in own - inputs.outside.keys():
            inputs.outside[question] = self.shelf.host.checker.outside(question)
        moved = changed_on_host(context, plan, inputs.outside, self.started_ns)
        # An inherited answer stays as it was, so that a change since then shows as a miss later.
        earlier = inherited.inputs.outside | self.shelf.outside_of_replayed()
        moved += [q.path for q, old in earlier.items() if inputs.outside.get(q, old) != old]
        inputs |= inherited.inputs._replace(outside=earlier)
        stored = {path: known for path, known in inherited.stored.items() if path not in changes}
        known = self.read_answers(inherited)
        answers = answered(inherited.answers, known, self._edits, plan.tree, inputs.inside)
        state = State(found, inputs, stored, answers, inherited.makefiles)
        # A folder of the Tree that was moved or locked is more than `Lease.update` can put right.
        if not any(plan.tree.folder(path) for path in found.touched):
            lease.state = state
        return Attempt(execution, found, inputs, diagnostics, moved, stored, answers)

    def _diagnostics(self, execution: Execution, found: Differences) -> list[toolchains.Diagnostic]:
        plan = self.lease.plan
        files = Files(self.lease.workspace, plan.tree, found)
        diagnostics = toolchains.parse_log(
            execution.log,
            workspace=execution.seen_at,
            directory=plan.action.directory,
            exists=lambda path: path in found.made or plan.tree.find(path) is not None,
            read=lambda path: files.text(f"{WORKSPACE}/{path}"),
            named=lambda name: sources_of(plan.project, plan.tree).named(name, ""),
        )
        return list(dict.fromkeys(diagnostics))

    def publish_steps(self, done: Attempt, rules: Mapping[str, Rule]) -> UsedSteps:
        if done.host_changes or not self.lease.context.rights.trusts_build:
            return UsedSteps()
        vouched = done.inputs.outside if done.inputs else {}
        passed = done.execution.passed
        if done.verdict and not done.verdict.tested.has_passed:
            passed = False
            self.shelf.forget_tests(only_failed=done.verdict.is_explained)
        used = self.shelf.publish(
            passed=passed, vouched=vouched, started_ns=self.started_ns, rules=rules
        )
        if lineage := self.lease.call.lineage:
            signed = self.shelf.replayed_from_remote()
            made = {(key, name) for key, _, name in used.steps} - self.shelf.replayed_from_store()
            lineage.leave_with(made - signed, signed)
        return used
