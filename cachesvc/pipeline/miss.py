"""The stages of a miss: stage, run, collect, store."""

import time

import toolchains
from cachesvc import command
from cachesvc.errors import CachesvcError
from cachesvc.pipeline import logs, observe, repeats, unseen
from cachesvc.pipeline.collect import collect
from cachesvc.pipeline.context import Built, Call, Context, Plan
from cachesvc.pipeline.run import Ran, run
from cachesvc.pipeline.seen import Seen, disturbed, missing_beyond, seen_in, workspace_flags
from cachesvc.pipeline.stage import stage
from cachesvc.pipeline.survey import Survey, survey
from cachesvc.pipeline.wording import some
from cachesvc.source.digest import encode
from cachesvc.source.tree import Change, changes
from cachesvc.store import entries, workspaces
from cachesvc.store.entries import Details, Entry, Product
from cachesvc.store.locks import Lock
from cachesvc.units import format_size


def build(
    context: Context, call: Call, plan: Plan, log_path: str, writers: Lock, *, publish: bool = True
) -> Built:
    """Takes `writers` once there is something to store, and leaves it to the caller to release."""
    started = time.monotonic()
    context.analyzer.start()
    with workspaces.claim(context.store, []) as workspace:
        call.observer.progress("stage", f"Copying {plan.tree.file_count:,} files")
        top = Change("", None, plan.tree.find(""))
        stage(call, plan, workspace.sources, [top, *changes(None, plan.tree, str.encode)])
        call.observer.progress("run", command.show(plan.action.steps))
        ran = run(context, call, plan, workspace, log_path)
        trace = ran.outcome.trace
        flags = workspace_flags(trace) if trace else None
        found = survey(workspace.sources, plan.tree, flags, Survey.blank())
        seen = seen_in(context, plan, trace, flags) if trace and flags is not None else None
        built = Built(
            outcome=ran.outcome,
            log=logs.from_root(ran.log, ran.seen_at),
            diagnostics=_diagnostics(plan, ran, found),
            notes=_notes(plan, ran),
            workspace="empty",
        )
        writers.acquire(shared=True)
        if not ran.passed:
            return _failed(context, call, plan, built, seen)
        call.observer.progress("store", "Storing the outputs")
        try:
            outputs, notes = collect(context, plan, workspace.sources, ran.seen_at, found)
        except CachesvcError as error:
            return built._replace(problem=error.problem)
    if seen is None:
        notes.append(
            f"This build was not traced ({ran.outcome.untraced or 'tracing is turned off'}). Its "
            "Entry rests on every source, the tools, the mounts and the system's packages."
        )
    warnings = tuple(each for each in built.diagnostics if each.severity == "warning")
    details = Details(outputs, warnings, tuple(notes), tuple(sorted(seen.sought if seen else ())))
    witness = observe.Witness(context, plan)
    outside = seen.outside if seen else witness.untraced()
    entry = Entry(
        key=plan.key,
        action=plan.action_digest,
        tree=plan.tree.digest,
        project=plan.project.identity,
        build_ms=round((time.monotonic() - started) * 1000),
        traced=seen is not None,
        log=context.store.blobs.put(built.log.encode()),
        details=entries.put_details(context.store, details),
        inside=observe.put(context, {q: witness.inside(q) for q in (seen.inside if seen else ())}),
        outside=observe.put(context, outside),
    )
    if moved := disturbed(context, plan, outside, ran.started_ns):
        built.notes.append(f"Nothing was cached: {some(moved, 2)} changed while the build ran.")
    elif publish:
        entries.publish(context.store, entry, encode(plan.action._asdict()), plan.tree)
        repeats.forget(context, plan)
    return built._replace(product=Product(entry, details))


def _failed(context: Context, call: Call, plan: Plan, built: Built, seen: Seen | None) -> Built:
    trace = built.outcome.trace
    if built.outcome.ending != "exited":
        return built
    notes = []
    if earlier := repeats.earlier(context, plan):
        notes.append(repeats.note(earlier))
    outside = seen.outside if seen else observe.Witness(context, plan).untraced()
    repeats.remember(context, call, plan, outside)
    if seen and trace:
        errors = " ".join(each.message for each in built.diagnostics if each.severity == "error")
        notes += unseen.in_checkout(context, plan, seen.sought, errors)
        notes += unseen.on_host(context, plan, missing_beyond(trace))
    return built._replace(notes=[*notes, *built.notes])


def _diagnostics(plan: Plan, ran: Ran, found: Survey) -> list[toolchains.Diagnostic]:
    return toolchains.parse_log(
        ran.log,
        workspace=ran.seen_at,
        directory=plan.action.directory,
        exists=lambda path: path in found.made or plan.tree.find(path) is not None,
    )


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
