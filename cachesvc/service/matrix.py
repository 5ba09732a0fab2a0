"""Build one Tree with several toolchains, and say where they differ."""

import itertools
from collections.abc import Callable, Sequence

import toolchains
from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.model.platforms import Cell, CellStatus, Matrix, PlatformError
from cachesvc.model.request import Request, Steps
from cachesvc.model.result import Message, Result, Smoke
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes.wording import some
from cachesvc.service.batch import Batch
from cachesvc.service.prewarm import all_targets
from cachesvc.service.reports.files.subjects import Builder
from cachesvc.store import reports

# Choices: every preset with several targets, and as many artifacts as a cell's reader looks at.
_MOST_CELLS = 64
_MOST_ARTIFACTS = 20
_PLATFORM_FORMATS = ("elf", "pe", "macho")


def matrix(
    context: Context,
    request: Request,
    names: Sequence[str],
    targets: Sequence[str],
    batch: Batch,
    build: Builder,
    smoke: Callable[[str, Steps], Smoke],
) -> Matrix:
    """Nothing is restored, since the cells' outputs have the same paths."""
    project = context.project(request.directory)
    chosen = {name: _platform(name) for name in names or toolchains.USUAL_MATRIX}
    wanted = list(dict.fromkeys(targets)) or all_targets(context, request)
    if len(chosen) * len(wanted) > _MOST_CELLS:
        raise CachesvcError("too_many_cells", f"A matrix has at most {_MOST_CELLS} cells.")

    def of_cell(cell: tuple[str | None, str]) -> tuple[str | None, str, Result]:
        target, name = cell
        batch.progress("cell", " ".join(filter(None, (name, target))))
        each = request._replace(target=target, toolchain=name, restore=False)
        return *cell, build(context, each, name)

    built: list[tuple[Cell, Result]] = []
    for target, name, result in batch.each(of_cell, itertools.product(wanted, chosen)):
        known = project.targets.get(target) if target else None
        known = known or (None if request.steps else project.default_target)
        if result.status == "cancelled":
            return _cancelled(built)
        cell = _cell(context, name, target, chosen[name], result)
        is_refused = cell.status in ("error", "need_input") and not result.build_id
        if is_refused and not (result.error and result.error.code == "install_failed"):
            return Matrix(result.status, result.summary, (), (), result.candidates, result.error)
        steps = request.smoke or (known.smoke if known else ())
        if steps and result.build_id and cell.status in ("success", "over_budget"):
            cell = _smoked(cell, smoke, result.build_id, steps)
            if cell.smoke and cell.smoke.status == "cancelled":
                return _cancelled(built)
        built.append((cell, result))
    return _summed(built, is_chosen=bool(names))


def _cancelled(built: list[tuple[Cell, Result]]) -> Matrix:
    return Matrix("cancelled", "Cancelled.", tuple(cell for cell, _ in built))


def _platform(name: str) -> tuple[str, str] | None:
    if name not in toolchains.PRESETS:
        message, hint = f"No toolchain is called {name[:80]!r}.", ", ".join(toolchains.PRESETS)
        raise CachesvcError("unknown_toolchain", message, field="toolchains", hint=f"Use {hint}.")
    return toolchains.preset_named(name)[1].platform


def _cell(
    context: Context,
    name: str,
    target: str | None,
    platform: tuple[str, str] | None,
    result: Result,
) -> Cell:
    status: CellStatus = result.status
    summary, problem = result.summary, result.error
    made = {
        (report.format, report.arch or "")
        for each in result.artifacts[:_MOST_ARTIFACTS]
        if each.format in _PLATFORM_FORMATS
        and (report := reports.get(context.store, each.digest, each.path))
    }
    if problem and problem.code in ("toolchain_missing", "no_worker"):
        status = "not_installed"
    elif platform and made and platform not in made:
        status = "wrong_platform"
        summary = (
            f"It made only {' '.join(min(made))} files, so the build does not heed CC and CXX."
        )
    return Cell(
        name,
        target,
        status,
        summary,
        problem.hint if problem else None,
        result.build_id,
        result.cache.outcome,
        result.error_count,
        result.warning_count,
        result.artifacts[:_MOST_ARTIFACTS],
    )


def _smoked(cell: Cell, run: Callable[[str, Steps], Smoke], build_id: str, steps: Steps) -> Cell:
    try:
        smoke = run(build_id, steps)
    except CachesvcError as error:
        reason = "\n".join(filter(None, (str(error).rstrip(), error.problem.hint)))
        refused = Smoke("not_run", command.show(steps), reason=reason)
        return cell._replace(smoke=refused, status="smoke_failed")
    failed = smoke.status in ("failed", "timeout")
    return cell._replace(smoke=smoke, status="smoke_failed" if failed else cell.status)


def _summed(built: list[tuple[Cell, Result]], *, is_chosen: bool) -> Matrix:
    cells = tuple(cell for cell, _ in built)
    by_status: dict[str, list[str]] = {}
    for cell in cells:
        by_status.setdefault(cell.status, []).append(cell.title)
    good = by_status.pop("success", [])
    others = (
        f" {status.replace('_', ' ').capitalize()}: {some(by)}." for status, by in by_status.items()
    )
    # A toolchain that nobody asked for by name may be missing.
    passed = good and by_status.keys() <= (set() if is_chosen else {"not_installed"})
    summary = f"{len(good)} of {len(cells)} passed." + "".join(others)
    return Matrix("success" if passed else "failed", summary, cells, _errors(built))


def _errors(built: list[tuple[Cell, Result]]) -> tuple[PlatformError, ...]:
    """Compilers word one fault differently, so errors on one line count as the same."""
    found: dict[object, tuple[Message, dict[str, None]]] = {}
    for cell, result in built:
        for error in result.errors:
            key = (error.file, error.line) if error.line else (error.file, error.message)
            found.setdefault(key, (error, {}))[1][cell.toolchain] = None
    tried = {cell.toolchain for cell, _ in built if cell.build_id}
    errors = (
        PlatformError(*error[:5], tuple(names), names.keys() == tried)
        for error, names in found.values()
    )
    return tuple(sorted(errors, key=lambda error: error.everywhere))
