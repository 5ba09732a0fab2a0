"""Measure the outputs that have budgets. All is cached by Digest, so a hit reads no file."""

from collections.abc import Iterable, Mapping, Sequence

from analyzers.report import Report
from cachesvc.config.project import Budget
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.deliver import measures
from cachesvc.pipeline.deliver.analyze import report_of
from cachesvc.pipeline.deliver.measures import Measures
from cachesvc.source.patterns import parse, rules
from cachesvc.source.tree import Node

_WEB_ASSET = "any.js"  # under such a name, any file's Report has its size with gzip


def matching(budget: Budget, paths: Iterable[str]) -> list[str]:
    return sorted(filter(rules(parse(["/" + budget.glob])).covers, paths))


def compressing(budgets: Sequence[Budget]) -> list[Budget]:
    return [budget for budget in budgets if "gzip" in dict(budget.limits)]


def measured(
    context: Context,
    budgets: Sequence[Budget],
    outputs: Mapping[str, Node],
    reports: Mapping[str, Report],
) -> dict[str, Measures]:
    sizes = {path: measures.of(report) for path, report in reports.items()}
    for budget in compressing(budgets):
        for path in matching(budget, sizes):
            if sizes[path].gzip is None:
                report = report_of(context, _WEB_ASSET, outputs[path])
                sizes[path] = sizes[path]._replace(gzip=report.compressed_size)
    return sizes
