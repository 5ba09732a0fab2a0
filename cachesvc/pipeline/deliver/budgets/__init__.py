"""Hold a build's artifacts against its target's budgets, on a hit as on a miss.

No budget passes in silence: what could not be measured is named in a note, or is an error.
"""

from collections.abc import Iterator, Mapping

from analyzers.report import Report
from cachesvc.config.project import CONFIG_NAME, Budget
from cachesvc.model.errors import CachesvcError
from cachesvc.model.result import OVER_BUDGET_EXIT, Result
from cachesvc.model.units import format_delta, format_size
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.deliver import measures
from cachesvc.pipeline.deliver.budgets.measuring import matching, measured
from cachesvc.pipeline.deliver.measures import WORDS, Measures
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.source.tree import Node

_WHAT_HAS = {
    "memory": "Only programs and libraries have a size in memory.",
    "flash": "Only the ELF file of bare-metal firmware has flash and RAM. Give a .bin a `size`.",
    "ram": "Only the ELF file of bare-metal firmware has flash and RAM. For others use `memory`.",
    "gzip": "Files of more than 256 MiB are not compressed.",
    "runs_on": "Only ELF, PE and Mach-O programs and libraries get a verdict.",
}
# A small program is mostly padding, so the same new bytes are a far larger share of its memory than
# of its file. A percentage of its memory counts this much more of the file: the largest usual page.
_MOST_PADDING = 64 * 1024
_GZIP_NOISE = 32  # a choice: what the new hashes in a file's imports may add once it is compressed
_MOST_EXCESSES = 3  # in a summary

Sizes = Mapping[str, Measures]  # by path


def judge(
    context: Context,
    plan: Plan,
    outputs: Mapping[str, Node],
    reports: Mapping[str, Report],
    result: Result,
) -> Result:
    excesses: list[str] = []
    notes: list[str] = []
    try:
        sizes = measured(context, plan.budgets, outputs, reports)
        for budget in plan.budgets:
            if not (own := {path: sizes[path] for path in matching(budget, sizes)}):
                hint = f"It made: {some([*reports], 8)}."
                raise _unusable(f"a budget for {budget.glob}", "the build made no such file", hint)
            notes += _unmeasured(budget, own, reports)
            excesses += _over_limits(budget, own)
            if budget.against:
                excesses += _over_growth(budget, own, sizes, plan, notes)
            if budget.runs_on:
                excesses += _unloadable(context, plan, budget, [*own], outputs, notes)
    except CachesvcError as error:
        if error.problem.code != "bad_budget":
            raise
        problem = error.problem
        return result._replace(
            status="error", summary=problem.message, exit_code=None, error=problem
        )
    result = result._replace(notes=(*dict.fromkeys(notes), *result.notes))
    if not excesses:
        return result
    more = len(excesses) - _MOST_EXCESSES
    said = "; ".join([*excesses[:_MOST_EXCESSES], *[f"and {more} more"] * (more > 0)])
    return result._replace(
        status="over_budget",
        summary=f"Over budget: {said}. {result.summary}",
        exit_code=OVER_BUDGET_EXIT,
    )


def _unusable(what: str, why: str, hint: str) -> CachesvcError:
    message = f"{CONFIG_NAME} has {what}, but {why}."
    return CachesvcError("bad_budget", message, field="budget", hint=hint)


def _unmeasured(budget: Budget, own: Sizes, reports: Mapping[str, Report]) -> Iterator[str]:
    """A glob may also match files that have no such measure, as a linker's map has no memory."""
    for name, _ in budget.limits:
        without = [path for path, size in own.items() if getattr(size, name) is None]
        what = f"a `{name}` budget for {budget.glob}"
        for path in without:
            if damage := reports[path].damaged:
                raise _unusable(what, f"{path} cannot be measured", f"It is damaged: {damage}.")
        if len(without) == len(own):
            raise _unusable(what, f"that cannot be measured for {some(without)}", _WHAT_HAS[name])
        if without:
            yield f"The `{name}` budget was not checked for {some(without)}. {_WHAT_HAS[name]}"
    if budget.against and (damaged := [path for path in own if reports[path].damaged]):
        yield f"Only growth in size was checked for {some(damaged)}, which could not be analyzed."


def _judged(budget: Budget, own: Sizes) -> Sizes:
    return {_total_of(budget): measures.total(own.values())} if budget.is_total else own


def _total_of(budget: Budget) -> str:
    return f"the total of {budget.glob}"


def _over_limits(budget: Budget, own: Sizes) -> Iterator[str]:
    for path, sizes in _judged(budget, own).items():
        for name, limit in budget.limits:
            if (size := getattr(sizes, name) or 0) > limit:
                over = format_size(size - limit)
                yield f"{path} is {over} over its {format_size(limit)}{WORDS[name]}"


def _over_growth(
    budget: Budget, own: Sizes, sizes: Sizes, plan: Plan, notes: list[str]
) -> Iterator[str]:
    ref = budget.against or ""
    stored = plan.bases[ref]
    if isinstance(stored, str):
        notes.append(f"The growth of {budget.glob} was not checked: {stored}.")
        return
    base = {path: Measures._make(fields) for path, fields in stored.items()}
    if budget.is_total:
        olds = [base[path] for path in matching(budget, base)]
        before = {_total_of(budget): measures.total(olds)} if olds else {}
    else:
        before = _paired(budget, own, sizes, base)
    judged = _judged(budget, own)
    if new := [path for path in judged if path not in before]:
        notes.append(f"Growth was not checked for {some(new)}: {ref} makes no such file.")
    for path, old in before.items():
        yield from _growth(budget, path, judged[path], old)


def _paired(budget: Budget, own: Sizes, sizes: Sizes, base: Sizes) -> dict[str, Measures]:
    """Among all files, as a comparison does, so that both tell the same."""
    if own.keys() <= base.keys():
        return {path: base[path] for path in own}
    from cachesvc.model.renames import earlier_paths

    earlier = earlier_paths(*({p: each.size for p, each in side.items()} for side in (sizes, base)))
    if len(own) == len(olds := matching(budget, base)) == 1 and not own.keys() & earlier:
        return dict.fromkeys(own, base[olds[0]])  # the glob itself says what may differ
    return {path: base[earlier[path]] for path in own if path in earlier}


def _growth(budget: Budget, path: str, new: Measures, old: Measures) -> Iterator[str]:
    """The measure that grew most, since the others mostly repeat it."""
    over, changes = [], new.less(old)
    if old.memory is not None and old.memory < old.size:
        old = old._replace(memory=min(old.size, old.memory + _MOST_PADDING))
    for name, change, base in zip(Measures._fields, changes, old, strict=True):
        if change is not None and base is not None and budget.growth is not None:
            allowed = int(budget.growth * base if budget.is_share else budget.growth)
            if change > max(allowed, _GZIP_NOISE if name == "gzip" else 0):
                over.append((change, name != "memory", name, allowed))
    if over:
        change, _, name, allowed = max(over)
        grown = f"{format_delta(change)}{WORDS[name]} from {budget.against}"
        yield f"{path} is {grown}, where {format_size(allowed)} is allowed"


def _unloadable(
    context: Context,
    plan: Plan,
    budget: Budget,
    paths: list[str],
    outputs: Mapping[str, Node],
    notes: list[str],
) -> Iterator[str]:
    from cachesvc.pipeline.deliver.runs_on import verdict

    system, root = budget.runs_on or "", plan.project.checkout
    compiled = (path for path in paths if outputs[path].compiled)
    found = {p: each for p in compiled if (each := verdict(context, root, outputs, p, system))}
    without = [path for path in paths if path not in found]
    if not found:
        what = f"a `runs_on` budget for {budget.glob}"
        raise _unusable(what, f"that cannot be judged for {some(without)}", _WHAT_HAS["runs_on"])
    if without:
        notes.append(f"`runs_on` was not checked for {some(without)}. {_WHAT_HAS['runs_on']}")
    if assumed := [*dict.fromkeys(name for each in found.values() for name in each.assumed)]:
        notes.append(f"`runs_on` takes it that {system} has {some(assumed)}.")
    for path, each in found.items():
        if not each.ok:
            reasons = " ".join(each.reasons[:_MOST_EXCESSES]).removesuffix(".")
            yield f"{path} does not run on {system}: {reasons}"
