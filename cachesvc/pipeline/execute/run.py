"""Run: carry out an Action in a staged workspace."""

import os
import shlex
import shutil
import time
from collections.abc import Mapping
from typing import NamedTuple

import toolchains
from cachesvc.model.request import Steps
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.execute import image
from cachesvc.pipeline.execute.jobs import carry_out, job_of, log_of, with_blanks
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.environment import EXTRA_FLAGS
from cachesvc.sandbox.job import Outcome, Recording
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.runner import Answer
from cachesvc.sandbox.spec import WORKSPACE, Mount
from cachesvc.store import disk
from cachesvc.store.kept.workspaces import Workspace

_WRAPPERS = "/cachesvc/flags"


class Execution(NamedTuple):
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
    steps: Steps,
    log_path: str,
    lent: tuple[Mount, ...],
    recording: Recording,
    answer: Answer,
) -> Execution:
    """`steps` are the Action's, or those of a Patch. `lent` shows a tool its cache."""
    job = job_of(context, plan, workspace, log_path)
    action, environment = plan.action, dict(job.environment)
    if action.detected:
        environment = environment | toolchains.parallel_environment(plan.limits.cpus, environment)
    mounts = (*job.mounts, *with_blanks(plan.fetched, job), *lent)
    if action.files:
        preset = _written(f"{workspace.folder}/preset", action.files)
        mounts += (Mount(preset, toolchains.PRESET_FILES),)
    if EXTRA_FLAGS in environment:
        mounts += (Mount(_written(f"{workspace.folder}/flags", wrappers_of(plan)), _WRAPPERS),)
        environment = environment | {"PATH": f"{_WRAPPERS}:{environment['PATH']}"}
    job = job._replace(
        steps=steps,
        environment=environment,
        mounts=mounts,
        trace=context.settings.trace and not job.image,
        recording=recording,
    )
    started_ns = time.time_ns()
    outcome = carry_out(job, call.cancel, call.observer.output, answer)
    image.require_intact(context, plan, outcome)
    seen_at = workspace.contents if action.sandbox == "none" else action.place or WORKSPACE
    return Execution(outcome, log_of(job), seen_at, started_ns)


def _written(folder: str, files: Mapping[str, str]) -> str:
    disk.remove(folder)
    make_folder(folder, None)
    for name, text in files.items():
        with open(f"{folder}/{name}", "w") as file:
            file.write(text)
            os.fchmod(file.fileno(), 0o755)
    return folder


def wrappers_of(plan: Plan) -> dict[str, str]:
    """Scripts in the compilers' names that add flags last, where no Makefile can override them."""
    scripts, has_flags = {}, EXTRA_FLAGS in plan.action.environment
    for name, (version, _) in plan.action.tools.items() if has_flags else ():
        real = shutil.which(name, path=plan.action.environment["PATH"])
        if real and toolchains.is_compiler(name):
            quiet = "-Qunused-arguments" if "clang" in version else ""
            scripts[name] = f'#!/bin/sh\nexec {shlex.quote(real)} "$@" {quiet} ${EXTRA_FLAGS}\n'
    return scripts
