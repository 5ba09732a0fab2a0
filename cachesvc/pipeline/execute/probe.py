"""Probe: learn what to fetch from a configure that has no network and none of the user's settings.

Hooks in the build tool look up each download by the hash of its evaluated request. If it is not
there, they write the request down and stop; it is fetched, and the configure runs again. The hooks
and the downloads are kept as one folder, and the Action has the Digest of that folder's content.

A kept folder may be out of date, because a configure can read anything. That is safe: the build has
the same hooks, so it gets exactly what it asks for or it fails, and then the probe is repeated.

A project whose build files declare nothing has no hooks, until its build fails to download. The
declaration then lies in another script, which may be generated or installed.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

import toolchains
from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Call, Cancelled, Context, SourceChanged, Unfetched
from cachesvc.pipeline.execute.jobs import carry_out, job_for, with_blanks
from cachesvc.pipeline.execute.stage import stage
from cachesvc.pipeline.notes import logs
from cachesvc.pipeline.plan import Plan, Wanted
from cachesvc.pipeline.resolve import ecosystems
from cachesvc.sandbox.job import Job
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.spec import WORKSPACE, Mount
from cachesvc.source.digest import digest_of, encode, name_for
from cachesvc.source.tree import Change, Folder, changes, join
from cachesvc.store import disk, history
from cachesvc.store.kept.dependencies import Dependencies

# These two are agreed with the hooks, as are the folders `downloads` and `failed`.
_REQUEST_VARIABLE, _UNFETCHED = "CACHESVC_REQUEST", "cachesvc has not fetched"
_REQUEST = ".cachesvc-request"
_LONGEST_REQUEST = 1 << 16  # bytes; a choice: many long URLs fit, and one variable can hold it
_MOST_DOWNLOADS = 300  # a choice: twice the wraps of the largest projects, such as GStreamer

Fill = Callable[[Dependencies], None]


class Fetcher(NamedTuple):
    """The means of the fetch stage."""

    share: Callable[[str, Fill], AbstractContextManager[Dependencies]]  # by a folder's name
    fill: Callable[[toolchains.Fetch, Dependencies], None]


class Prober:
    """Gets the folder of one Wanted. `others` shows the dependencies that need no probe."""

    def __init__(
        self,
        context: Context,
        call: Call,
        plan: Plan,
        wanted: Wanted,
        fetcher: Fetcher,
        others: tuple[Mount, ...],
    ) -> None:
        assert wanted.fetch.probe
        self._context, self._call, self._plan, self._wanted = context, call, plan, wanted
        self._fetch, self._probe = wanted.fetch, wanted.fetch.probe
        self._fetcher, self._others = fetcher, others
        self._failures: list[str] = []

    @contextlib.contextmanager
    def mounts(self) -> Iterator[list[Mount]]:
        """The build runs within this. The request starts over if it must have another Action."""
        latest = ecosystems.latest_probe(self._plan.project, self._wanted)
        tried = name_for(latest, "tried to download")
        declared = self._declarations() or ecosystems.probed_folder(self._context, tried)
        if not declared:
            self._note(latest, "")
            self._require_keyed()
            yield []
            if self._probe.has_tried(self._log()):
                self._note(tried, "undeclared")
                raise SourceChanged(f"What {self._fetch.name} asks for")
            return
        action = self._plan.action._replace(dependencies={}).encoded()
        subject = name_for(latest, digest_of(action), declared)
        own = name_for(subject, self._call.build_id)  # of a folder that this request fills
        name = ecosystems.probed_folder(self._context, subject) or own
        with self._fetcher.share(name, self._learn) as place:
            self._note(subject, name)
            self._note(latest, name)
            is_current = place.load() is not None and not self._recovers(place)
            if is_current:
                if self._failures:
                    raise Unfetched(self._fetch.name, "\n".join(self._failures))
                self._require_keyed()
                yield self._shown(place)
                is_current = name == own or _UNFETCHED not in self._log()
        if not is_current:
            self._note(subject, "")
            self._note(latest, "")
            raise SourceChanged(f"What {self._fetch.name} asks for")

    def _log(self) -> str:
        return logs.read_clean(history.live_log_path(self._context.store, self._call.build_id))

    def _note(self, subject: str, name: str) -> None:
        ecosystems.note_probed_folder(self._context, subject, name)

    def _require_keyed(self) -> None:
        now = ecosystems.keyed_as(self._context, self._plan.project, self._wanted)
        if now != self._plan.action.dependencies.get(ecosystems.title_of(self._fetch), ""):
            raise SourceChanged(f"What {self._fetch.name} fetched")

    def _declarations(self) -> str:
        """A Digest of what the sources say about downloads, or "" if they say nothing."""
        plan, stamps = self._plan, self._context.stamps
        files = list(_ending_in(plan.tree, "", self._probe.endings))
        version, subject = digest_of(encode(files)), f"{self._wanted.key} {plan.project.identity}"
        known, _, found = (stamps.recall("declared", subject) or b"").decode().partition(" ")
        if known != version:
            read = ecosystems.sources_of(plan.project, plan.tree).read
            said = b"".join(self._probe.declared(read(path)) for path, _ in files)
            found = digest_of(said) if said else ""
            stamps.learn("declared", subject, b"", f"{version} {found}".encode())
        return found

    def _shown(self, place: Dependencies) -> list[Mount]:
        shown = self._fetch.shown(place.contents).items()
        return [Mount(os.path.normpath(f"{place.contents}/{path}"), at) for at, path in shown]

    def _recovers(self, place: Dependencies) -> bool:
        """Whether a download that failed for an earlier request works now."""
        if self._failures or self._fetch.name in self._call.unfetched:
            return False
        for name in sorted(os.listdir(f"{place.contents}/failed")):
            with open(f"{place.contents}/failed/{name}", "rb") as file:
                if self._download(file.read(), None):
                    return True
        return False

    def _learn(self, place: Dependencies) -> None:
        call, plan = self._call, self._plan
        call.observer.progress("fetch", f"Asking {self._fetch.name} what to fetch")
        with ecosystems.translated():
            hooks = self._fetch.made_up(ecosystems.sources_of(plan.project, plan.tree))
        for folder in ("", "downloads", "failed"):
            make_folder(f"{place.contents}/{folder}", None)
        _write(place.contents, hooks)
        job = self._job(place)
        top = Change("", None, plan.tree.find(""))
        stage(call, plan, job.workspace, (top, *changes(None, plan.tree, lambda _: b"")))
        answers: dict[str, str] = {}
        steps = plan.action.steps
        last = max((n for n, step in enumerate(steps) if self._probe.asks(step)), default=-1)
        for step in steps[: last + 1]:
            if not self._complete(job._replace(steps=(step,)), place, answers):
                break  # the build will fail in the same way, and say why
        for path in (job.workspace, place.scratch):
            disk.remove(path)
        digests = {path: digest_of(data) for path, data in hooks.items()}
        place.save(digest_of(encode([digests, sorted(answers.items())]))[:32].encode())
        place.keep(plan.project.identity, self._fetch.name)

    def _job(self, place: Dependencies) -> Job:
        plan = self._plan
        job = job_for(self._context, plan, place, f"{place.scratch}/log")
        mounts = [*job.mounts, *with_blanks(self._others, job), *self._shown(place)]
        if plan.action.files:
            preset = f"{place.scratch}/preset"
            _write(preset, {name: text.encode() for name, text in plan.action.files.items()})
            mounts.append(Mount(preset, toolchains.PRESET_FILES))
        return job._replace(
            workspace=f"{place.folder}/probe",
            mounts=tuple(mounts),
            environment={**job.environment, _REQUEST_VARIABLE: f"{WORKSPACE}/{_REQUEST}"},
        )

    def _complete(self, job: Job, place: Dependencies, answers: dict[str, str]) -> bool:
        """Runs a step until it asks for nothing new. Gives whether it passed."""
        while True:
            outcome = carry_out(job, self._call.cancel, lambda _: None)
            if outcome.ending == "cancelled":
                raise Cancelled
            request = _take(f"{job.workspace}/{_REQUEST}")
            name = hashlib.sha256(request).hexdigest()
            if not request or name in answers:
                return outcome.ending == "exited" and not outcome.exit_code
            if len(answers) == _MOST_DOWNLOADS:
                raise CachesvcError(
                    "fetch_failed",
                    f"{self._fetch.name} asks for more than {_MOST_DOWNLOADS} downloads.",
                    hint="See that no address changes from one configure to the next.",
                )
            answers[name] = self._download(request, f"{place.contents}/downloads/{name}")
            if not answers[name]:
                _write(place.contents, {f"failed/{name}": request})

    def _download(self, request: bytes, link: str | None) -> str:
        """Gives the Digest of what came, or "" after a failure that the build may get over."""
        plan = self._plan
        try:
            with ecosystems.translated():
                fetch = self._probe.download(request)
            key = ecosystems.fetch_key(fetch, plan.tree, {}, plan.action.sandbox)
            name = name_for(key, plan.project.identity)
            with self._fetcher.share(name, lambda new: self._fetcher.fill(fetch, new)) as place:
                digest, path = place.load(), f"{place.contents}/download/file"
                if digest is None or not os.path.isfile(path):
                    message = f"What {fetch.name} fetched is damaged in the store. {fetch.cure}"
                    hint = "Run `cachesvc evict` on a build of this project."
                    raise CachesvcError("fetch_failed", message, hint=hint, fixable=False)
                if link:
                    os.link(path, link, follow_symlinks=False)
                return digest.decode()
        except CachesvcError as error:
            if not self._probe.may_do_without:
                raise
            said = f"{str(error).rstrip()}\n{error.problem.hint or ''}".rstrip()
            self._failures.append(f"The build ran without a dependency. {said}")
            return ""


def _ending_in(folder: Folder, path: str, endings: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """The paths and Digests of such files. A listing is decoded only if it may hold one."""
    if any(f"{ending}\0".encode() in folder.listing for ending in endings):
        for name, node in sorted(folder.nodes.items()):
            if name.endswith(endings) and node.is_file:
                yield join(path, name), node.content
    for name, inner in sorted(folder.folders.items()):
        yield from _ending_in(inner, join(path, name), endings)


def _take(path: str) -> bytes:
    """The project's code could have left a link or a pipe there."""
    request = b""
    if os.path.isfile(path) and not os.path.islink(path):
        with open(path, "rb") as file:
            request = file.read(_LONGEST_REQUEST)
    disk.remove(path)
    return request


def _write(top: str, files: Mapping[str, bytes]) -> None:
    for path, data in files.items():
        make_folder(os.path.dirname(f"{top}/{path}"), None)
        with open(f"{top}/{path}", "wb") as file:
            file.write(data)
            os.fchmod(file.fileno(), 0o755)
