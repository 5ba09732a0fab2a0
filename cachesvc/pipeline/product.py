"""Turn a run that passed into an Entry and its Details."""

from cachesvc.pipeline.admit import wildcards
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.execute import asking
from cachesvc.pipeline.execute.collect import collect, outputs_among
from cachesvc.pipeline.execute.inputs import changed_on_host
from cachesvc.pipeline.execute.rules import Makefiles
from cachesvc.pipeline.execute.steady import choose as steady
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.notes import hidden_files, landlock, stand_ins
from cachesvc.pipeline.notes.scripts import Scripts
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.reuse import pool
from cachesvc.pipeline.reuse.runs import Attempt
from cachesvc.sandbox.spec import ENGINES
from cachesvc.source.digest import name_for
from cachesvc.store import entries
from cachesvc.store.asked import Asked
from cachesvc.store.entries import Details, Entry, Product


def details_of(
    lease: pool.Lease, done: Attempt, asked: Asked, said: Makefiles, own: Scripts
) -> tuple[Details, tuple[str, ...]]:
    """Also gives how the result differs from what bubblewrap's would be."""
    paths = _outputs(lease.plan, done)
    tree, seen_at = lease.plan.scanned, done.execution.seen_at
    read = set(observations.paths_with(observations.CONTENT, done.answers))
    outputs, notes, located, modes, needed_for, erasures, shown = collect(
        lease.context,
        paths or [],
        lease.workspace,
        seen_at,
        done.differences,
        done.stored,
        read,
        lease.plan.steady.folder,
    )
    if lease.state and (paths is not None or lease.state.outputs is None):
        lease.state = lease.state._replace(outputs=paths or [])
    trace, refused = done.execution.outcome.trace, refused_in(done)
    if located and trace:
        needed_for = needed_for or asking.checksummed(trace, located)
    of_folder = landlock.of_erasures(
        erasures, asking.checksummed(trace, erasures) if erasures and trace else ""
    )
    notes += [*landlock.of_refusals(refused), *of_folder]
    notes += stand_ins.notes(lease.plan, shown, names_home=bool(own.home_paths))
    notes += stand_ins.of_discarded(lease.plan, lease.workspace.scratch, own.home_paths)
    notes += hidden_files.of_network(done.execution.log, has_failed=False)
    if done.inputs is None and lease.plan.action.sandbox not in ENGINES:
        notes.append(_untraced(lease.plan, done.execution.outcome.untraced))
    details = Details(
        outputs=outputs,
        warnings=tuple(each for each in done.diagnostics if each.severity == "warning"),
        notes=tuple(notes),
        sought=tuple(sorted(done.inputs.sought if done.inputs else ())),
        asked=asked._replace(place=asked.place or needed_for),
        located=located,
        modes=modes,
        variables=said.variables,
        wildcards=wildcards.inferred(tree, read, done.differences.made),
        steady=lease.plan.steady.folder and name_for(lease.plan.steady.folder),
        tested=done.verdict and done.verdict.tested._replace(lacks_outputs=paths is None),
    )
    return details, (*refused, *(["name its folder"] if of_folder else []))


def _outputs(plan: Plan, done: Attempt) -> list[str] | None:
    """None if tests have changed them, or if it is not known which files those made."""
    made, division = done.differences.made, done.division
    if plan.action.tests is None:
        return done.outputs or outputs_among(plan, made)
    if not plan.action.steps:
        return []
    if division is None:
        return None
    paths = done.outputs or outputs_among(plan, division.of_build(made))
    return paths if {*division.shared}.isdisjoint(paths) else None


def refused_in(done: Attempt) -> set[str]:
    """Also by the Steps that a Patch left as they were."""
    inherited = (
        q.path
        for q in (done.inputs.outside if done.inputs else ())
        if q.aspect == observations.SANDBOX
    )
    return {*done.execution.outcome.refused, *inherited}


def _untraced(plan: Plan, why: str | None) -> str:
    if obstacle := plan.image.obstacle:
        why = f"{plan.runs_in} had to run the image, as {obstacle}"
    rest = "the tools, the mounts and the system's packages"
    return (
        f"This build was not traced ({why or 'tracing is turned off'}). Its Entry rests on every "
        f"source, {'the image, the mounts and the CPU model' if plan.action.image else rest}."
    )


def product_of(
    context: Context,
    plan: Plan,
    done: Attempt,
    log: str,
    details: Details,
    seconds: float,
    differences: tuple[str, ...],
) -> tuple[Product, list[str]]:
    """Also gives what changed on the host during the build, which forbids publishing it."""
    checker, inputs = Checker(context, plan), done.inputs
    outside = inputs.outside if inputs else checker.untraced()
    outside = outside | {q: checker.outside(q) for q in steady.questions_of(plan, differences)}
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
