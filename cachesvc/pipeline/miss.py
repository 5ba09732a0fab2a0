"""The stages of a miss: stage, run, collect, store."""

import contextlib
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

import toolchains
from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.model.units import format_size
from cachesvc.pipeline.admit import memory
from cachesvc.pipeline.admit.review import review
from cachesvc.pipeline.built import Built
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.execute import asking, git_asking, image
from cachesvc.pipeline.execute.fetch import dependencies
from cachesvc.pipeline.execute.git_objects import lending
from cachesvc.pipeline.execute.rules import Makefiles, makefiles_of
from cachesvc.pipeline.execute.run import Execution
from cachesvc.pipeline.execute.steady import choose as steady
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.notes import hidden_files, landlock, logs, repeats, scripts, submodules
from cachesvc.pipeline.notes.scripts import Scripts
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.product import details_of, product_of, refused_in
from cachesvc.pipeline.reuse import pool
from cachesvc.pipeline.reuse.attempt import attempt
from cachesvc.pipeline.reuse.runs import Attempt, Runs
from cachesvc.pipeline.reuse.steps import hidden_rules
from cachesvc.source.digest import encode
from cachesvc.source.git import dot_git_of
from cachesvc.store import entries, garbage
from cachesvc.store.asked import Asked, Rule
from cachesvc.store.entries import Details
from cachesvc.store.locks import Lock

if TYPE_CHECKING:
    from cachesvc.pipeline.reuse.shared.supply import Supply


def build(
    context: Context,
    call: Call,
    plan: Plan,
    log_path: str,
    writers: Lock,
    supply: "Supply | None" = None,
    *,
    publish: bool = True,
) -> Built:
    """Takes `writers` once there is something to store, and leaves it to the caller to release."""
    context.analyzer.start()
    with steady.settled(context, image.placed(context, plan)) as plan:
        built = _build(context, call, plan, log_path, writers, supply, publish=publish)
    notes = [*built.notes, *steady.first_use(context, plan), *submodules.empty(plan)]
    return built._replace(notes=notes)


def _build(
    context: Context,
    call: Call,
    plan: Plan,
    log_path: str,
    writers: Lock,
    supply: "Supply | None",
    *,
    publish: bool,
) -> Built:
    with (
        memory.doubting_packages(context, plan),
        dependencies(context, call, plan) as fetched,
        lending(context, call, plan._replace(fetched=fetched)) as supplied,
        pool.claim(context, call, supplied) as lease,
        contextlib.closing(supply) if supply else contextlib.nullcontext(),
    ):
        is_flaky = False
        started, runs = time.monotonic(), Runs(lease, log_path, supply)
        done, tally = attempt(runs), runs.tally
        said = _makefiles(lease, done, runs.shelf.rules_of_replayed())
        trace, missed = done.execution.outcome.trace, runs.shelf.missed_by_shared()
        hidden = asking.not_shown(context, plan, trace, missed) if trace else []
        own = scripts.among(plan, _read_by(done))
        said = said._replace(variables=tuple(sorted({*said.variables, *own.variables})))
        asked = _asked(context, plan, done, said, own, hidden, is_whole=not tally.counts.reused)
        built = Built(
            outcome=done.execution.outcome,
            log=logs.from_root(done.execution.log, done.execution.seen_at),
            diagnostics=done.diagnostics,
            notes=_notes(plan, done.execution),
            workspace="warm" if done.warm or tally.counts.reused else "empty",
            steps=tally.counts,
            step_reports=tally.reports,
            saved_ms=round(tally.saved_ms),
            sandbox=plan.runs_in,
        )
        writers.acquire(shared=True)
        if publish and not git_asking.was_misled(plan, asked):
            used = runs.publish_steps(done, said.rules)
            built = built._replace(used=used._replace(missed=(*hidden,)))
        runs.shelf.close()
        if runs.lacking:
            lease.put_back()
            memory.start_over(context, call, plan, runs.lacking)
        if not (done.execution.passed or done.verdict):
            lease.put_back()
            return _failed(context, call, plan, built, done, asked, said)
        call.observer.progress("store", "Storing the outputs")
        try:
            details, differences = details_of(lease, done, asked, said, own)
        except CachesvcError as error:
            return built._replace(problem=error.problem)
        if details.tested and not details.tested.has_passed:
            publish = False
            is_flaky = _forget_passes(lease, done) and call.request.clean
            built.notes.extend(hidden_files.of_network(done.execution.log, has_failed=True))
        lease.put_back()
    if is_flaky:  # a stored Step or a workspace would repeat the pass
        garbage.forget_work(context.store, plan.project.identity)
        built.notes.append("These tests had passed on the same sources, so that run is forgotten.")
    reviewed = review(context, call, plan, details)
    seconds = time.monotonic() - started + built.saved_ms / 1000  # what a hit saves
    product, moved = product_of(context, plan, done, built.log, details, seconds, differences)
    if moved:
        built.notes.append(f"Nothing was cached: {some(moved, 2)} changed while the build ran.")
    elif publish:
        action = encode(plan.action._asdict())
        entries.publish(context.store, product.entry, action, plan.tree, plan.plain.key)
        repeats.forget(context, plan)
    return built._replace(product=product, is_cached=publish and not moved, review=reviewed)


def _read_by(done: Attempt) -> list[str]:
    inside = done.inputs.inside if done.inputs else ()
    return [path for aspect, path in inside if aspect == observations.CONTENT]


def _forget_passes(lease: pool.Lease, done: Attempt) -> bool:
    """Nothing may stand in for tests that failed. Says whether this Key had an Entry."""
    store = lease.context.store
    passes = entries.listed(store, entries.by_key(lease.plan.key))
    entries.remove(store, passes)
    if done.execution.passed:  # by its exit code, so a Patch would find nothing to do
        lease.record = None
    return any(passes.values())


def _makefiles(lease: pool.Lease, done: Attempt, of_replayed: Mapping[str, Rule]) -> Makefiles:
    """A Patch runs no make, so what it said last time holds."""
    plan, outcome = lease.plan, done.execution.outcome
    if lease.state and lease.state.makefiles:
        return lease.state.makefiles
    if not (outcome.trace and outcome.journal and plan.is_local):
        return Makefiles({}, ())
    traced, made = (outcome.trace, outcome.journal), done.differences.made
    said = makefiles_of(lease.context, lease.call, plan, lease.workspace, traced, made)
    weights, earlier = done.taken.weights.values() if done.taken else (), plan.asked.rules
    rules = hidden_rules.completed(said.rules, outcome.journal, weights, (earlier, of_replayed))
    # A script shows no file that it found.
    rules = {t: rule for t, rule in earlier.items() if t in plan.given.ignored} | rules
    said = said._replace(rules=rules)
    if lease.state and done.execution.passed:
        lease.state = lease.state._replace(makefiles=said)
    return said


def _asked(
    context: Context,
    plan: Plan,
    done: Attempt,
    said: Makefiles,
    own: Scripts,
    hidden: list[str],
    *,
    is_whole: bool,
) -> Asked:
    """A Step that is reused shows nothing of what it did not find, so what is known stays."""
    trace, journal, given = done.execution.outcome.trace, done.execution.outcome.journal, plan.given
    if trace is None or done.inputs is None:
        return Asked(search_paths=tuple(sorted(plan.search_paths)))
    asked = Asked(
        programs=asking.programs_among(plan, done.inputs.outside),
        files=tuple(path for path in plan.asked.files if plan.tree.find(path)),
        rules=said.rules,
        leftovers=asking.leftovers_in(plan, journal) if journal else (),
        refs=plan.asked.refs if given.views else 0,
        place=plan.asked.place if plan.action.place else "",
        lists_above=plan.asked.lists_above,
        beyond=() if is_whole else plan.asked.beyond,
        search_paths=observations.search_paths_in(done.inputs.outside),
        packages=plan.asked.packages,
        rewritten=tuple(p for p in done.differences.rewritten if given.views and not dot_git_of(p)),
    )
    asked = asked.joined(asking.of_trace(context, plan, trace, hidden, done.differences.made, own))
    return asked.joined(git_asking.of_trace(plan, trace, journal))


def _failed(
    context: Context,
    call: Call,
    plan: Plan,
    built: Built,
    done: Attempt,
    asked: Asked,
    said: Makefiles,
) -> Built:
    trace, inputs = built.outcome.trace, done.inputs
    if built.outcome.ending != "exited":
        return built
    errors = " ".join(each.message for each in built.diagnostics if each.severity == "error")
    asked = asked.joined(Asked(packages=asking.packages_missed(plan, done.execution.log)))
    details = Details({}, (), (), tuple(sorted(inputs.sought if inputs else ())), asked=asked)
    details = details._replace(variables=said.variables)
    notes = [*review(context, call, plan, details, errors).notes, *plan.doubts]
    # After a failed fetch the cure may be the network, and trying again is right.
    if not call.unfetched and (earlier := repeats.earlier(context, plan)):
        notes.insert(0, repeats.note(earlier))
    if not done.host_changes:
        outside = inputs.outside if inputs else Checker(context, plan).untraced()
        repeats.remember(context, call, plan, outside)
    if trace and context.rights.sees_host:
        notes += hidden_files.above_root(plan, asking.above_root(plan, trace))
    notes += hidden_files.of_network(done.execution.log, has_failed=True)
    notes += landlock.of_refusals(refused_in(done))
    return built._replace(notes=[*notes, *built.notes])


def _notes(plan: Plan, execution: Execution) -> list[str]:
    notes, outcome, limits = [], execution.outcome, plan.limits
    if outcome.ending == "timeout":
        notes.append(
            f"The build passed its limit of {limits.seconds:g} s. "
            "Raise that with --timeout, or with `timeout` in its target."
        )
    elif outcome.ending == "out_of_memory":
        notes.append(
            f"The build passed its memory limit of {format_size(limits.memory_bytes)}. "
            "`memory` under [limits] in the user's config raises that."
        )
    elif outcome.ending == "exited" and outcome.exit_code:
        folder = plan.tree.folder(plan.action.directory)
        names = folder.nodes.keys() if folder else ()
        if joined := toolchains.missing_step(plan.action.steps, names, execution.log):
            notes.append(
                "Every build starts from the sources alone, so give all its steps in one command: "
                + command.show(joined)
            )
    if outcome.log_cut:
        notes.append(f"The log passed {format_size(limits.log_bytes)}, so its middle is left out.")
    return notes
