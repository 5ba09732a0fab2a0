"""The stages of a miss: stage, run, collect, store."""

import time

import toolchains
from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.model.units import format_size
from cachesvc.pipeline.built import Built
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.execute.collect import collect, outputs_among
from cachesvc.pipeline.execute.fetch import dependencies
from cachesvc.pipeline.execute.inputs import changed_on_host, missing_beyond
from cachesvc.pipeline.execute.run import Execution
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.notes import hidden_files, logs, repeats
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.reuse import pool
from cachesvc.pipeline.reuse.attempt import attempt
from cachesvc.pipeline.reuse.runs import Attempt, Runs
from cachesvc.source.digest import encode
from cachesvc.store import entries
from cachesvc.store.entries import Details, Entry, Product
from cachesvc.store.locks import Lock


def build(
    context: Context, call: Call, plan: Plan, log_path: str, writers: Lock, *, publish: bool = True
) -> Built:
    """Takes `writers` once there is something to store, and leaves it to the caller to release."""
    context.analyzer.start()
    with (
        dependencies(context, call, plan) as fetched,
        pool.claim(context, call, plan._replace(fetched=fetched)) as lease,
    ):
        started, runs = time.monotonic(), Runs(lease, log_path)
        done, tally = attempt(runs), runs.tally
        built = Built(
            outcome=done.execution.outcome,
            log=logs.from_root(done.execution.log, done.execution.seen_at),
            diagnostics=done.diagnostics,
            notes=_notes(plan, done.execution),
            workspace="warm" if done.warm or tally.counts.reused else "empty",
            steps=tally.counts,
            step_reports=tally.reports,
            saved_ms=round(tally.saved_ms),
        )
        writers.acquire(shared=True)
        if publish:
            runs.publish_steps(done)
        runs.shelf.close()
        if not done.execution.passed:
            lease.put_back()
            return _failed(context, call, plan, built, done)
        call.observer.progress("store", "Storing the outputs")
        try:
            details = _details(lease, done)
        except CachesvcError as error:
            return built._replace(problem=error.problem)
        lease.put_back()
    seconds = time.monotonic() - started + built.saved_ms / 1000  # what a hit saves
    product, moved = _product(context, plan, done, built.log, details, seconds)
    if moved:
        built.notes.append(f"Nothing was cached: {some(moved, 2)} changed while the build ran.")
    elif publish:
        entries.publish(context.store, product.entry, encode(plan.action._asdict()), plan.tree)
        repeats.forget(context, plan)
    return built._replace(product=product, is_cached=publish and not moved)


def _details(lease: pool.Lease, done: Attempt) -> Details:
    sources = lease.workspace.contents
    paths = done.outputs or outputs_among(lease.plan, done.differences.made)
    seen_at = done.execution.seen_at
    outputs, notes = collect(lease.context, paths, sources, seen_at, done.differences, done.stored)
    lease.state = lease.state and lease.state._replace(outputs=paths)
    if done.inputs is None and not lease.plan.action.image:
        why = done.execution.outcome.untraced or "tracing is turned off"
        notes.append(
            f"This build was not traced ({why}). "
            "Its Entry rests on every source, the tools, the mounts and the system's packages."
        )
    return Details(
        outputs=outputs,
        warnings=tuple(each for each in done.diagnostics if each.severity == "warning"),
        notes=tuple(notes),
        sought=tuple(sorted(done.inputs.sought if done.inputs else ())),
        prebuilt=done.prebuilt,
    )


def _product(
    context: Context, plan: Plan, done: Attempt, log: str, details: Details, seconds: float
) -> tuple[Product, list[str]]:
    """Also gives what changed on the host during the build, which forbids publishing it."""
    checker, inputs = Checker(context, plan), done.inputs
    outside = inputs.outside if inputs else checker.untraced()
    entry = Entry(
        key=plan.key,
        action=plan.action_digest,
        tree=plan.tree.digest,
        project=plan.project.identity,
        build_ms=round(seconds * 1000),
        traced=inputs is not None,
        log=context.store.blobs.put(log.encode()),
        details=entries.put_details(context.store, details),
        inside=context.store.blobs.put(done.answers),
        outside=observations.put(context.store, outside),
    )
    moved = (
        done.host_changes
        if inputs
        else changed_on_host(context, plan, outside, done.execution.started_ns)
    )
    return Product(entry, details), moved


def _failed(context: Context, call: Call, plan: Plan, built: Built, done: Attempt) -> Built:
    trace, inputs = built.outcome.trace, done.inputs
    if built.outcome.ending != "exited":
        return built
    notes = [*plan.doubts]
    # After a failed fetch the cure may be the network, and trying again is right.
    if not call.unfetched and (earlier := repeats.earlier(context, plan)):
        notes.append(repeats.note(earlier))
    if not done.host_changes:
        outside = inputs.outside if inputs else Checker(context, plan).untraced()
        repeats.remember(context, call, plan, outside)
    if inputs and trace:
        errors = " ".join(each.message for each in built.diagnostics if each.severity == "error")
        notes += hidden_files.in_checkout(context, plan, inputs.sought, errors)
        notes += hidden_files.on_host(context, plan, missing_beyond(trace))
    return built._replace(notes=[*notes, *built.notes])


def _notes(plan: Plan, execution: Execution) -> list[str]:
    notes, outcome, limits = [], execution.outcome, plan.limits
    if outcome.ending == "timeout":
        notes.append(
            f"The build passed its limit of {limits.seconds:g} s. "
            "--timeout, or `timeout` in its target, raises that."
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
