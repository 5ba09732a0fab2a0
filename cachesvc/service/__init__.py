"""The operations that the front ends call. Each is blocking, and safe from many threads."""

from __future__ import annotations

import contextlib
import errno
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from cachesvc.config.settings import Settings
from cachesvc.config.settings import load as load_settings
from cachesvc.model import command
from cachesvc.model.errors import CachesvcError, Check
from cachesvc.model.request import Observer, Pushing, Request, Steps, new_build_id
from cachesvc.model.result import CANCELLED_EXIT, Build, Freed, Result, Smoke, SmokeStatus, refusal
from cachesvc.pipeline import flow
from cachesvc.pipeline.context import Call, Cancelled, Context
from cachesvc.pipeline.resolve import gate
from cachesvc.pipeline.resolve.choose import NeedInput
from cachesvc.pipeline.resolve.origins import Checkout, Uploaded
from cachesvc.pipeline.rights import Rights
from cachesvc.store import garbage
from cachesvc.store.blobs import Damaged

if TYPE_CHECKING:
    from cachesvc.cluster.messages import Reply
    from cachesvc.model.answers import Description, Listed, Prewarmed, Stats, Verification
    from cachesvc.model.findings import ArtifactReport, ReportRequest
    from cachesvc.model.overview import Disk, Overview, Workers
    from cachesvc.model.platforms import Matrix
    from cachesvc.model.size_history import History
    from cachesvc.model.steps import StepReport
    from cachesvc.service.builds import Delivery
    from cachesvc.service.eviction import EvictionPlan
    from cachesvc.service.reports.files.subjects import Builder
    from cachesvc.store.uploads import Upload

# The modules beside this one are imported where they are used: a hit needs none of them.

T = TypeVar("T")


class Service:
    def __init__(self, context: Context) -> None:
        self._context = context

    @staticmethod
    def open(
        rights: Rights | None = None,
        *,
        resident: bool = False,
        settings: Settings | None = None,
        private: str | None = None,
    ) -> Service:
        """By default, for the user's own checkouts with all Rights. See `Context.open`."""
        settings, rights = settings or load_settings(), rights or Rights()
        return Service(
            Context.open(settings, rights, Checkout(), resident=resident, private=private)
        )

    def for_folder(self, root: str) -> Service:
        """The same store and helpers, for a caller who may not leave this folder."""
        context = self._context
        return Service(context._replace(rights=context.rights._replace(root=root)))

    def for_upload(self, upload: Upload) -> Service:
        """The same store and helpers, for a caller whose sources are this Tree and no other."""
        return Service(self.for_folder(upload.root)._context._replace(origin=Uploaded(upload)))

    def close(self) -> None:
        """Ends its helper processes and watchers. A later request starts them again."""
        self._context.helpers.close()

    def recover(self) -> None:
        """Clear up after killed processes. Their builds go into the history as interrupted."""
        with self._operation() as context:
            garbage.reclaim(context.store)

    def build(
        self,
        request: Request,
        observer: Observer | None = None,
        cancel: threading.Event | None = None,
        build_id: str | None = None,
    ) -> Result:
        """Whatever happens is in the Result; this raises only for a bug."""
        return self._serve(flow.answer, request, observer, cancel, build_id)

    def hand_over(
        self,
        request: Request,
        observer: Observer,
        cancel: threading.Event,
        pushing: Pushing | None = None,
        mark: str = "",
    ) -> Reply:
        """Build as a worker. The reply names Blobs, which `blob_path` finds."""
        from cachesvc.cluster.messages import Reply
        from cachesvc.service import handover

        work = partial(handover.build, pushing=pushing, mark=mark)
        outcome = self._serve(work, request, observer, cancel)
        return Reply(outcome) if isinstance(outcome, Result) else outcome

    def blob_path(self, digest: str) -> str:
        return self._context.store.blobs.path(digest)

    def verify(self, request: Request, observer: Observer | None = None) -> Verification:
        from cachesvc.model.answers import Verification
        from cachesvc.pipeline.verify import verify

        outcome = self._serve(verify, request._replace(clean=True), observer)
        return Verification(outcome, ()) if isinstance(outcome, Result) else outcome

    def prewarm(
        self,
        request: Request,
        refs: Sequence[str],
        targets: Sequence[str],
        observer: Observer | None = None,
        push: bool = False,
        trusted_refs: Sequence[str] = (),
    ) -> Iterator[Prewarmed]:
        from cachesvc.service.batch import Batch
        from cachesvc.service.prewarm import prewarm, trusting

        batch = Batch(self._context, observer, None)

        def build(at: Context, each: Request, commit: str | None) -> Result:
            pushing = partial(flow.push, commit=commit, is_trusted=commit in trusted)
            work = pushing if push else flow.answer
            return Service(at)._serve(work, each, batch, batch.cancel, is_aside=True, is_gate=True)

        with self._operation() as context:
            request = request._replace(directory=gate.confine(context, request.directory))
            trusted = trusting(context, request.directory, trusted_refs, push=push)
            yield from prewarm(context, request, refs, targets, batch, build)

    def matrix(
        self,
        request: Request,
        toolchains: Sequence[str],
        targets: Sequence[str],
        observer: Observer | None = None,
        cancel: threading.Event | None = None,
    ) -> Matrix:
        from cachesvc.service.batch import Batch
        from cachesvc.service.matrix import matrix

        batch = Batch(self._context, observer, cancel)
        with self._operation() as context:
            request = request._replace(directory=gate.confine(context, request.directory))
            return matrix(
                context,
                request,
                toolchains,
                targets,
                batch,
                self._builder(batch, batch.cancel, is_gate=True),
                lambda build, steps: self.smoke(build, request.directory, steps, batch, cancel),
            )

    def smoke(
        self,
        build_id: str | None,
        directory: str,
        steps: Steps,
        observer: Observer | None = None,
        cancel: threading.Event | None = None,
        *,
        stdin: str = "",
        page: str = "",
        click: str = "",
        expect_text: str = "",
    ) -> Smoke:
        """With neither steps nor a page, those of the Build's target."""
        from cachesvc.service import builds, smoke
        from cachesvc.service.reports.files import subjects

        with self._operation() as context:
            record = builds.find(context, build_id, directory)
        request = subjects.request_of(context, record)._replace(
            smoke=steps, stdin=stdin, smoke_page=page, click=click, expect_text=expect_text
        )
        outcome = self._serve(partial(smoke.test, record=record), request, observer, cancel)
        if isinstance(outcome, Smoke):
            return outcome
        if outcome.error:
            raise CachesvcError.of(outcome.error)
        status: SmokeStatus = "cancelled" if outcome.status == "cancelled" else "not_run"
        return Smoke(status, page or command.show(steps), reason=outcome.summary)

    def screenshot(self, smoke: Smoke) -> bytes | None:
        from cachesvc.store import screenshots

        return screenshots.get(self._context.store, smoke.screenshot) if smoke.screenshot else None

    def fingerprint(self, directory: str) -> str:
        """Equal for as long as the sources of the project there are."""
        from cachesvc.service.sources import tree_of

        with self._operation() as context:
            return tree_of(context, gate.confine(context, directory)).digest

    def describe(self, directory: str) -> Description:
        from cachesvc.service.sources import describe

        with self._operation() as context:
            return describe(context, gate.confine(context, directory))

    def list_sources(self, path: str) -> list[Listed]:
        from cachesvc.service.sources import list_sources

        with self._operation() as context:
            return list_sources(context, path)

    def read_source(self, path: str) -> bytes:
        from cachesvc.service.sources import read_source

        with self._operation() as context:
            return read_source(context, path)

    def find_build(self, build_id: str | None, directory: str) -> Build:
        """With no id, the latest of the project at `directory`. A unique prefix is enough."""
        from cachesvc.service.builds import find

        with self._operation() as context:
            return find(context, build_id, directory).build

    def steps(self, build_id: str | None, directory: str) -> tuple[Build, tuple[StepReport, ...]]:
        """A Build, as `find_build` gives it, and its slowest Steps."""
        from cachesvc.service.builds import find, steps

        with self._operation() as context:
            record = find(context, build_id, directory)
            return record.build, steps(context, record)

    def history(self, directory: str | None, limit: int) -> list[Build]:
        from cachesvc.service.builds import newest

        with self._operation() as context:
            return [record.build for record in newest(context, directory, limit)]

    def log(self, build: Build) -> str:
        from cachesvc.service.builds import log_in

        with self._operation() as context:
            return log_in(context.store, build)

    def delivery(self, build_id: str) -> Delivery:
        from cachesvc.service.builds import delivery

        with self._operation() as context:
            return delivery(context, build_id)

    def report(
        self, request: ReportRequest, observer: Observer | None = None
    ) -> list[ArtifactReport]:
        """The observer hears of any builds that `against` and `try_flags` need."""
        from cachesvc.service.reports import report

        with self._operation() as context:
            request = request._replace(directory=gate.confine(context, request.directory))
            return report(context, request, self._builder(observer))

    def sbom(self, request: ReportRequest) -> tuple[dict[str, object], list[str]]:
        """A CycloneDX document, and a sentence for each thing that it lacks."""
        from cachesvc.service.sbom import sbom

        with self._operation() as context:
            request = request._replace(directory=gate.confine(context, request.directory))
            return sbom(context, request, self._builder(None))

    def size_history(self, request: ReportRequest, revisions: str, observer: Observer) -> History:
        from cachesvc.service.reports.over_time import size_history

        with self._operation() as context:
            request = request._replace(directory=gate.confine(context, request.directory))
            return size_history(context, request, revisions, self._builder(observer), observer)

    def stats(self, since: float | None) -> Stats:
        from cachesvc.service.stats import stats

        with self._operation() as context:
            return stats(context, since)

    def overview(self, since: float | None) -> tuple[Overview, Disk, Workers | None]:
        """For the page of the whole store."""
        from cachesvc.service.overview import of_store

        with self._operation() as context:
            return of_store(context, since)

    def gc(self, max_size: int | None) -> Freed:
        with self._operation() as context:
            return garbage.collect(
                context.store, context.store.max_size if max_size is None else max_size
            )

    def gc_remote(self, max_age: float | None, max_size: int | None) -> Freed:
        from cachesvc.service.remote import gc

        return gc(self._context, max_age, max_size)

    def evict(self, build_id: str, remote: bool = False) -> Freed:
        """Remove the Entry that a Build made or used, and no other."""
        from cachesvc.service.builds import evict

        with self._operation() as context:
            return evict(context, build_id, remote)

    def plan_eviction(self, build_id: str | None) -> EvictionPlan:
        from cachesvc.service.eviction import plan

        with self._operation() as context:
            return plan(context, build_id)

    def evict_planned(self, eviction: EvictionPlan) -> int:
        from cachesvc.service.eviction import carry_out

        with self._operation() as context:
            return carry_out(context, eviction)

    def clear(self) -> Freed:
        with self._operation() as context:
            return garbage.clear(context.store)

    def doctor(self) -> list[Check]:
        from cachesvc.service.doctor import checks

        return checks(self._context)

    def _builder(
        self,
        observer: Observer | None,
        cancel: threading.Event | None = None,
        *,
        is_gate: bool = False,
    ) -> Builder:
        return lambda context, request, label: Service(context)._serve(
            flow.answer, request, observer, cancel, is_aside=True, is_gate=is_gate, label=label
        )

    def _serve(
        self,
        work: Callable[[Context, Call], T],
        request: Request,
        observer: Observer | None,
        cancel: threading.Event | None = None,
        build_id: str | None = None,
        *,
        is_aside: bool = False,
        is_gate: bool = False,
        label: str = "",
    ) -> T | Result:
        """The folder of a request that `is_aside` comes from an operation which has confined it."""
        started, clock = time.time(), time.monotonic()
        try:
            if sys.platform != "linux":
                raise CachesvcError("not_linux", "Builds need Linux.", fixable=False)
            with self._operation() as context:
                if not is_aside:
                    request = request._replace(directory=gate.confine(context, request.directory))
                request = request._replace(sandbox=context.rights.sandbox or request.sandbox)
                call = Call(
                    build_id or new_build_id(),
                    request,
                    observer or Observer(),
                    cancel or threading.Event(),
                    started,
                    clock,
                    is_aside,
                    label,
                    is_gate=is_gate,
                )
                return work(context, call)
        except NeedInput as question:
            return Result("need_input", str(question), candidates=question.candidates)
        except (Cancelled, KeyboardInterrupt):
            return Result("cancelled", "Cancelled.", exit_code=CANCELLED_EXIT)
        except CachesvcError as error:
            return refusal(error.problem)
        finally:
            with contextlib.suppress(CachesvcError, OSError):
                garbage.keep_within_cap(self._context.store)

    @contextlib.contextmanager
    def _operation(self) -> Iterator[Context]:
        """Faults of the machine become errors that name their cause."""
        context = self._context
        context.store.prepare()
        try:
            yield context
        except Damaged as error:
            raise CachesvcError(
                "evicted", f"That is no longer in the store ({error}).", hint="Build it again."
            ) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise _machine_error(error, context.store.place) from error
        finally:
            context.stamps.save()


def _machine_error(error: OSError, store: str) -> CachesvcError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return CachesvcError(
            "disk_full",
            f"The disk that holds the store ({store}) is full. Nothing was cached.",
            hint="Free some space, run `cachesvc clear`, or lower `max_size` in the user's config.",
            fixable=False,
        )
    place = f" ({error.filename})" if error.filename else ""
    return CachesvcError(
        "system_error",
        f"{error.strerror or error}{place}.",
        hint="`cachesvc doctor` checks the store and the container.",
        fixable=False,
    )
