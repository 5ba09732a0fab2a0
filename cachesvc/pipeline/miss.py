"""The stages of a miss: stage, run, collect, store."""

import time

import toolchains
from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.model.units import format_size
from cachesvc.pipeline.context import Built, Call, Context, Plan
from cachesvc.pipeline.execute.collect import collect
from cachesvc.pipeline.execute.fetch import dependencies
from cachesvc.pipeline.execute.inputs import disturbed, missing_beyond
from cachesvc.pipeline.execute.run import Ran
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.notes import hidden_files, logs, repeats
from cachesvc.pipeline.notes.leftovers import prebuilt_in
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.reuse import pool
from cachesvc.pipeline.reuse.attempt import Attempt, attempt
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
        pool.claim(context, call, plan._replace(fetched=fetched)) as site,
    ):
        started = time.monotonic()
        done = attempt(site, log_path)
        built = Built(
            outcome=done.ran.outcome,
            log=logs.from_root(done.ran.log, done.ran.seen_at),
            diagnostics=done.diagnostics,
            notes=_notes(plan, done.ran),
            workspace="warm" if done.warm else "empty",
        )
        writers.acquire(shared=True)
        if not done.ran.passed:
            site.put_back()
            return _failed(context, call, plan, built, done)
        call.observer.progress("store", "Storing the outputs")
        try:
            details = _details(site, done)
        except CachesvcError as error:
            return built._replace(problem=error.problem)
        site.put_back()
    product, moved = _product(context, plan, done, built.log, details, time.monotonic() - started)
    if moved:
        built.notes.append(f"Nothing was cached: {some(moved, 2)} changed while the build ran.")
    elif publish:
        entries.publish(context.store, product.entry, encode(plan.action._asdict()), plan.tree)
        repeats.forget(context, plan)
    return built._replace(product=product)


def _details(site: pool.Site, done: Attempt) -> Details:
    sources = site.workspace.sources
    outputs, notes = collect(
        site.context, site.plan, sources, done.ran.seen_at, done.survey, done.stored
    )
    if done.seen is None and not site.plan.action.image:
        notes.append(
            f"This build was not traced ({done.ran.outcome.untraced or 'tracing is turned off'}). "
            "Its Entry rests on every source, the tools, the mounts and the system's packages."
        )
    return Details(
        outputs=outputs,
        warnings=tuple(each for each in done.diagnostics if each.severity == "warning"),
        notes=tuple(notes),
        sought=tuple(sorted(done.seen.sought if done.seen else ())),
        prebuilt=prebuilt_in(
            site.plan.tree, sources, done.ran.outcome.trace, done.survey.rewritten
        ),
    )


def _product(
    context: Context, plan: Plan, done: Attempt, log: str, details: Details, seconds: float
) -> tuple[Product, list[str]]:
    """Also gives what changed on the host during the build, which forbids publishing it."""
    witness, seen = observations.Witness(context, plan), done.seen
    outside = seen.outside if seen else witness.untraced()
    entry = Entry(
        key=plan.key,
        action=plan.action_digest,
        tree=plan.tree.digest,
        project=plan.project.identity,
        build_ms=round(seconds * 1000),
        traced=seen is not None,
        log=context.store.blobs.put(log.encode()),
        details=entries.put_details(context.store, details),
        inside=observations.put(
            context, {q: witness.inside(q) for q in (seen.inside if seen else ())}
        ),
        outside=observations.put(context, outside),
    )
    moved = done.disturbed if seen else disturbed(context, plan, outside, done.ran.started_ns)
    return Product(entry, details), moved


def _failed(context: Context, call: Call, plan: Plan, built: Built, done: Attempt) -> Built:
    trace, seen = built.outcome.trace, done.seen
    if built.outcome.ending != "exited":
        return built
    notes = [*plan.doubts]
    # After a failed fetch the cure may be the network, and trying again is right.
    if not call.unfetched and (earlier := repeats.earlier(context, plan)):
        notes.append(repeats.note(earlier))
    if not done.disturbed:
        outside = seen.outside if seen else observations.Witness(context, plan).untraced()
        repeats.remember(context, call, plan, outside)
    if seen and trace:
        errors = " ".join(each.message for each in built.diagnostics if each.severity == "error")
        notes += hidden_files.in_checkout(context, plan, seen.sought, errors)
        notes += hidden_files.on_host(context, plan, missing_beyond(trace))
    return built._replace(notes=[*notes, *built.notes])


def _notes(plan: Plan, ran: Ran) -> list[str]:
    notes, outcome, limits = [], ran.outcome, plan.limits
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
        if joined := toolchains.missing_step(plan.action.steps, names, ran.log):
            notes.append(
                "Every build starts from the sources alone, so give all its steps in one command: "
                + command.show(joined)
            )
    if outcome.log_cut:
        notes.append(f"The log passed {format_size(limits.log_bytes)}, so its middle is left out.")
    return notes
