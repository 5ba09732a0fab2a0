"""Run: carry out an Action in a staged workspace."""

import os
import shlex
import shutil
import time
from collections.abc import Iterator
from typing import NamedTuple

import toolchains
from cachesvc.pipeline.compiler_cache import CompilerCache, installed
from cachesvc.pipeline.context import Call, Context, Plan
from cachesvc.pipeline.jobs import carry_out, job_for
from cachesvc.pipeline.logs import read_clean
from cachesvc.pipeline.resolve import EXTRA_FLAGS
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.spec import WORKSPACE, Mount, Outcome
from cachesvc.sandbox.view import build_owner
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
    job = job_for(context, action, plan.limits, workspace, log_path)
    environment = action.environment
    if action.detected:
        environment = environment | toolchains.parallel_environment(plan.limits.cpus, environment)
    mounts = (
        *job.mounts,
        *_with_blanks(plan, workspace),
        *installed(workspace),
        *([cache.mount] if cache else []),
    )
    if EXTRA_FLAGS in environment:
        mounts += (Mount(_wrap_compilers(plan, workspace), _WRAPPERS),)
        environment = environment | {"PATH": f"{_WRAPPERS}:{environment['PATH']}"}
    job = job._replace(
        steps=action.steps[first_step:],
        environment=cache.environment(environment) if cache else environment,
        mounts=mounts,
        trace=context.settings.trace,
    )
    started_ns = time.time_ns()
    outcome = carry_out(job, call.cancel, call.observer.output)
    seen_at = workspace.sources if action.sandbox == "none" else WORKSPACE
    return Ran(outcome, read_clean(log_path), seen_at, started_ns)


def _with_blanks(plan: Plan, workspace: Workspace) -> Iterator[Mount]:
    """The dependencies, with a new empty folder wherever the build may write among them."""
    blanks = f"{workspace.scratch}/blanks"
    if plan.fetched:
        disk.remove(blanks)
    for number, mount in enumerate(plan.fetched):
        if mount.writable:
            mount = mount._replace(source=f"{blanks}/{number}")
            make_folder(mount.source, build_owner(plan.action.sandbox))
        yield mount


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
