"""What came of running a build, here or on a worker."""

from typing import NamedTuple

from cachesvc.model.errors import Problem
from cachesvc.model.result import WorkspaceState
from cachesvc.model.steps import StepCounts, StepReport, UsedSteps
from cachesvc.pipeline.plan import Review
from cachesvc.sandbox.job import Outcome
from cachesvc.store.entries import Product
from toolchains import Diagnostic


class Built(NamedTuple):
    """What came of running a build. Only a success has a `product`."""

    outcome: Outcome
    log: str
    diagnostics: list[Diagnostic]
    notes: list[str]
    workspace: WorkspaceState | None
    product: Product | None = None
    is_cached: bool = False  # whether the store now has the product as an Entry
    problem: Problem | None = None
    worker: tuple[str | None, str | None] = None, None  # its name, and its tools' versions
    steps: StepCounts = StepCounts(0, 0)
    step_reports: tuple[StepReport, ...] = ()  # the slowest, slowest first
    saved_ms: int = 0  # by the Steps that were reused
    sandbox: str | None = None  # the kind that ran it
    used: UsedSteps = UsedSteps()
    review: Review | None = None  # of its product
