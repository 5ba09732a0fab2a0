"""Run: carry out an Action in a staged workspace."""

import time
from typing import NamedTuple

import toolchains
from cachesvc.pipeline.compiler_cache import CompilerCache, installed
from cachesvc.pipeline.context import Call, Context, Plan
from cachesvc.pipeline.logs import read_clean
from cachesvc.sandbox import runner
from cachesvc.sandbox.spec import WORKSPACE, Job, Outcome
from cachesvc.store import disk
from cachesvc.store.workspaces import Workspace


class Ran(NamedTuple):
    outcome: Outcome
    log: str  # as the tools wrote it, less ANSI codes
    seen_at: str  # the workspace's path, as the build saw it
    started_ns: int

    @property
    def passed(self) -> bool:
        return self.outcome.ending == "exited" and self.outcome.exit_code == 0


def run(
    context: Context,
    call: Call,
    plan: Plan,
    workspace: Workspace,
    cache: CompilerCache | None,
    first_step: int,
    log_path: str,
) -> Ran:
    action = plan.action
    steps, environment, seen_at = action.steps[first_step:], action.environment, WORKSPACE
    if action.detected:
        environment = environment | toolchains.parallel_environment(plan.limits.cpus, environment)
    if action.sandbox == "none":
        seen_at = workspace.sources
        steps = tuple(tuple(word.replace(WORKSPACE, seen_at) for word in step) for step in steps)
        environment = {name: text.replace(WORKSPACE, seen_at) for name, text in environment.items()}
    job = Job(
        kind=action.sandbox,
        steps=steps,
        directory=action.directory,
        environment=cache.environment(environment) if cache else environment,
        workspace=workspace.sources,
        scratch=workspace.scratch,
        mounts=(*plan.mounts, *installed(workspace), *([cache.mount] if cache else [])),
        hidden=context.hidden,
        limits=plan.limits,
        log_path=log_path,
        trace=context.settings.trace,
    )
    disk.remove(log_path)  # of an attempt that was given up
    started_ns = time.time_ns()
    try:
        outcome = runner.run(job, call.cancel, call.observer.output)
    except KeyboardInterrupt:
        outcome = Outcome("cancelled", 0, 0, (), False)
    return Ran(outcome, read_clean(log_path), seen_at, started_ns)
