"""A page's smoke test: open a built page in headless Chromium, inside the sandbox.

Nothing listens on a port. Playwright hands each of the browser's requests to `visit.js`, which
answers from the workspace, so the test works where there is no loopback network. That script runs
on the Node that Playwright ships, and no program or variable of the project's has a part in it.
"""

import contextlib
import json
import os
import stat
import time
from collections.abc import Iterable
from typing import Any

from cachesvc.model.result import TIMEOUT_EXIT, Smoke, SmokeStatus
from cachesvc.pipeline.context import Call, Cancelled, Context
from cachesvc.pipeline.deliver.lay_out import Outputs, lay_out
from cachesvc.pipeline.deliver.page import browsers, site
from cachesvc.pipeline.execute.jobs import carry_out, log_of
from cachesvc.pipeline.execute.steady.choose import settled
from cachesvc.pipeline.notes import logs
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.images import on_host
from cachesvc.sandbox.job import Job, Outcome
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.spec import HOME, SYSTEM_PATH, Mount
from cachesvc.sandbox.view import build_owner
from cachesvc.store import screenshots
from cachesvc.store.kept import workspaces

# Choices. A page that works needs a second or two, and an agent's call waits 45.
_PAGE_SECONDS, _TEXT_SECONDS = 15, 5
_SPARE_SECONDS = 45  # for a browser to start and end on a busy machine
_MOST_MESSAGES, _LONGEST_MESSAGE = 20, 500
_MOST_PNG_BYTES = 700_000  # under 1 MB in base64, the most that some clients take in a reply
_MOST_EVENT_BYTES = 1 << 20  # far above what the limits on messages let visit.js write
_SCRIPT = "/cachesvc/visit.js"

_Events = list[dict[str, Any]]


def run(context: Context, call: Call, plan: Plan, outputs: Outputs) -> Smoke:
    """A page is the same in any image, so the host's browser opens it."""
    name, settings = plan.smoke_page, context.settings
    if plan.action.image:
        host = on_host(context, settings.sandbox, settings.names_sandbox)
        plan = plan._replace(runs_in=host.runs_in or host.kind, may_fall_back=host.may_fall_back)
    with (
        context.rights.turn(call.observer, call.cancel),
        settled(context, plan) as plan,
        workspaces.claim(context.store, []) as workspace,
    ):
        call.observer.progress("smoke", f"Smoke test: {name}")
        lay_out(context, call, plan, outputs, workspace)
        try:
            served = site.of(workspace.contents, plan, outputs)
            tools = browsers.find(settings.home, plan.project.checkout)
        except site.NoPage as reason:
            return Smoke("failed", name, exit_code=1, reason=str(reason))
        except browsers.Missing as reason:
            return Smoke("not_run", name, reason=str(reason))
        job = _job(context, plan, workspace, tools)
        exchange = f"{job.scratch}/tmp"
        make_folder(exchange, build_owner(job.kind))
        with open(f"{exchange}/visit.json", "w") as file:
            json.dump(_orders(call, job, served, tools), file)
            os.fchmod(file.fileno(), 0o644)
        started = time.monotonic()
        outcome = carry_out(job, call.cancel, lambda _: None)
        if outcome.ending == "cancelled":
            raise Cancelled
        smoke = _judged(name, outcome, _events(f"{exchange}/events"), logs.tail(log_of(job)))
        png = _read(f"{exchange}/screenshot.png", _MOST_PNG_BYTES)
    path = screenshots.put(context.store, png) if png.startswith(b"\x89PNG") else None
    return smoke._replace(
        duration_ms=round((time.monotonic() - started) * 1000),
        url=served.url if smoke.runner else None,
        screenshot=os.path.basename(path) if path and not context.rights.sees_host else path,
    )


def _job(context: Context, plan: Plan, place: workspaces.Workspace, tools: browsers.Tools) -> Job:
    seconds = min(plan.limits.seconds, _PAGE_SECONDS + _SPARE_SECONDS)
    return Job(
        kind=plan.runs_in,
        steps=((tools.node, _SCRIPT),),
        directory="",
        environment={"PATH": ":".join(SYSTEM_PATH), "HOME": HOME, "LANG": "C.UTF-8"},
        workspace=place.contents,
        scratch=place.scratch,
        mounts=(Mount(os.path.join(os.path.dirname(__file__), "visit.js"), _SCRIPT), *tools.mounts),
        hidden=plan.hidden,
        limits=plan.limits._replace(seconds=seconds),
        log_path=f"{place.scratch}/log",
        steady=plan.steady.folder,
    )


def _orders(call: Call, job: Job, served: site.Site, tools: browsers.Tools) -> dict[str, object]:
    return served._asdict() | {
        "playwright": tools.package,
        "browsers": tools.browsers,
        "click": call.request.click,
        "text": call.request.expect_text,
        "jobSeconds": job.limits.seconds,
        "pageSeconds": _PAGE_SECONDS,
        "textSeconds": _TEXT_SECONDS,
        "mostMessages": _MOST_MESSAGES,
        "longestMessage": _LONGEST_MESSAGE,
        "mostPngBytes": _MOST_PNG_BYTES,
    }


def _judged(name: str, outcome: Outcome, events: _Events, log: str) -> Smoke:
    """It passes only if visit.js has said that it came to the end."""

    def texts(*kinds: str) -> list[str]:
        return [_bounded(str(each.get("text"))) for each in events if each.get("kind") in kinds]

    errors = texts("error")
    faults = [*texts("unmet"), *errors, *(f"A request failed: {r}" for r in texts("request"))]
    status: SmokeStatus = "failed"
    if texts("late") or outcome.ending == "timeout":
        doing = texts("doing") or ["the browser was starting"]
        status, reason = "timeout", f"The time ran out while {doing[-1]}."
    elif not texts("doing") and outcome.ending == "exited":
        why = " ".join(texts("unstarted")) or log[-_LONGEST_MESSAGE:].strip()
        reason = f"No browser starts in the sandbox. {browsers.INSTALL} It said: {why}"
        return Smoke("not_run", name, tail_log=log, reason=reason)
    elif outcome.ending == "out_of_memory":
        reason = "The browser ran out of memory."
    elif faults or not texts("done"):
        reason = faults[0] if faults else f"The browser ended early, with code {outcome.exit_code}."
    else:
        status, reason = "passed", None
    return Smoke(
        status,
        name,
        "chromium",
        {"passed": 0, "timeout": TIMEOUT_EXIT}.get(status, 1),
        tail_log=log,
        reason=reason,
        title=next(reversed(texts("title")), None),
        console_errors=_listed(errors),
        failed_requests=_listed((*texts("request"), *texts("blocked"))),
    )


def _listed(texts: Iterable[str]) -> tuple[str, ...]:
    found = tuple(texts)
    return found if len(found) <= _MOST_MESSAGES else (*found[:_MOST_MESSAGES], "… and more")


def _bounded(text: str) -> str:
    """JavaScript's strings may hold halves of a character, which no encoding takes."""
    return text[:_LONGEST_MESSAGE].encode(errors="replace").decode()


def _events(path: str) -> _Events:
    """A job that is killed may leave half a line."""
    found = []
    for line in _read(path, _MOST_EVENT_BYTES).splitlines():
        with contextlib.suppress(ValueError, RecursionError):
            found.append(json.loads(line))
    return [each for each in found if isinstance(each, dict)]


def _read(path: str, most: int) -> bytes:
    """Empty unless the job left a plain file within the limit."""
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= most:
            with open(path, "rb") as file:
                return file.read()
    return b""
