"""Run a build in a workspace: warm where that is safe, and otherwise from empty."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import toolchains
from cachesvc.model import command
from cachesvc.pipeline.execute.collect import Stored, detected, selected
from cachesvc.pipeline.execute.differences import Differences, differences_from
from cachesvc.pipeline.execute.inputs import (
    Inputs,
    changed_on_host,
    inputs_of,
    relative,
    workspace_flags,
)
from cachesvc.pipeline.execute.run import Execution, run
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.resolve.ecosystems import sources_of
from cachesvc.pipeline.reuse import StartEmpty, compiler_cache, tool_cache
from cachesvc.pipeline.reuse.cargo.invalidate import (
    UnitsUntrusted,
    audit_tools,
    audit_units,
    invalidate,
)
from cachesvc.pipeline.reuse.cargo.tracking import Tracking, runs_in
from cachesvc.pipeline.reuse.cargo.tracking import learn as learn_tracking
from cachesvc.pipeline.reuse.compiler_cache import CompilerCache
from cachesvc.pipeline.reuse.files import Files
from cachesvc.pipeline.reuse.invocations import Invocation, invocations_in, mark_plain
from cachesvc.pipeline.reuse.pool import Lease
from cachesvc.pipeline.reuse.state import State
from cachesvc.pipeline.reuse.warm.audit import audit, audit_success
from cachesvc.pipeline.reuse.warm.decide import decide, require_no_globbing
from cachesvc.pipeline.reuse.warm.memory import Memory, learn
from cachesvc.pipeline.reuse.warm.warnings import still_standing, warned_units
from cachesvc.sandbox.spec import WORKSPACE, Mount
from cachesvc.sandbox.tracing.flags import CHANGES


class Attempt(NamedTuple):
    execution: Execution
    differences: Differences
    inputs: Inputs | None  # with what it inherits; None if it was not traced
    diagnostics: list[toolchains.Diagnostic]
    host_changes: list[str]  # what changed on the host while it ran
    stored: Stored
    warm: bool = False


def attempt(lease: Lease, log_path: str) -> Attempt:
    """Leaves `lease.state` as the workspace now is, or None if that is not known."""
    call, before = lease.call, lease.state
    if call.request.clean:
        return _from_empty(lease, None, log_path)
    before = before if lease.has_same_action else None
    if before and before.memory:
        with _or_empty(lease):
            return _warm(lease, before, before.memory, log_path)
    with compiler_cache.claim(lease.context, lease.plan) as cache:
        if before and before.tracking:
            with _or_empty(lease):
                return _tracked(lease, before, before.tracking, cache, log_path)
        if cache and (done := _assisted(lease, cache, log_path)):
            return done
    return _from_empty(lease, None, log_path)


@contextlib.contextmanager
def _or_empty(lease: Lease) -> Iterator[None]:
    try:
        yield
    except StartEmpty as reason:
        lease.call.observer.progress("stage", f"Starting from empty: {reason}")


def _require_same_host(lease: Lease, before: State) -> None:
    if changed := Checker(lease.context, lease.plan).changed_outside(before.inputs.outside):
        raise StartEmpty(f"{changed[0].path} changed")


def _require_traced(lease: Lease, done: Attempt) -> State:
    if changed := [*done.host_changes, *done.differences.rewritten]:
        raise StartEmpty(f"{changed[0]} changed during the warm build")
    if done.inputs is None or lease.state is None:
        raise StartEmpty("the warm build could not be checked")
    return lease.state


def _warm(lease: Lease, before: State, memory: Memory, log_path: str) -> Attempt:
    _require_same_host(lease, before)
    undo = decide(memory, before.inputs.inside, lease.edits, warned_units(before.warnings))
    read = Files(lease.workspace, lease.plan.tree, before.differences).text
    require_no_globbing(memory, before.differences.made, read)
    unmade = {
        inner
        for path in undo.files
        if (inner := relative(path)) in before.differences.made and inner
    }
    memory = memory._replace(
        must_run=undo.commands, deleted=memory.deleted | {f"{WORKSPACE}/{path}" for path in unmade}
    )
    kept = {path: size for path, size in before.differences.made.items() if path not in unmade}
    inherited = before._replace(
        differences=before.differences._replace(made=kept),
        warnings=still_standing(before.warnings, memory, undo.commands),
    )
    lease.update(unmade)
    done = _run(lease, None, log_path, undo.first_step, inherited)._replace(warm=True)
    if done.execution.outcome.ending != "exited":
        return done
    state = _require_traced(lease, done)
    files = Files(lease.workspace, lease.plan.tree, done.differences)
    commands = _commands(done, files, undo.first_step)
    audit(memory, commands, files)
    memory = learn(memory, commands, done.execution.passed, files)
    if done.execution.passed:
        audit_success(memory, before.expected, done.differences.made)
        if compiler_cache.installed(lease.workspace) and _shows_ccache(lease, done):
            raise StartEmpty("an output holds the compiler's path")
    lease.state = state._replace(memory=memory)
    return done


def _tracked(
    lease: Lease,
    before: State,
    tracking: Tracking,
    cache: CompilerCache | None,
    log_path: str,
    thorough: bool = False,
) -> Attempt:
    """After UnitsUntrusted it tries once more, with only the compiled third-party packages."""
    _require_same_host(lease, before)
    if bool(cache) != bool(compiler_cache.installed(lease.workspace)):
        raise StartEmpty("the compiler cache has come or gone")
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
    # The tools repeat their own warnings.
    inputs = before.inputs | Inputs(frozenset(), cache.outside if cache else {}, frozenset())
    done = _run(
        lease, cache, log_path, 0, before._replace(differences=kept, inputs=inputs, warnings=[])
    )
    if cache and not _settle(lease, cache, done):
        raise StartEmpty("an output holds the compiler's path")
    if done.execution.outcome.ending != "exited":
        return done._replace(warm=True)
    state, passed = _require_traced(lease, done), done.execution.passed
    files = Files(lease.workspace, lease.plan.tree, done.differences)
    runs, outside_tools = runs_in(_commands(done, files, 0))
    made = {*done.differences.made, *done.differences.extras}
    after = learn_tracking(invalid.tracking, runs, outside_tools, made, files, passed)
    audit_tools(invalid.tracking, after, runs, outside_tools, passed)
    try:
        after = audit_units(invalid.tracking, after, runs, outside_tools, passed)
    except UnitsUntrusted as reason:
        if thorough:
            raise
        lease.call.observer.progress("stage", f"Building the project's own packages anew: {reason}")
        return _tracked(lease, state, after, cache, log_path, thorough=True)
    lease.state = state._replace(tracking=after)
    return done._replace(warm=True)


def _assisted(lease: Lease, cache: CompilerCache, log_path: str) -> Attempt | None:
    """None if ccache proves to leave a mark on this project's builds."""
    done = _from_empty(lease, cache, log_path)
    return done if _settle(lease, cache, done) else None


def _settle(lease: Lease, cache: CompilerCache, done: Attempt) -> bool:
    """Keep the cache if it is fit. False if it has left a mark on this build."""
    trace, finished = done.execution.outcome.trace, done.execution.outcome.ending == "exited"
    if finished and (
        compiler_cache.misleads(lease.workspace, trace, done.execution.log)
        or (done.execution.passed and _shows_ccache(lease, done))
    ):
        cache.keep({}, unfit=True)
        return False
    if done.inputs and trace and not done.host_changes:
        unfit = compiler_cache.overlooks_a_file(trace, finished=finished)
        if finished or not unfit:  # half a compile is a reason to drop the cache, and no more
            cache.keep(done.inputs.outside, unfit=unfit)
    return True


def _from_empty(lease: Lease, cache: CompilerCache | None, log_path: str) -> Attempt:
    lease.make_empty()
    if cache:
        compiler_cache.install(lease.plan, lease.workspace)
    inputs = Inputs(frozenset(), cache.outside if cache else {}, frozenset())
    try:
        done = _run(
            lease, cache, log_path, 0, State(Differences.blank(), inputs, None, [], {}, None, 0)
        )
    except StartEmpty as reason:  # the cache that was to blame is gone by now
        lease.call.observer.progress("stage", f"Starting from empty: {reason}")
        return _from_empty(lease, cache, log_path)
    is_orderly = done.execution.outcome.ending == "exited" and not done.host_changes
    if lease.state and is_orderly and not done.differences.rewritten:
        files = Files(lease.workspace, lease.plan.tree, done.differences)
        with contextlib.suppress(StartEmpty):
            lease.state = _learned_from_empty(
                lease.state, _commands(done, files, 0), files, done.execution.passed
            )
    return done


def _learned_from_empty(
    state: State, commands: list[Invocation], files: Files, passed: bool
) -> State:
    roles = {command.role for command in commands}
    if "relinker" in roles:
        made = {*state.differences.made, *state.differences.extras}
        tracking = learn_tracking(Tracking.blank(), *runs_in(commands), made, files, passed)
        return state._replace(tracking=tracking)
    if "hasher" in roles and not any(command.plain for command in commands):
        return state  # its cache holds all that is worth keeping
    return state._replace(memory=learn(Memory.blank(), commands, passed, files))


def _run(
    lease: Lease, cache: CompilerCache | None, log_path: str, first_step: int, inherited: State
) -> Attempt:
    """Leaves `lease.state` without a Memory: the caller adds one if the build can be trusted."""
    with tool_cache.claim(lease.context, lease.plan, clean=lease.call.request.clean) as held:
        if held is None:
            return _observed(lease, cache, (), log_path, first_step, inherited)
        inherited = inherited._replace(inputs=inherited.inputs | held.inputs)
        done = _observed(lease, cache, (held.mount,), log_path, first_step, inherited)
        trace, files = (
            done.execution.outcome.trace,
            Files(lease.workspace, lease.plan.tree, done.differences),
        )
        commands = invocations_in(trace, first_step) if trace else []
        is_misled = held.is_filled and (not trace or held.misled(commands, files))
        if is_misled and done.execution.outcome.ending == "exited":
            raise StartEmpty("a file that cached packages rest on may have changed")
        if done.inputs and not (is_misled or done.host_changes or done.differences.rewritten):
            held.keep(commands, files, done.inputs)
        return done._replace(warm=held.is_filled and any(c.role == "hasher" for c in commands))


def _observed(
    lease: Lease,
    cache: CompilerCache | None,
    lent: tuple[Mount, ...],
    log_path: str,
    first_step: int,
    inherited: State,
) -> Attempt:
    context, call, plan = lease.context, lease.call, lease.plan
    call.observer.progress("run", command.show(plan.action.steps[first_step:]))
    lent = (*compiler_cache.installed(lease.workspace), *lent, *([cache.mount] if cache else []))
    environment = cache.environment(plan.action.environment) if cache else plan.action.environment
    execution = run(context, call, plan, lease.workspace, environment, first_step, log_path, lent)
    trace = execution.outcome.trace
    flags = workspace_flags(trace) if trace else None
    found = differences_from(lease.workspace.contents, plan.tree, flags, inherited.differences)
    files = Files(lease.workspace, plan.tree, found)
    diagnostics = toolchains.parse_log(
        execution.log,
        workspace=execution.seen_at,
        directory=plan.action.directory,
        exists=lambda path: path in found.made or plan.tree.find(path) is not None,
        read=lambda path: files.text(f"{WORKSPACE}/{path}"),
        named=lambda name: sources_of(plan.project, plan.tree).named(name, ""),
    )
    diagnostics = list(dict.fromkeys([*diagnostics, *inherited.warnings]))
    if trace is None or flags is None:
        return Attempt(execution, found, None, diagnostics, [], {})
    inputs = inputs_of(context, plan, trace, flags)
    # An inherited answer stays as it was, so that a change since then shows as a miss later.
    moved = changed_on_host(context, plan, inputs.outside, execution.started_ns)
    moved += [
        q.path for q, old in inherited.inputs.outside.items() if inputs.outside.get(q, old) != old
    ]
    inputs |= inherited.inputs
    stored = {p: known for p, known in inherited.stored.items() if not flags.get(p, 0) & CHANGES}
    # A folder of the Tree that was moved or locked is more than `Lease.update` can put right.
    if not any(plan.tree.folder(path) for path in found.touched):
        warnings = [each for each in diagnostics if each.severity == "warning"]
        expected = list(found.made) if execution.passed else inherited.expected
        lease.state = State(found, inputs, None, warnings, stored, expected, 0)
    return Attempt(execution, found, inputs, diagnostics, moved, stored)


def _commands(done: Attempt, files: Files, first_step: int) -> list[Invocation]:
    assert done.execution.outcome.trace
    commands = invocations_in(done.execution.outcome.trace, first_step)
    mark_plain(commands, done.execution.passed, files)
    return commands


def _shows_ccache(lease: Lease, done: Attempt) -> bool:
    paths = selected(lease.plan, done.differences.made)
    return compiler_cache.shows_in(
        f"{lease.workspace.contents}/{path}" for path in paths if path not in done.stored
    )
