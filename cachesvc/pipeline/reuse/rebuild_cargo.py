"""Run a command that uses cargo again, in the workspace that holds cargo's own state."""

from cachesvc.pipeline.execute.collect import detected, selected
from cachesvc.pipeline.reuse import StartEmpty
from cachesvc.pipeline.reuse.cargo.invalidate import (
    UnitsUntrusted,
    audit_tools,
    audit_units,
    invalidate,
)
from cachesvc.pipeline.reuse.cargo.tracking import Tracking, learn, runs_in
from cachesvc.pipeline.reuse.runs import Attempt, Runs
from cachesvc.pipeline.reuse.state import State


def first_tracking(runs: Runs, done: Attempt) -> Tracking | None:
    """What a build from empty has shown. None if cargo did not run."""
    commands = done.invocations()
    if not any(command.role == "relinker" for command in commands):
        return None
    made = {*done.differences.made, *done.differences.extras}
    return learn(
        Tracking.blank(), *runs_in(commands), made, runs.files(done), done.execution.passed
    )


def on_kept_state(runs: Runs, before: State, tracking: Tracking, thorough: bool = False) -> Attempt:
    """After UnitsUntrusted it tries once more, with only the compiled third-party packages."""
    lease = runs.lease
    runs.require_same_host(before)
    edits, found = lease.edits, before.differences
    outputs = {*selected(lease.plan, found.made), *detected(lease.plan, found.made)}
    invalid = invalidate(tracking, edits, {*found.made, *found.extras}, outputs, thorough=thorough)
    kept = found._replace(
        made={path: size for path, size in found.made.items() if path not in invalid.unmade},
        extras=found.extras - invalid.unmade,
    )
    lease.update(invalid.unmade)
    lease.clear_scratch()
    lease.freshen(invalid.scripts)
    done = runs.build(before._replace(differences=kept, makefiles=None))._replace(warm=True)
    if done.execution.outcome.ending != "exited":
        return done
    if changed := [*done.host_changes, *done.differences.rewritten]:
        raise StartEmpty(f"{changed[0]} changed during the warm build")
    if done.inputs is None or lease.state is None:
        raise StartEmpty("the warm build could not be checked")
    state, passed = lease.state, done.execution.passed
    units, outside_tools = runs_in(done.invocations())
    made = {*done.differences.made, *done.differences.extras}
    after = learn(invalid.tracking, units, outside_tools, made, runs.files(done), passed)
    audit_tools(invalid.tracking, after, units, outside_tools, passed)
    try:
        after = audit_units(invalid.tracking, after, units, outside_tools, passed)
    except UnitsUntrusted as reason:
        if thorough:
            raise
        lease.call.observer.progress("stage", f"Building the project's own packages anew: {reason}")
        runs.tally.forget_reused()
        return on_kept_state(runs, state, after, thorough=True)
    lease.state = state._replace(tracking=after)
    return done
