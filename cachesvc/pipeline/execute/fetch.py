"""Fetch: get a build's dependencies in a container of their own, once for each lockfile.

Only this step has a network and the user's registry settings, and it sees only manifests and
lockfiles. A build gets the result read-only, so it cannot alter it for others.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import toolchains
from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Steps
from cachesvc.pipeline.context import Call, Cancelled, Context, SourceChanged, Unfetched
from cachesvc.pipeline.execute import image
from cachesvc.pipeline.execute.jobs import carry_out, job_for, log_with_refusals
from cachesvc.pipeline.execute.probe import Fetcher, Fill, Prober
from cachesvc.pipeline.execute.redaction import redacted
from cachesvc.pipeline.execute.stage import stage
from cachesvc.pipeline.execute.steady import erase
from cachesvc.pipeline.lineage import Lineage
from cachesvc.pipeline.notes import logs
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.ecosystems import keyed_as, sources_of, translated
from cachesvc.sandbox import proxy
from cachesvc.sandbox.job import Job
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.view import CERTIFICATES, PRIVATE_PATHS, build_owner, within
from cachesvc.source.digest import digest_of, encode, name_for, read_file
from cachesvc.source.tree import Change, parents
from cachesvc.store import disk
from cachesvc.store.kept.dependencies import Dependencies, share

_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO"),
)
_QUOTED_LOG = 1500  # characters; a choice: the last 20 lines or so hold a package manager's error
_PATH = r"""(?:^|file://|(?<=[\s="'>,|]))(/[^/\s"'<>,|][^\s"'<>,|]*)"""


class _Online(NamedTuple):
    """What a step with the network gets of the user's own."""

    variables: Mapping[str, str]
    paths: set[str]


@contextlib.contextmanager
def dependencies(context: Context, call: Call, plan: Plan) -> Iterator[tuple[Mount, ...]]:
    """The mounts that show them. They and the image are safe from eviction meanwhile.

    A Mount with no source stands for an empty folder that the build may write to.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(image.held(context, call, plan))
        mounts: list[Mount] = []
        for key, fetch, optional_for in plan.wanted:
            if fetch.probe:
                continue
            # Only `keyed` files are in the key, so one project must not fetch for another.
            name = name_for(key, plan.project.identity if fetch.files or fetch.chosen else "")
            fill = partial(_fill, context, call, plan, fetch)
            try:
                lineage = call.lineage if fetch.has_unkeyed_inputs else None
                place = stack.enter_context(_shared(context, call, lineage, name, fill))
            except CachesvcError as error:
                if optional_for is None:
                    raise
                note = f"The build ran without its dependencies. {str(error).rstrip()}"
                note += f"\n{error.problem.hint}" if error.problem.hint else ""
                raise Unfetched(optional_for, note) from error
            if fetch.chosen and place.load() is None:
                _record_chosen(place, fetch.chosen)
            for target, source in fetch.shown(place.contents).items():
                real = os.path.realpath(f"{place.contents}/{source}")
                if real.startswith(place.contents + "/") and os.path.exists(real):
                    mounts.append(Mount(real, target))
                    mounts += _writable(real, target, fetch.writable)
        for wanted in plan.wanted:
            now = keyed_as(context, plan.project, wanted)
            if wanted.fetch.chosen and now not in plan.action.dependencies.values():
                raise SourceChanged(f"What {wanted.fetch.name} fetched")
        fetcher = Fetcher(
            partial(_shared, context, call, call.lineage),
            partial(_fill, context, call, plan),
        )
        for wanted in plan.wanted:
            if wanted.fetch.probe:
                prober = Prober(context, call, plan, wanted, fetcher, tuple(mounts))
                mounts += stack.enter_context(prober.mounts())
        yield tuple(mounts)


@contextlib.contextmanager
def _shared(
    context: Context, call: Call, lineage: Lineage | None, name: str, fill: Fill
) -> Iterator[Dependencies]:
    def fill_and_sign(place: Dependencies) -> None:
        fill(place)
        if lineage and place.kept:
            lineage.leave_in(place)

    with share(context.store, name, fill_and_sign, call.pause) as place:
        if lineage:
            lineage.use_folder(place)
        yield place


def _record_chosen(place: Dependencies, folder: str) -> None:
    """Saves one Digest for the names and bytes of what was fetched into a folder."""
    top = f"{place.contents}/{folder}"
    walked = os.walk(top) if within(os.path.realpath(top), place.contents) else ()
    paths = (f"{above}/{name}" for above, _, names in walked for name in names)
    files = {
        path[len(top) :]: os.readlink(path) if os.path.islink(path) else read_file(path).digest
        for path in paths
    }
    place.save(digest_of(encode(sorted(files.items())))[:32].encode())


def _writable(real: str, target: str, names: tuple[str, ...]) -> list[Mount]:
    mounts = []
    for name in names:
        if os.path.isdir(real) and not os.path.islink(f"{real}/{name}"):
            os.makedirs(f"{real}/{name}", exist_ok=True)  # a mount point
            mounts.append(Mount("", f"{target}/{name}", writable=True))
    return mounts


def _fill(
    context: Context, call: Call, plan: Plan, fetch: toolchains.Fetch, place: Dependencies
) -> None:
    if fetch.steps and context.rights.registries == ():
        raise CachesvcError(
            "fetch_not_allowed",
            f"This server does not fetch dependencies, and the project needs {fetch.name} to.",
            hint="The operator can list hosts in `registries` under [server]. Or vendor them.",
            fixable=False,
        )
    if fetch.runs_project_code and fetch.name not in context.settings.fetch_runs_code:
        raise CachesvcError(
            "fetch_not_allowed",
            f"{fetch.name} cannot fetch dependencies without running the project's code, which "
            "would have the network and your registry credentials.",
            hint=f'If you trust your projects, put fetch_runs_code = ["{fetch.name}"] in '
            f"{context.settings.config}.",
            fixable=False,
        )
    call.observer.progress(
        "fetch", f"{'Fetching with' if fetch.steps else 'Preparing'} {fetch.name}"
    )
    with translated():
        made_up = fetch.made_up(sources_of(plan.project, plan.tree))
    _stage(call, plan, place, fetch.files, fetch.directory)
    _write(plan, place.contents, made_up)
    if fetch.steps:
        _download(context, call, plan, fetch, place)
    if fetch.install:
        failure = _run(context, call, plan, fetch, place, fetch.install, None)
        if failure is not None:
            said = logs.tail(failure, _QUOTED_LOG)
            message = f"`{command.show(fetch.install)}` failed, with no network:\n{said}"
            hint = "An install script that downloads something cannot work here."
            raise CachesvcError("install_failed", message, hint=hint)
    for path in fetch.leftovers:
        # An install script may have left a link on the way, which leads anywhere on the host.
        if within(os.path.realpath(os.path.dirname(f"{place.contents}/{path}")), place.contents):
            disk.remove(f"{place.contents}/{path}")
    if plan.steady.folder and (fetch.steps or fetch.install):
        erase.from_all_below(place.contents, plan.steady.folder)
    if fetch.chosen:
        _record_chosen(place, fetch.chosen)
    place.keep(plan.project.identity, fetch.name)


def _download(
    context: Context, call: Call, plan: Plan, fetch: toolchains.Fetch, place: Dependencies
) -> None:
    prefixes = tuple(prefix.lower() for prefix in (*fetch.variables, *_PROXIES, *_CERTIFICATES))
    variables = {
        name: text for name, text in os.environ.items() if name.lower().startswith(prefixes)
    }
    with translated():
        files = fetch.user_files(context.settings.home)
    _write(plan, f"{place.scratch}/home", files)
    texts = [*variables.values(), *(data.decode(errors="replace") for data in files.values())]
    online = _Online(variables, _named_paths(context, texts))
    failure = _run(context, call, plan, fetch, place, fetch.steps, online)
    if failure is not None:
        said = logs.tail(redacted(failure, variables, files.values()), _QUOTED_LOG)
        raise CachesvcError(
            "fetch_failed",
            f"{fetch.name} could not fetch the dependencies:\n{said}",
            hint=f"Check the network and your own settings for {fetch.name}. {fetch.cure}".strip(),
            fixable=False,
        )


def _named_paths(context: Context, settings: list[str]) -> set[str]:
    """The certificates, mirrors and folders of packages that the user's own settings name."""
    named = {os.path.normpath(path) for text in settings for path in re.findall(_PATH, text)}
    # The pages of a Python index on disk link to files beside their own folder.
    named |= {os.path.dirname(path) for path in named if path.endswith("/simple")}
    whole = (context.settings.home, "/etc", *PRIVATE_PATHS)
    return {
        path
        for path in named
        if os.path.exists(path) and not any(within(each, os.path.realpath(path)) for each in whole)
    }


def _run(
    context: Context,
    call: Call,
    plan: Plan,
    fetch: toolchains.Fetch,
    place: Dependencies,
    steps: Steps,
    online: _Online | None,
) -> str | None:
    """Gives the log of a failure."""
    variables, paths = online or _Online({}, set())
    job = job_for(context, plan, place, f"{place.scratch}/log")._replace(
        steps=steps,
        directory=fetch.directory,
        environment={**plan.tool_environment, **variables, **fetch.environment},
        mounts=tuple(Mount(path, path) for path in sorted({*plan.action.mounts, *paths})),
        network=online is not None,
    )
    try:
        with _within_registries(context, job) as (job, refused):
            outcome = carry_out(job, call.cancel, lambda _: None)
        log = log_with_refusals(job, outcome)
        log += "".join(f"\nThe server's `registries` do not list {host}." for host in refused)
    finally:
        disk.remove(place.scratch)  # with the credentials in it
        os.mkdir(place.scratch)
    if outcome.ending == "cancelled":
        raise Cancelled
    image.require_intact(context, plan, outcome)
    if outcome.ending != "exited":
        return f"{log}\nIt was stopped: {outcome.ending.replace('_', ' ')}."
    return log if outcome.exit_code else None


@contextlib.contextmanager
def _within_registries(context: Context, job: Job) -> Iterator[tuple[Job, set[str]]]:
    """With a list of registries, a proxy stands in for the network. Also yields what it refuses."""
    registries = context.rights.registries
    if not job.network or registries is None:
        yield job, set()
        return
    with proxy.serving(job.scratch, registries) as (place, refused):
        own = {n: text for n, text in job.environment.items() if n.lower() not in _PROXIES}
        names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        certificates = (Mount(path, path) for path in CERTIFICATES if os.path.exists(path))
        yield (
            job._replace(
                steps=tuple((*proxy.BRIDGE, *step) for step in job.steps),
                environment=own | dict.fromkeys(names, proxy.URL),
                mounts=(*job.mounts, *certificates, Mount(place, proxy.SOCKET)),
                network=False,
            ),
            refused,
        )


def _stage(
    call: Call, plan: Plan, place: Dependencies, files: tuple[str, ...], directory: str
) -> None:
    paths = {"", *(up for path in (*files, f"{directory}/.") for up in parents(path)), *files}
    wanted = [Change(path, None, plan.tree.find(path)) for path in sorted(paths)]
    stage(call, plan, place.contents, wanted)


def _write(plan: Plan, top: str, files: Mapping[str, bytes]) -> None:
    owner = build_owner(plan.runs_in)
    make_folder(top, owner)
    for path, data in files.items():
        if ".." in path.split("/") or path.startswith("/"):
            raise CachesvcError("bad_manifest", f"A manifest names {path}, outside the project.")
        for above in parents(path):
            if os.path.islink(f"{top}/{above}"):
                os.unlink(f"{top}/{above}")
            make_folder(f"{top}/{above}", owner)
        disk.remove(f"{top}/{path}")
        with open(f"{top}/{path}", "xb") as file:
            file.write(data)
        if owner:
            shutil.chown(f"{top}/{path}", *owner)
