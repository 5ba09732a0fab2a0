"""The stages of a miss: stage, run, collect, store."""

import time

import toolchains
from cachesvc import command
from cachesvc.errors import CachesvcError
from cachesvc.pipeline import logs, observe
from cachesvc.pipeline.collect import Survey, collect, survey
from cachesvc.pipeline.context import Built, Call, Context, Plan
from cachesvc.pipeline.run import Ran, run
from cachesvc.pipeline.stage import stage
from cachesvc.source.digest import encode
from cachesvc.source.tree import Change, changes
from cachesvc.store import entries, workspaces
from cachesvc.store.entries import Details, Entry, Product
from cachesvc.store.locks import Lock
from cachesvc.units import format_size


def build(context: Context, call: Call, plan: Plan, log_path: str, writers: Lock) -> Built:
    """Takes `writers` once there is something to store, and leaves it to the caller to release."""
    started = time.monotonic()
    context.analyzer.start()
    outside = observe.Witness(context, plan).untraced()
    with workspaces.claim(context.store, []) as workspace:
        call.observer.progress("stage", f"Copying {plan.tree.file_count:,} files")
        top = Change("", None, plan.tree.find(""))
        stage(call, plan, workspace.sources, [top, *changes(None, plan.tree, str.encode)])
        call.observer.progress("run", command.show(plan.action.steps))
        ran = run(context, call, plan, workspace, log_path)
        found = survey(workspace.sources, plan.tree)
        built = Built(
            outcome=ran.outcome,
            log=logs.from_root(ran.log, ran.seen_at),
            diagnostics=_diagnostics(plan, ran, found),
            notes=_notes(plan, ran),
            workspace="empty",
        )
        writers.acquire(shared=True)
        if not ran.passed:
            return built
        call.observer.progress("store", "Storing the outputs")
        try:
            outputs, notes = collect(context, plan, workspace.sources, ran.seen_at, found)
        except CachesvcError as error:
            return built._replace(problem=error.problem)
    warnings = tuple(each for each in built.diagnostics if each.severity == "warning")
    details = Details(outputs, warnings, tuple(notes))
    entry = Entry(
        key=plan.key,
        action=plan.action_digest,
        tree=plan.tree.digest,
        project=plan.project.identity,
        build_ms=round((time.monotonic() - started) * 1000),
        traced=False,
        log=context.store.blobs.put(built.log.encode()),
        details=entries.put_details(context.store, details),
        inside=observe.put(context, {}),
        outside=observe.put(context, outside),
    )
    if not observe.Witness(context, plan).changed_outside(outside):
        entries.publish(context.store, entry, encode(plan.action._asdict()), plan.tree)
    return built._replace(product=Product(entry, details))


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
