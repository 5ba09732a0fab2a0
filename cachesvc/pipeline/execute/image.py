"""Keep a Plan's image unpacked while its jobs run, and see that they found it undamaged."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Call, Context, SourceChanged
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve import images as resolve
from cachesvc.sandbox.job import Outcome
from cachesvc.store.kept import images
from cachesvc.store.kept.images import Unpacked


def root_of(context: Context, plan: Plan) -> str:
    """The folder of the unpacked image, or "" if the Plan runs on none."""
    return Unpacked(context.store, plan.action.image).contents if plan.is_unpacked else ""


@contextlib.contextmanager
def held(context: Context, call: Call, plan: Plan, pause: Callable[[], None]) -> Iterator[None]:
    """The request starts over if the image must be unpacked again, or be left to its engine."""
    if not plan.is_unpacked:
        yield
        return
    unpack = partial(_unpack, context, call, plan)
    with images.share(context.store, plan.action.image, unpack, pause):
        try:
            yield
        except CachesvcError as error:
            if error.problem.code == "sandbox_unavailable":
                require_intact(context, plan, None)
            raise


def require_intact(context: Context, plan: Plan, outcome: Outcome | None) -> None:
    """No Observation covers the image's files, so nothing may be kept of a job that met damage."""
    if plan.is_unpacked and not (outcome and outcome.ending == "cancelled"):
        image, trace = Unpacked(context.store, plan.action.image), outcome and outcome.trace
        if not image.is_intact(trace.outside if trace else None):
            image.condemn()
            raise SourceChanged("The unpacked image in the store")


def _unpack(context: Context, call: Call, plan: Plan, place: Unpacked) -> None:
    from cachesvc.sandbox.images import Refused, archive, engines

    most, saved = images.most_bytes(context.store), f"{place.scratch}/image.tar"
    engine, reference = plan.image.engine, plan.image.reference
    call.observer.progress("fetch", f"Unpacking {reference}")
    try:
        engines.save(engine, plan.action.image, saved, most, call.heed_cancel)
        archive.unpack(saved, place.contents, most, call.heed_cancel)
    except Refused as why:
        resolve.remember_refusal(context, plan.action.image, str(why))
        raise SourceChanged(f"The image {reference}") from why
