"""Keep a Plan's image unpacked while its jobs run, and see that they found it undamaged."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import NoReturn

from cachesvc import __version__
from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Call, Context, SourceChanged
from cachesvc.pipeline.plan import Plan
from cachesvc.sandbox import choice
from cachesvc.sandbox.images import entry
from cachesvc.sandbox.job import Outcome
from cachesvc.sandbox.view import build_owner
from cachesvc.source.digest import name_for
from cachesvc.store.garbage import NOTES
from cachesvc.store.kept import images
from cachesvc.store.kept.images import Unpacked


def placed(context: Context, plan: Plan) -> Plan:
    """With the image's engine in place of bubblewrap, where that cannot run it."""
    if not plan.is_unpacked:
        return plan
    source = plan.image
    if fault := choice.bubblewrap_fault():
        obstacle = "bubblewrap cannot start here"
    elif build_owner(plan.runs_in) and not entry.host_files():
        obstacle = "root needs the program unshare, of util-linux, for images"
    elif not (obstacle := context.store.index.get_json(_refusal_key(context, plan), "")):
        return plan
    if not source.may_stand_in:
        raise fault or CachesvcError(
            "image_unavailable",
            f"Bubblewrap cannot run {source.reference}, as {obstacle}.",
            field="image",
            hint=f"`--sandbox {source.engine}` runs it untraced.",
            fixable=False,
        )
    return plan._replace(runs_in=source.engine, image=source._replace(obstacle=obstacle))


def root_of(context: Context, plan: Plan) -> str:
    """The folder of the unpacked image, or "" if the Plan runs on none."""
    return Unpacked(context.store, plan.action.image).contents if plan.is_unpacked else ""


@contextlib.contextmanager
def held(context: Context, call: Call, plan: Plan) -> Iterator[None]:
    """The request starts over if the image must be unpacked again, or be left to its engine."""
    if not plan.is_unpacked:
        yield
        return
    unpack = partial(_unpack, context, call, plan)
    with images.share(context.store, plan.action.image, unpack, call.pause):
        if build_owner(plan.runs_in) and entry.preloads(root_of(context, plan)):
            _leave_to_engine(context, plan, "its /etc/ld.so.preload would run as root")
        try:
            yield
        except CachesvcError as error:
            if error.problem.code == "sandbox_unavailable":
                require_intact(context, plan, None)
            raise


def require_intact(context: Context, plan: Plan, outcome: Outcome | None) -> None:
    """No Observation covers the image's files, so nothing may be kept of a job that met damage."""
    if plan.is_unpacked:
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
        engines.save(engine, plan.image.id, saved, most, call.heed_cancel)
        archive.unpack(saved, place.contents, most, call.heed_cancel)
    except Refused as why:
        _leave_to_engine(context, plan, str(why))


def _leave_to_engine(context: Context, plan: Plan, why: str) -> NoReturn:
    context.store.index.update(lambda txn: txn.put_json(_refusal_key(context, plan), why))
    raise SourceChanged(f"The image {plan.image.reference}")


def _refusal_key(context: Context, plan: Plan) -> str:
    """Of the note that keeps requests from trying again, until the cap or cachesvc changes."""
    return f"{NOTES}image/{name_for(plan.action.image, str(context.store.max_size), __version__)}"
