"""Record: put a request's outcome into a Result, the history and the counters."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from analyzers.report import Report
from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import (
    CANCELLED_EXIT,
    TIMEOUT_EXIT,
    Artifact,
    Build,
    Cache,
    Message,
    Result,
)
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.deliver import baseline
from cachesvc.pipeline.notes import wording
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.ecosystems import sources_of
from cachesvc.sandbox.spec import enforced_by
from cachesvc.source.digest import digest_of, encode
from cachesvc.store import counters, entries, garbage, history
from cachesvc.store.entries import Entry, Product
from cachesvc.store.history import Record
from cachesvc.store.index import Transaction
from toolchains import Diagnostic, lockfiles_of

if TYPE_CHECKING:
    from cachesvc.pipeline.built import Built

# Choices: more than anybody reads, and few enough that thousands of Builds fit in the history.
MAX_MESSAGES = 200
MAX_ARTIFACTS = 1000
_MAX_MESSAGE_LENGTH = 2000
_ENDINGS = {"timeout": TIMEOUT_EXIT, "cancelled": CANCELLED_EXIT}


def running(call: Call, plan: Plan, cache: Cache) -> Build:
    result = Result("running", "The build is running.", call.build_id, cache=cache)
    return _build(call, plan, result._replace(links=_links(call, report=False)), None)


def ran(plan: Plan, cache: Cache, built: Built) -> Cache:
    """The verdict of the cache, with how the build then ran."""
    (worker, toolchain), kind = built.worker, built.sandbox or plan.runs_in
    return cache._replace(
        saved_ms=built.saved_ms,
        workspace=built.workspace,
        worker=worker,
        toolchain=toolchain,
        steps=built.steps,
        sandbox=kind,
        enforced=enforced_by(kind),
    )


def success(
    context: Context,
    call: Call,
    plan: Plan,
    product: Product,
    reports: Mapping[str, Report],
    result: Result,
    built: Built | None,
) -> Result:
    """Complete `result`, which so far holds the verdict of the cache and the notes."""
    entry, details = product
    paths = sorted(reports, key=lambda p: (reports[p].format == "other", -reports[p].size, p))
    listed = {path: reports[path].size for path in paths[:MAX_ARTIFACTS]}
    previous_build = baseline.load(context, call, plan).renamed(listed)
    before = previous_build.sizes
    artifacts = tuple(
        _artifact(path, details.outputs[path].content, reports[path], before) for path in listed
    )
    warnings = previous_build.marked(_messages(details.warnings, "warning"))
    cause = ""
    if any(artifact.size_delta for artifact in artifacts):
        from cachesvc.pipeline.deliver import growth

        cause = growth.cause(
            context, artifacts, reports, before, built and product, call.elapsed_ms()
        )
    result = _timed(
        call,
        result._replace(
            exit_code=0,
            warnings=tuple(warnings[:MAX_MESSAGES]),
            warning_count=len(warnings),
            artifacts=artifacts,
            artifact_count=len(paths),
            links=_links(call, report=True),
        ),
        entry.build_ms,
        cause,
    )
    if result.cache.tier != "local" and (size := garbage.too_large(context.store, product)):
        result = wording.over_cap(result, size, context.store.max_size)
    if changed := {a.path: before[a.path][1] for a in artifacts if _has_changed(a, before)}:
        from cachesvc.pipeline.deliver import measures

        result = measures.summed_up(context, result, reports, changed)
    if plan.budgets:
        from cachesvc.pipeline.deliver import budgets

        result = budgets.judge(context, plan, details.outputs, reports, result)
    result = _with_smoke(result)
    if tested := details.tested:
        from cachesvc.pipeline.deliver import testing

        errors = _messages(built.diagnostics if built else (), "error")
        result = testing.judged(result, tested, errors[:MAX_MESSAGES])
    sizes = {a.path: (a.size, a.digest) for a in artifacts if not reports[a.path].damaged}
    previous = {a.path: before[a.path][1] for a in artifacts if a.size_delta is not None}

    def also(txn: Transaction) -> None:
        if txn.has(entries.ENTRY + entry.name):
            entries.mark_used(txn, entry, plan.key, plan.project.identity)
        previous_build.advance(txn, sizes, warnings)

    # What a worker made with other tools has no Entry here, so the Build holds its outputs.
    name = entry.name if entry.action in (plan.action_digest, plan.engine_action) else None
    name = None if tested and not tested.has_passed else name  # nor has a run whose tests failed
    record = Record(_build(call, plan, result, entry.log), name, entry.details, previous)
    record = record._replace(request=_repeatable(call, plan), step_reports=_steps(context, built))
    return _keep(context, call, record._replace(lockfiles=_lockfiles(context, plan)), also, built)


def _lockfiles(context: Context, plan: Plan) -> str | None:
    """Copies them for `report --sbom`, by which time the checkout may have moved on."""
    project, action = plan.project, plan.action
    if project.blobs:  # an upload, of which a server keeps no more than it must
        return None
    fetches, sources = [each.fetch for each in plan.wanted], sources_of(project, plan.tree)
    paths = lockfiles_of(action.steps, action.directory, fetches, sources)
    found = {
        path: node.content for path in paths if (node := plan.tree.find(path)) and node.is_file
    }
    if not found:
        return None
    listing = digest_of(encode(found))
    if not os.path.exists(context.store.blobs.path(listing)):
        from cachesvc.store import lockfiles  # a hit does not pay for loading it

        lockfiles.put(context.store.blobs, found, project.file)
    return listing


def failure(
    context: Context, call: Call, plan: Plan, built: Built, cache: Cache, about: Entry | None = None
) -> Result:
    from cachesvc.pipeline.notes import logs

    errors = _messages(built.diagnostics, "error")
    warnings = baseline.load(context, call, plan).marked(_messages(built.diagnostics, "warning"))
    ending = built.outcome.ending
    result = Result(
        status="error"
        if built.problem
        else ending
        if ending in ("timeout", "cancelled")
        else "failed",
        summary="",
        exit_code=None if built.problem else _ENDINGS.get(ending, built.outcome.exit_code),
        cache=cache,
        errors=tuple(errors[:MAX_MESSAGES]),
        error_count=len(errors),
        warnings=tuple(warnings[:MAX_MESSAGES]),
        warning_count=len(warnings),
        tail_log=logs.tail(built.log),
        notes=(*built.notes, *plan.notes),
        error=built.problem,
        links=_links(call, report=False),
        limits=built.outcome.enforced,
    )
    result = _timed(call, result)
    log = context.store.blobs.put(built.log.encode())
    record = Record(_build(call, plan, result, log), about and about.name)
    return _keep(context, call, record._replace(step_reports=_steps(context, built)), built=built)


def shared_failure(
    context: Context, call: Call, plan: Plan, equal: Record, notes: Sequence[str]
) -> Result:
    """The outcome of an equal request that this one waited for."""
    first = equal.build
    note = (
        f"An equal request was already running, and this is its outcome (build {first.build_id})."
    )
    result = first.result._replace(
        cache=first.result.cache._replace(saved_ms=0),  # the first has counted it
        notes=tuple(dict.fromkeys((note, *notes, *first.result.notes))),
        links=_links(call, report=False),
    )
    build = _build(call, plan, _timed(call, result), first.log)
    return _keep(context, call, Record(build, step_reports=equal.step_reports))


def verified(
    context: Context, call: Call, plan: Plan, result: Result, rebuilt: Built, about: Entry
) -> Result:
    """The Build names the Entry that it checked, so `evict` can be given its id."""
    result = result._replace(
        build_id=call.build_id, duration_ms=call.elapsed_ms(), links=_links(call, report=False)
    )
    log = rebuilt.product.entry.log if rebuilt.product else None
    record = Record(_build(call, plan, result, log), about.name, about.details)
    return _keep(context, call, record._replace(step_reports=_steps(context, rebuilt)))


def _steps(context: Context, built: Built | None) -> str | None:
    if built is None:
        return None
    from cachesvc.store import step_reports  # a hit does not pay for loading it

    return step_reports.put(context.store, built.step_reports)


def _with_smoke(result: Result) -> Result:
    smoke = result.smoke
    if smoke is None or result.error:
        return result
    if smoke.status in ("passed", "not_run"):
        verdict = f"was not run. {smoke.reason}" if smoke.reason else "passed."
        return result._replace(summary=f"{result.summary} The smoke test {verdict}")
    verdict = "timed out" if smoke.status == "timeout" else f"failed with code {smoke.exit_code}"
    if smoke.reason:
        verdict = (
            f"{verdict.partition(' with')[0]}: {smoke.reason.splitlines()[0][:200].rstrip('.')}"
        )
    return result._replace(
        status=smoke.status,
        summary=f"It built, but the smoke test {verdict}. {result.summary}",
        exit_code=smoke.exit_code,
        tail_log=smoke.tail_log,
    )


def _keep(
    context: Context,
    call: Call,
    record: Record,
    also: Callable[[Transaction], None] = lambda _: None,
    built: Built | None = None,
) -> Result:
    def write(txn: Transaction) -> None:
        history.add(txn, record._replace(aside=call.is_aside), context.store.max_size)
        counters.count(txn, record.build)
        if built or result.cache.tier == "remote":
            from cachesvc.store.counters import costs  # a local hit does not pay for it

            costs.count(txn, record.build, built.step_reports if built else (), aside=call.is_aside)
        also(txn)

    result = record.build.result
    context.rights.counted(result)
    try:
        context.store.index.update(write)
    except CachesvcError as error:
        return result._replace(notes=(*result.notes, f"This Build is not in the history. {error}"))
    return result


def _timed(call: Call, result: Result, build_ms: int = 0, cause: str = "") -> Result:
    duration, cache = call.elapsed_ms(), result.cache
    if cache.outcome == "hit":
        cache = cache._replace(saved_ms=max(0, build_ms - duration))
    result = result._replace(build_id=call.build_id, duration_ms=duration, cache=cache)
    return result._replace(
        summary=result.error.message if result.error else wording.summary(result, cause)
    )


def _build(call: Call, plan: Plan, result: Result, log: str | None) -> Build:
    project, text = plan.project, command.show(plan.action.command)
    return Build(
        call.build_id,
        call.started,
        project.identity,
        project.checkout,
        text,
        plan.target,
        log,
        result,
    )


def _repeatable(call: Call, plan: Plan) -> history.SavedRequest:
    request = call.request
    return {
        "steps": request.steps,
        "target": request.target,
        "outputs": request.outputs,
        "mounts": request.mounts,
        "toolchain": request.toolchain,
        "image": request.image,
        "sandbox": request.sandbox,
        "timeout": request.timeout,
        "directory": request.directory[len(plan.project.root) + 1 :],
        "environment": dict(request.environment),
    }


def _artifact(path: str, digest: str, report: Report, before: baseline.Sizes) -> Artifact:
    delta = report.size - before[path][0] if path in before and not report.damaged else None
    names = tuple(dependency.name for dependency in report.dependencies)
    return Artifact(path, report.size, delta, digest, report.format, names)


def _has_changed(artifact: Artifact, before: baseline.Sizes) -> bool:
    return artifact.size_delta is not None and artifact.digest != before[artifact.path][1]


def _messages(diagnostics: Iterable[Diagnostic], severity: str) -> list[Message]:
    """A header gives the same message in each file that includes it, which counts once."""
    return list(
        dict.fromkeys(
            Message(
                each.file, each.line, each.column, each.code, each.message[:_MAX_MESSAGE_LENGTH]
            )
            for each in diagnostics
            if each.severity == severity
        )
    )


def _links(call: Call, *, report: bool) -> dict[str, str | None]:
    base = f"cachesvc://builds/{call.build_id}"
    return {"log": f"{base}/log", "report": f"{base}/report" if report else None}
