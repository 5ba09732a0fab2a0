"""Run a build in a workspace: warm where that is safe, and otherwise from empty."""

import contextlib
from typing import NamedTuple

import toolchains
from cachesvc import command
from cachesvc.pipeline import compiler_cache, observe
from cachesvc.pipeline.collect import selected
from cachesvc.pipeline.compiler_cache import CompilerCache
from cachesvc.pipeline.pool import Site
from cachesvc.pipeline.run import Ran, run
from cachesvc.pipeline.seen import Seen, disturbed, relative, seen_in, workspace_flags
from cachesvc.pipeline.state import State, Stored
from cachesvc.pipeline.survey import Survey, survey
from cachesvc.pipeline.warm import StartEmpty
from cachesvc.pipeline.warm.audit import audit, audit_success
from cachesvc.pipeline.warm.commands import Command, commands_in, mark_plain
from cachesvc.pipeline.warm.decide import decide, require_no_globbing
from cachesvc.pipeline.warm.files import Files
from cachesvc.pipeline.warm.memory import Memory, learn
from cachesvc.pipeline.warm.warnings import still_standing, warned_units
from cachesvc.sandbox.spec import WORKSPACE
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
    call = site.call
    if not call.request.clean and site.state and site.state.memory and site.has_same_action:
        try:
            return _warm(site, site.state, site.state.memory, log_path)
        except StartEmpty as reason:
            call.observer.progress("stage", f"Starting from empty: {reason}")
    if not call.request.clean:
        with compiler_cache.claim(site.context, site.plan) as cache:
            if cache and (done := _assisted(site, cache, log_path)):
                return done
    return _from_empty(site, None, log_path)


def _warm(site: Site, before: State, memory: Memory, log_path: str) -> Attempt:
    if changed := observe.Witness(site.context, site.plan).changed_outside(before.seen.outside):
        raise StartEmpty(f"{changed[0][1:]} changed")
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
    if changed := [*done.disturbed, *done.survey.rewritten]:
        raise StartEmpty(f"{changed[0]} changed during the warm build")
    if done.seen is None or site.state is None:
        raise StartEmpty("the warm build could not be checked")
    files = Files(site.workspace, site.plan.tree, done.survey)
    commands = _commands(done, files, undo.first_step)
    audit(memory, commands, files)
    memory = learn(memory, commands, done.ran.passed, files)
    if done.ran.passed:
        audit_success(memory, before.expected, done.survey.made)
        if compiler_cache.installed(site.workspace) and _shows_ccache(site, done):
            raise StartEmpty("an output holds the compiler's path")
    site.state = site.state._replace(memory=memory)
    return done


def _assisted(site: Site, cache: CompilerCache, log_path: str) -> Attempt | None:
    """None if ccache proves to leave a mark on this project's builds."""
    done = _from_empty(site, cache, log_path)
    trace, finished = done.ran.outcome.trace, done.ran.outcome.ending == "exited"
    if finished and (
        compiler_cache.misleads(site.workspace, trace, done.ran.log)
        or (done.ran.passed and _shows_ccache(site, done))
    ):
        cache.keep({}, unfit=True)
        return None
    if done.seen and trace and not done.disturbed:
        unfit = compiler_cache.overlooks_a_file(trace, finished=finished)
        if finished or not unfit:  # half a compile is a reason to drop the cache, and no more
            cache.keep(done.seen.outside, unfit=unfit)
    return done


def _from_empty(site: Site, cache: CompilerCache | None, log_path: str) -> Attempt:
    site.make_empty()
    if cache:
        compiler_cache.install(site.plan, site.workspace)
    seen = Seen(frozenset(), cache.outside if cache else {}, frozenset())
    done = _run(site, cache, log_path, 0, State(Survey.blank(), seen, None, [], {}, None, 0))
    is_orderly = done.ran.outcome.ending == "exited" and not done.disturbed
    if site.state and is_orderly and not done.survey.rewritten:
        files = Files(site.workspace, site.plan.tree, done.survey)
        with contextlib.suppress(StartEmpty):
            memory = learn(Memory.blank(), _commands(done, files, 0), done.ran.passed, files)
            site.state = site.state._replace(memory=memory)
    return done


def _run(
    site: Site, cache: CompilerCache | None, log_path: str, first_step: int, inherited: State
) -> Attempt:
    """Leaves `site.state` without a Memory: the caller adds one if the build can be trusted."""
    context, call, plan = site.context, site.call, site.plan
    call.observer.progress("run", command.show(plan.action.steps[first_step:]))
    ran = run(context, call, plan, site.workspace, cache, first_step, log_path)
    trace = ran.outcome.trace
    flags = workspace_flags(trace) if trace else None
    found = survey(site.workspace.sources, plan.tree, flags, inherited.survey)
    diagnostics = toolchains.parse_log(
        ran.log,
        workspace=ran.seen_at,
        directory=plan.action.directory,
        exists=lambda path: path in found.made or plan.tree.find(path) is not None,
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
