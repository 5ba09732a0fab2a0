"""Run: carry out an Action in a staged workspace."""

import os
import shlex
import shutil
import time
from typing import NamedTuple

import toolchains
from cachesvc.pipeline.compiler_cache import CompilerCache, installed
from cachesvc.pipeline.context import Call, Context, Plan
from cachesvc.pipeline.logs import read_clean
from cachesvc.pipeline.resolve import EXTRA_FLAGS
from cachesvc.sandbox import runner
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.spec import WORKSPACE, Job, Mount, Outcome
from cachesvc.store import disk
from cachesvc.store.workspaces import Workspace

_WRAPPERS = "/cachesvc/flags"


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
    mounts = (*plan.mounts, *installed(workspace), *([cache.mount] if cache else []))
    if EXTRA_FLAGS in environment:
        wrappers = _wrap_compilers(plan, workspace)
        place = wrappers if action.sandbox == "none" else _WRAPPERS
        mounts += (Mount(wrappers, _WRAPPERS),)
        environment = environment | {"PATH": f"{place}:{environment['PATH']}"}
    job = Job(
        kind=action.sandbox,
        steps=steps,
        directory=action.directory,
        environment=cache.environment(environment) if cache else environment,
        workspace=workspace.sources,
        scratch=workspace.scratch,
        mounts=mounts,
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


def _wrap_compilers(plan: Plan, workspace: Workspace) -> str:
    """Scripts in the compilers' names that add flags last, where no Makefile can override them."""
    folder = f"{workspace.folder}/flags"
    disk.remove(folder)
    make_folder(folder, None)
    for name, (version, _) in plan.action.tools.items():
        real = shutil.which(name, path=plan.action.environment["PATH"])
        if real and toolchains.is_compiler(name):
            quiet = "-Qunused-arguments" if "clang" in version else ""
            with open(f"{folder}/{name}", "w") as script:
                script.write(f'#!/bin/sh\nexec {shlex.quote(real)} "$@" {quiet} ${EXTRA_FLAGS}\n')
                os.fchmod(script.fileno(), 0o755)
    return folder
