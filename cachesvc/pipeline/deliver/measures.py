"""The ways in which an artifact has a size, and the words for a change in them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from analyzers.report import Report
from cachesvc.model.result import Result
from cachesvc.model.units import format_delta, format_size
from cachesvc.pipeline.context import Context
from cachesvc.store import reports

# What follows an amount in a sentence.
WORDS = {
    "size": "",
    "memory": " in memory",
    "flash": " of flash",
    "ram": " of RAM",
    "gzip": " with gzip",
}
# A change in memory is news if it differs from that of the file by more than a page's padding.
_PAGE = 4096


class Measures(NamedTuple):
    """In bytes, under the names that a budget gives them. None where one does not apply."""

    size: int
    memory: int | None = None
    flash: int | None = None
    ram: int | None = None
    gzip: int | None = None

    def less(self, old: "Measures") -> "Measures":
        changes = (
            None if a is None or b is None else a - b for a, b in zip(self, old, strict=True)
        )
        return Measures._make(changes)


def of(report: Report) -> Measures:
    """Of a damaged file only the size is known."""
    if report.damaged:
        return Measures(report.size, gzip=report.compressed_size)
    memory = report.memory_size or None
    return Measures(report.size, memory, report.flash_size, report.ram_size, report.compressed_size)


def total(many: Iterable[Measures]) -> Measures:
    known = [
        [n for n in column if n is not None] for column in zip(Measures(0), *many, strict=True)
    ]
    return Measures._make(sum(column) if column else None for column in known)


def news(change: Measures) -> dict[str, int]:
    """The changes that the change in size does not tell."""
    found = {name: delta for name, delta in change._asdict().items() if delta and name != "size"}
    if change.flash is not None or abs((change.memory or 0) - change.size) <= _PAGE:
        found.pop("memory", None)
    return found


def in_words(now: Measures, change: Measures) -> str:
    """Such as "31.2 KiB of flash (+30.0 KiB) and 1.0 KiB of RAM (+4 B)", or nothing."""
    return " and ".join(
        f"{format_size(getattr(now, name))}{WORDS[name]} ({format_delta(delta)})"
        for name, delta in news(change).items()
    )


def summed_up(
    context: Context, result: Result, found: Mapping[str, Report], earlier: Mapping[str, str]
) -> Result:
    """With the largest such change in its summary. `earlier` has the Digests that were replaced."""
    changes = {
        path: of(found[path]).less(of(old))
        for path, digest in earlier.items()
        if (old := reports.get(context.store, digest, path))
    }
    largest = {
        path: max(map(abs, news(each).values()), default=0) for path, each in changes.items()
    }
    if not any(largest.values()):
        return result
    path = max(largest, key=largest.__getitem__)
    sentence = f"{path} takes {in_words(of(found[path]), changes[path])}."
    return result._replace(summary=f"{result.summary} {sentence}")
