"""Each command: options in, one call of the service, an Answer out.

Views that a hit does not need are imported by the command that uses them.
"""

import os
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from cachesvc.cli.page import Answer, Log
from cachesvc.cli.progress import Progress
from cachesvc.cli.views import builds
from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Request, TestRequest
from cachesvc.model.result import CANCELLED_EXIT, USAGE_EXIT, Freed, as_json

if TYPE_CHECKING:
    from cachesvc.client.checkout import Client
    from cachesvc.service import Service

_REFUSALS = ("error", "need_input")


def build(options: Namespace) -> Answer:
    return _build(options, _request(options))


def test(options: Namespace) -> Answer:
    steps = command.parse(options.build_command) if options.build_command else ()
    wanted = TestRequest(options.steps, options.filter)
    return _build(options, _request(options)._replace(steps=steps, test=wanted))


def _build(options: Namespace, request: Request) -> Answer:
    request = request._replace(
        target=options.target,
        restore=not options.no_restore,
        clean=options.clean,
        dry_run=options.dry_run,
    )
    builder = _client(options.server) if options.server is not None else _service()
    with builder as service, closing(Progress(with_log=not options.json)) as progress:
        result = service.build(request, progress)
    hit = result.status == "success" and result.cache.outcome == "hit"
    page = builds.brief(result) if hit else builds.outcome(result, with_log=not progress.logged)
    refused = result.status in _REFUSALS
    return Answer(as_json(result), page, result.exit_status, to_stderr=refused, skip_rich=hit)


def verify(options: Namespace) -> Answer:
    request = _request(options)._replace(target=options.target)
    with _service() as service, closing(Progress(with_log=not options.json)) as progress:
        result, differences = service.verify(request, progress)
    page = builds.verification(result, differences, with_log=not progress.logged)
    data = as_json(result) | {"differences": as_json(differences)}
    return Answer(data, page, result.exit_status, to_stderr=result.status in _REFUSALS)


def show(options: Namespace) -> Answer:
    if options.steps:
        return _show_steps(options)
    with _service() as service:
        found = service.find_build(options.build, _path(options))
    return Answer(as_json(found.result), builds.details(found))


def _show_steps(options: Namespace) -> Answer:
    from cachesvc.cli.views import steps

    with _service() as service:
        found, reports = service.steps(options.build, _path(options))
    return Answer(as_json(found.result) | {"steps": as_json(reports)}, steps.page(found, reports))


def log(options: Namespace) -> Answer:
    with _service() as service:
        found = service.find_build(options.build, _path(options))
        text = service.log(found)
    return Answer({"build_id": found.build_id, "log": text}, [Log(text)], skip_rich=True)


def history(options: Namespace) -> Answer:
    with _service() as service:
        found = service.history(None if options.all else _path(options), options.limit)
    return Answer({"builds": as_json(found)}, builds.history(found, with_root=options.all))


def report(options: Namespace) -> Answer:
    from cachesvc.cli import reporting

    with _service() as service:
        return reporting.answer(service, options, _path(options))


def stats(options: Namespace) -> Answer:
    from cachesvc.cli.views import store

    if options.html is not None:
        return _stats_page(options)
    with _service() as service:
        figures = service.stats(options.since)
    return Answer(as_json(figures), store.stats(figures))


def _stats_page(options: Namespace) -> Answer:
    from cachesvc.cli import html
    from cachesvc.pages import overview

    path = html.checked_path(options.html, os.getcwd())
    with _service() as service:
        figures = service.overview(options.since)
    return html.written(path, options.html, overview.document("Build cache", *figures))


def prewarm(options: Namespace) -> Answer:
    from cachesvc.cli import summary

    request = _request(options)._replace(clean=options.clean)
    with (
        summary.opened(options.summary and _path(options, options.summary), options.base) as file,
        _service() as service,
        closing(Progress(with_log=not options.json)) as progress,
    ):
        chosen = request, options.ref, options.target
        done = list(service.prewarm(*chosen, progress, options.push, options.trust_ref))
        if file:
            file.write(summary.markdown(service, request, done, options.base, options.push))
    failures = [each.result.exit_status for each in done if each.result.status != "success"]
    page = builds.prewarmed(done, options.push)
    return Answer({"builds": as_json(done)}, page, (failures or [0])[-1])


def matrix(options: Namespace) -> Answer:
    from cachesvc.cli.views import platforms

    with _service() as service, closing(Progress(with_log=False)) as progress:
        found = service.matrix(_request(options), options.toolchains, options.target, progress)
    statuses = {"success": 0, "failed": 1, "cancelled": CANCELLED_EXIT}
    status = statuses.get(found.status, USAGE_EXIT)
    return Answer(as_json(found), platforms.page(found), status, to_stderr=status == USAGE_EXIT)


def gc(options: Namespace) -> Answer:
    if options.remote:
        return _freeing(lambda s: s.gc_remote(options.max_age, options.max_size), "remote")
    if options.max_age:
        raise CachesvcError("usage", "--max-age is for the remote.", hint="Add --remote.")
    return _freeing(lambda service: service.gc(options.max_size))


def evict(options: Namespace) -> Answer:
    return _freeing(lambda service: service.evict(options.build, options.remote))


def keygen(_options: Namespace) -> Answer:
    from cachesvc.remote.keys import generate

    secret, public = generate()
    lines = (
        "# For the job that pushes. Keep it secret; it is not stored anywhere.",
        f"CACHESVC_SIGNING_KEY={secret}",
        "# For everyone who reads.",
        f"CACHESVC_TRUSTED_KEYS={public}",
    )
    data = {"signing_key": secret, "public_key": public}
    return Answer(data, [[line] for line in lines], skip_rich=True)


def clear(_options: Namespace) -> Answer:
    return _freeing(lambda service: service.clear())


def _freeing(operation: "Callable[[Service], Freed]", place: str = "store") -> Answer:
    from cachesvc.cli.views import store

    with _service() as service:
        freed = operation(service)
    return Answer(as_json(freed), store.freed(freed, place))


def doctor(_options: Namespace) -> Answer:
    from cachesvc.cli.views import store

    with _service() as service:
        checks = service.doctor()
    ok = all(check.status != "fault" for check in checks)
    return Answer({"ok": ok, "checks": as_json(checks)}, store.checks(checks), 0 if ok else 1)


def mcp(options: Namespace) -> Answer:
    if options.server is None:
        from cachesvc.mcp.server import serve_stdio

        serve_stdio(os.path.abspath(options.root), sandbox=options.sandbox)
    elif options.sandbox is not None:
        message = "--sandbox cannot be given with --server."
        raise CachesvcError("usage", message, hint="The operator's config decides that.")
    else:
        from cachesvc.mcp.bridge import serve_bridge

        serve_bridge(options.root, options.server)
    return Answer(None, [], skip_rich=True)


def worker(options: Namespace) -> Answer:
    from cachesvc.cluster import require_temporal

    require_temporal()
    from cachesvc.worker.serving import serve

    serve(options.name, options.builds, options.toolchain)
    return Answer(None, [], skip_rich=True)


def skill(_options: Namespace) -> Answer:
    from cachesvc.skill import VERSION, text

    return Answer({"version": VERSION, "text": text()}, [Log(text())], skip_rich=True)


def operator(name: str) -> Callable[[Namespace], Answer]:
    def run(options: Namespace) -> Answer:
        from cachesvc.cli import serving

        answer: Answer = getattr(serving, name)(options)
        return answer

    return run


def _client(url: str) -> "closing[Client]":
    from cachesvc.client.checkout import Client

    return closing(Client(url))


def _service() -> "closing[Service]":
    from cachesvc.service import Service

    return closing(Service.open())


def _path(options: Namespace, *names: str) -> str:
    return os.path.abspath(os.path.join(options.directory, *names))


def _request(options: Namespace) -> Request:
    return Request(
        directory=_path(options),
        steps=options.steps,
        environment={name: value for name, value in options.env if value is not None},
        outputs=tuple(options.output),
        mounts=tuple(_path(options, mount) for mount in options.mount),
        toolchain=vars(options).get("toolchain"),
        smoke=command.parse(options.smoke) if vars(options).get("smoke") else (),
        smoke_page=vars(options).get("smoke_page") or "",
        image=options.image,
        sandbox=options.sandbox,
        timeout=options.timeout,
    )
