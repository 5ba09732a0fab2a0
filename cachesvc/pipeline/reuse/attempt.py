"""Run a build in a workspace: warm where that is safe, and otherwise from empty."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import toolchains
from cachesvc.model import command
from cachesvc.pipeline.execute.collect import detected, selected
from cachesvc.pipeline.execute.differences import Survey, survey
from cachesvc.pipeline.execute.inputs import Seen, disturbed, relative, seen_in, workspace_flags
from cachesvc.pipeline.execute.run import Ran, run
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.resolve.ecosystems import sources_of
from cachesvc.pipeline.reuse import compiler_cache, tool_cache
from cachesvc.pipeline.reuse.compiler_cache import CompilerCache
from cachesvc.pipeline.reuse.pool import Site
from cachesvc.pipeline.reuse.state import State, Stored
from cachesvc.pipeline.reuse.warm import StartEmpty
from cachesvc.pipeline.reuse.warm.audit import audit, audit_success
from cachesvc.pipeline.reuse.warm.commands import Command, commands_in, mark_plain
from cachesvc.pipeline.reuse.warm.decide import decide, require_no_globbing
from cachesvc.pipeline.reuse.warm.files import Files
from cachesvc.pipeline.reuse.warm.invalidate import Surprise, audit_tools, audit_units, invalidate
from cachesvc.pipeline.reuse.warm.memory import Memory, learn
from cachesvc.pipeline.reuse.warm.tracking import Tracking, runs_in
from cachesvc.pipeline.reuse.warm.tracking import learn as learn_tracking
from cachesvc.pipeline.reuse.warm.warnings import still_standing, warned_units
from cachesvc.sandbox.spec import WORKSPACE, Mount
from cachesvc.sandbox.tracing.flags import CHANGES


class Attempt(NamedTuple):
    ran: Ran
    survey: Survey
    seen: Seen | None  # with what it inherits; None if it was not traced
    diagnostics: list[toolchains.Diagnostic]
    disturbed: list[str]  # what changed on the host while it ran
    stored: Stored
    warm: bool = False


def attempt(site: Site, log_path: str) -> Attempt:
    """Leaves `site.state` as the workspace now is, or None if that is not known."""
    call, before = site.call, site.state
    if call.request.clean:
        return _from_empty(site, None, log_path)
    before = before if site.has_same_action else None
    if before and before.memory:
        with _or_empty(site):
            return _warm(site, before, before.memory, log_path)
    with compiler_cache.claim(site.context, site.plan) as cache:
        if before and before.tracking:
            with _or_empty(site):
                return _tracked(site, before, before.tracking, cache, log_path)
        if cache and (done := _assisted(site, cache, log_path)):
            return done
    return _from_empty(site, None, log_path)


@contextlib.contextmanager
def _or_empty(site: Site) -> Iterator[None]:
    try:
        yield
    except StartEmpty as reason:
        site.call.observer.progress("stage", f"Starting from empty: {reason}")


def _require_same_host(site: Site, before: State) -> None:
    if changed := observations.Witness(site.context, site.plan).changed_outside(
        before.seen.outside
    ):
        raise StartEmpty(f"{changed[0][1:]} changed")


def _require_traced(site: Site, done: Attempt) -> State:
    if changed := [*done.disturbed, *done.survey.rewritten]:
        raise StartEmpty(f"{changed[0]} changed during the warm build")
    if done.seen is None or site.state is None:
        raise StartEmpty("the warm build could not be checked")
    return site.state


def _warm(site: Site, before: State, memory: Memory, log_path: str) -> Attempt:
    _require_same_host(site, before)
    undo = decide(memory, before.seen.inside, site.edits, warned_units(before.warnings))
    read = Files(site.workspace, site.plan.tree, before.survey).text
    require_no_globbing(memory, before.survey.made, read)
    unmade = {
        inner for path in undo.files if (inner := relative(path)) in before.survey.made and inner
    }
    memory = memory._replace(
        owed=undo.commands, deleted=memory.deleted | {f"{WORKSPACE}/{path}" for path in unmade}
    )
    kept = {path: size for path, size in before.survey.made.items() if path not in unmade}
    inherited = before._replace(
        survey=before.survey._replace(made=kept),
        warnings=still_standing(before.warnings, memory, undo.commands),
    )
    site.update(unmade)
    done = _run(site, None, log_path, undo.first_step, inherited)._replace(warm=True)
    if done.ran.outcome.ending != "exited":
        return done
    state = _require_traced(site, done)
    files = Files(site.workspace, site.plan.tree, done.survey)
    commands = _commands(done, files, undo.first_step)
    audit(memory, commands, files)
    memory = learn(memory, commands, done.ran.passed, files)
    if done.ran.passed:
        audit_success(memory, before.expected, done.survey.made)
        if compiler_cache.installed(site.workspace) and _shows_ccache(site, done):
            raise StartEmpty("an output holds the compiler's path")
    site.state = state._replace(memory=memory)
    return done


def _tracked(
    site: Site,
    before: State,
    tracking: Tracking,
    cache: CompilerCache | None,
    log_path: str,
    thorough: bool = False,
) -> Attempt:
    """After a Surprise it tries once more, with only the compiled third-party packages."""
    _require_same_host(site, before)
    if bool(cache) != bool(compiler_cache.installed(site.workspace)):
        raise StartEmpty("the compiler cache has come or gone")
    edits, found = site.edits, before.survey
    outputs = {*selected(site.plan, found.made), *detected(site.plan, found.made)}
    invalid = invalidate(tracking, edits, {*found.made, *found.extras}, outputs, thorough=thorough)
    kept = found._replace(
        made={path: size for path, size in found.made.items() if path not in invalid.unmade},
        extras=found.extras - invalid.unmade,
    )
    site.update(invalid.unmade)
    site.clear_scratch()
    site.freshen(invalid.scripts)
    # The tools repeat their own warnings.
    seen = before.seen | Seen(frozenset(), cache.outside if cache else {}, frozenset())
    done = _run(site, cache, log_path, 0, before._replace(survey=kept, seen=seen, warnings=[]))
    if cache and not _settle(site, cache, done):
        raise StartEmpty("an output holds the compiler's path")
    if done.ran.outcome.ending != "exited":
        return done._replace(warm=True)
    state, passed = _require_traced(site, done), done.ran.passed
    files = Files(site.workspace, site.plan.tree, done.survey)
    runs, bystanders = runs_in(_commands(done, files, 0))
    made = {*done.survey.made, *done.survey.extras}
    after = learn_tracking(invalid.tracking, runs, bystanders, made, files, passed)
    audit_tools(invalid.tracking, after, runs, bystanders, passed)
    try:
        after = audit_units(invalid.tracking, after, runs, bystanders, passed)
    except Surprise as reason:
        if thorough:
            raise
        site.call.observer.progress("stage", f"Building the project's own packages anew: {reason}")
        return _tracked(site, state, after, cache, log_path, thorough=True)
    site.state = state._replace(tracking=after)
    return done._replace(warm=True)


def _assisted(site: Site, cache: CompilerCache, log_path: str) -> Attempt | None:
    """None if ccache proves to leave a mark on this project's builds."""
    done = _from_empty(site, cache, log_path)
    return done if _settle(site, cache, done) else None


def _settle(site: Site, cache: CompilerCache, done: Attempt) -> bool:
    """Keep the cache if it is fit. False if it has left a mark on this build."""
    trace, finished = done.ran.outcome.trace, done.ran.outcome.ending == "exited"
    if finished and (
        compiler_cache.misleads(site.workspace, trace, done.ran.log)
        or (done.ran.passed and _shows_ccache(site, done))
    ):
        cache.keep({}, unfit=True)
        return False
    if done.seen and trace and not done.disturbed:
        unfit = compiler_cache.overlooks_a_file(trace, finished=finished)
        if finished or not unfit:  # half a compile is a reason to drop the cache, and no more
            cache.keep(done.seen.outside, unfit=unfit)
    return True


def _from_empty(site: Site, cache: CompilerCache | None, log_path: str) -> Attempt:
    site.make_empty()
    if cache:
        compiler_cache.install(site.plan, site.workspace)
    seen = Seen(frozenset(), cache.outside if cache else {}, frozenset())
    try:
        done = _run(site, cache, log_path, 0, State(Survey.blank(), seen, None, [], {}, None, 0))
    except StartEmpty as reason:  # the cache that was to blame is gone by now
        site.call.observer.progress("stage", f"Starting from empty: {reason}")
        return _from_empty(site, cache, log_path)
    is_orderly = done.ran.outcome.ending == "exited" and not done.disturbed
    if site.state and is_orderly and not done.survey.rewritten:
        files = Files(site.workspace, site.plan.tree, done.survey)
        with contextlib.suppress(StartEmpty):
            site.state = _first_lesson(
                site.state, _commands(done, files, 0), files, done.ran.passed
            )
    return done


def _first_lesson(state: State, commands: list[Command], files: Files, passed: bool) -> State:
    roles = {command.role for command in commands}
    if "relinker" in roles:
        made = {*state.survey.made, *state.survey.extras}
        tracking = learn_tracking(Tracking.blank(), *runs_in(commands), made, files, passed)
        return state._replace(tracking=tracking)
    if "hasher" in roles and not any(command.plain for command in commands):
        return state  # its cache holds all that is worth keeping
    return state._replace(memory=learn(Memory.blank(), commands, passed, files))


def _run(
    site: Site, cache: CompilerCache | None, log_path: str, first_step: int, inherited: State
) -> Attempt:
    """Leaves `site.state` without a Memory: the caller adds one if the build can be trusted."""
    with tool_cache.claim(site.context, site.plan, clean=site.call.request.clean) as held:
        if held is None:
            return _observed(site, cache, (), log_path, first_step, inherited)
        inherited = inherited._replace(seen=inherited.seen | held.seen)
        done = _observed(site, cache, (held.mount,), log_path, first_step, inherited)
        trace, files = done.ran.outcome.trace, Files(site.workspace, site.plan.tree, done.survey)
        commands = commands_in(trace, first_step) if trace else []
        is_misled = held.is_filled and (not trace or held.misled(commands, files))
        if is_misled and done.ran.outcome.ending == "exited":
            raise StartEmpty("a file that cached packages rest on may have changed")
        if done.seen and not (is_misled or done.disturbed or done.survey.rewritten):
            held.keep(commands, files, done.seen)
        return done._replace(warm=held.is_filled and any(c.role == "hasher" for c in commands))


def _observed(
    site: Site,
    cache: CompilerCache | None,
    lent: tuple[Mount, ...],
    log_path: str,
    first_step: int,
    inherited: State,
) -> Attempt:
    context, call, plan = site.context, site.call, site.plan
    call.observer.progress("run", command.show(plan.action.steps[first_step:]))
    ran = run(context, call, plan, site.workspace, cache, first_step, log_path, lent)
    trace = ran.outcome.trace
    flags = workspace_flags(trace) if trace else None
    found = survey(site.workspace.sources, plan.tree, flags, inherited.survey)
    files = Files(site.workspace, plan.tree, found)
    diagnostics = toolchains.parse_log(
        ran.log,
        workspace=ran.seen_at,
        directory=plan.action.directory,
        exists=lambda path: path in found.made or plan.tree.find(path) is not None,
        read=lambda path: files.text(f"{WORKSPACE}/{path}"),
        named=lambda name: sources_of(plan.project, plan.tree).named(name, ""),
    )
    diagnostics = list(dict.fromkeys([*diagnostics, *inherited.warnings]))
    if trace is None or flags is None:
        return Attempt(ran, found, None, diagnostics, [], {})
    seen = seen_in(context, plan, trace, flags)
    # An inherited answer stays as it was, so that a change since then shows as a miss later.
    moved = disturbed(context, plan, seen.outside, ran.started_ns)
    moved += [q[1:] for q, old in inherited.seen.outside.items() if seen.outside.get(q, old) != old]
    seen |= inherited.seen
    stored = {p: known for p, known in inherited.stored.items() if not flags.get(p, 0) & CHANGES}
    # A folder of the Tree that was moved or locked is more than `Site.update` can put right.
    if not any(plan.tree.folder(path) for path in found.touched):
        warnings = [each for each in diagnostics if each.severity == "warning"]
        expected = list(found.made) if ran.passed else inherited.expected
        site.state = State(found, seen, None, warnings, stored, expected, 0)
    return Attempt(ran, found, seen, diagnostics, moved, stored)


def _commands(done: Attempt, files: Files, first_step: int) -> list[Command]:
    assert done.ran.outcome.trace
    commands = commands_in(done.ran.outcome.trace, first_step)
    mark_plain(commands, done.ran.passed, files)
    return commands


def _shows_ccache(site: Site, done: Attempt) -> bool:
    paths = selected(site.plan, done.survey.made)
    return compiler_cache.shows_in(
        f"{site.workspace.sources}/{path}" for path in paths if path not in done.stored
    )
