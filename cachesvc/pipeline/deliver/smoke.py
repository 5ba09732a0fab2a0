"""Smoke tests: run a command against a build's outputs in its kind of container, or open a page."""

import os
import shutil
import time

import toolchains
from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Steps
from cachesvc.model.result import TIMEOUT_EXIT, Smoke
from cachesvc.pipeline.context import Call, Cancelled, Context
from cachesvc.pipeline.deliver import testing
from cachesvc.pipeline.deliver.analyze import report_of
from cachesvc.pipeline.deliver.emulation import CannotRun, Emulator, emulator_for
from cachesvc.pipeline.deliver.lay_out import Outputs, lay_out
from cachesvc.pipeline.execute import image
from cachesvc.pipeline.execute.fetch import dependencies
from cachesvc.pipeline.execute.git_objects import lending
from cachesvc.pipeline.execute.jobs import carry_out, job_of, log_with_refusals, with_blanks
from cachesvc.pipeline.execute.steady.choose import settled
from cachesvc.pipeline.lookup.placement import behind_links
from cachesvc.pipeline.notes import logs
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan, Wanted
from cachesvc.pipeline.resolve import gate
from cachesvc.pipeline.resolve.ecosystems import fetch_key
from cachesvc.sandbox.job import Job
from cachesvc.sandbox.spec import WORKSPACE, Mount
from cachesvc.source.tree import EXECUTABLE
from cachesvc.store.kept import workspaces
from toolchains.testing.runners import found_none, is_runner
from toolchains.tool_identity import library_folders

_INPUT = "/cachesvc/stdin"


def run(context: Context, call: Call, plan: Plan, outputs: Outputs, ask: testing.Ask) -> Smoke:
    """With both a command and a page, the page follows unless the command fails."""
    first: Smoke | None
    if any(map(is_runner, plan.smoke)):
        if call.request.stdin:
            message, hint = "A test runner gets no `stdin`.", "Leave it out, or name an output."
            raise CachesvcError("bad_argument", message, field="stdin", hint=hint)
        first = testing.as_smoke(context, call, plan.smoke, ask)
    else:
        first = _command(context, call, plan, outputs, plan.smoke) if plan.smoke else None
        if first and first.status == "passed" and found_none(first.tail_log):  # in a script
            first = testing.as_smoke(context, call, plan.smoke, ask)
    if first and (first.status in ("failed", "timeout") or not plan.smoke_page):
        return first
    from cachesvc.pipeline.deliver import page

    second = page.run(context, call, plan, outputs)
    if first and first.status == "not_run" and second.status == "passed":
        return second._replace(status=first.status, reason=first.reason)
    return second._replace(tail_log=first.tail_log + second.tail_log) if first else second


def _command(context: Context, call: Call, plan: Plan, outputs: Outputs, steps: Steps) -> Smoke:
    """The workspace is new: the sources with the outputs over them. Nothing of it is kept."""
    text, directory = command.show(steps), plan.action.directory
    steps = tuple((_program(step[0], directory, outputs), *step[1:]) for step in steps)
    gate.check_commands(context, steps, directory)
    try:
        emulators = [_emulator(context, plan, outputs, step[0]) for step in steps]
    except CannotRun as reason:
        return Smoke("not_run", text, reason=str(reason))
    plan = image.placed(context, plan)
    prepared = {
        fetch_key(fetch, plan.tree, {}, plan.action.sandbox): fetch
        for each in emulators
        if (fetch := each.preparation)
    }
    wanted = (*plan.wanted, *(Wanted(key, fetch, None) for key, fetch in prepared.items()))
    with (
        context.rights.turn(call.observer, call.cancel),
        settled(context, plan) as plan,
        dependencies(context, call, plan._replace(wanted=wanted)) as fetched,
        lending(context, call, plan) as supplied,
        workspaces.claim(context.store, []) as workspace,
    ):
        call.observer.progress("smoke", f"Smoke test: {text}")
        lay_out(context, call, plan, outputs, workspace)
        job = job_of(context, supplied, workspace, f"{workspace.scratch}/log")
        job = job._replace(
            steps=tuple((*each.words, *step) for each, step in zip(emulators, steps, strict=True)),
            environment={
                **job.environment,
                **{name: value for each in emulators for name, value in each.environment},
            },
            mounts=(*job.mounts, *with_blanks(fetched, job)),
        )
        job = _fed(job, call.request.stdin) if call.request.stdin else job
        started = time.monotonic()
        outcome = carry_out(job, call.cancel, lambda _: None)
        log = logs.from_root(log_with_refusals(job, outcome), job.place or WORKSPACE)
    if outcome.ending == "cancelled":
        raise Cancelled
    is_late = outcome.ending == "timeout"
    return Smoke(
        "timeout" if is_late else "failed" if outcome.exit_code else "passed",
        text,
        next((each.name for each in emulators if each.words), "native"),
        TIMEOUT_EXIT if is_late else outcome.exit_code,
        round((time.monotonic() - started) * 1000),
        logs.tail(log),
    )


def _fed(job: Job, text: str) -> Job:
    """Each step reads the text from its start."""
    with open(f"{job.scratch}/stdin", "wb") as file:
        file.write(text.encode(errors="replace"))
        os.fchmod(file.fileno(), 0o644)
    return job._replace(
        steps=tuple(("/bin/sh", "-c", 'exec "$@" <"$0"', _INPUT, *step) for step in job.steps),
        mounts=(*job.mounts, Mount(file.name, _INPUT)),
    )


def _program(word: str, directory: str, outputs: Outputs) -> str:
    """One command serves every platform: `app` finds the output ./app, ./app.exe or build/app."""
    for name in (word, f"{word}.exe"):
        if os.path.normpath(os.path.join(directory, name)) in outputs:
            return name if "/" in name else f"./{name}"
    if word == "test":  # as in `test -f app`, though many projects make a build/test
        return word
    named = (path for path in outputs if os.path.basename(path) in (word, f"{word}.exe"))
    found = sorted(path for path in named if _can_run(outputs, path))
    # The copies that build tools keep lie deeper, as in libtool's .libs.
    nearest = [path for path in found if path.count("/") == min(p.count("/") for p in found)]
    if len({behind_links(outputs, path) for path in nearest}) > 1:
        message = f"Several outputs are called {word}: {some(nearest)}."
        raise CachesvcError("bad_command", message, field="command", hint="Give the path of one.")
    return f"./{os.path.relpath(nearest[0], directory or '.')}" if nearest else word


def _can_run(outputs: Outputs, path: str) -> bool:
    node = outputs.get(behind_links(outputs, path))
    return node is not None and (node.kind == EXECUTABLE or path.endswith(".exe"))


def _emulator(context: Context, plan: Plan, outputs: Outputs, program: str) -> Emulator:
    path = behind_links(outputs, os.path.normpath(os.path.join(plan.action.directory, program)))
    if path not in outputs or not outputs[path].is_file:
        return Emulator()
    report = report_of(context, path, outputs[path])
    if (report.format, report.arch) == ("elf", os.uname().machine):
        return Emulator()
    if plan.action.image and report.format in ("elf", "pe"):
        raise CannotRun("It was built for another platform, and an image gets no emulator.")
    environment = plan.action.environment
    # Only a compiler that the build has already run on the host is asked.
    named = [w for w in environment.get("CC", "").split() if w in plan.action.tools]
    named += (name for name in plan.action.tools if "-" in name)
    compiler = next(filter(toolchains.is_compiler, named), "")
    found = shutil.which(compiler, path=environment["PATH"])
    return emulator_for(report, library_folders(found) if found else ())
