"""Decide which sandbox a request gets, and pin the image that it names."""

import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from cachesvc.config.project import Target
from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.plan import ImageSource
from cachesvc.sandbox.spec import ENGINES, KINDS

if TYPE_CHECKING:
    from cachesvc.sandbox.images.tags import Image

# Podman also reads references such as docker-archive:/path, which name files of the host.
_REFERENCE = r"(?:[\w.-]+:\d+/)?\w[\w./-]*(?::\w[\w.-]*)?(?:@sha256:[0-9a-f]{64})?"
_TRANSPORTS = ("dir", "oci", "oci-archive", "docker-archive", "docker-daemon", "sif", "tarball")
_LONGEST = 500  # a name has at most 255 characters, a tag 128 and a digest 71


class Sandbox(NamedTuple):
    kind: str
    image: str = ""  # its digest
    environment: Mapping[str, str] = {}  # the image's own
    source: ImageSource = ImageSource()
    runs_in: str = ""  # if another kind stands in for the one that is keyed
    may_fall_back: bool = False  # Landlock does, if bubblewrap cannot start


def sandbox_for(context: Context, call: Call, target: Target) -> Sandbox:
    request, settings = call.request, context.settings
    kind, reference = request.sandbox, request.image or target.image
    if kind not in (None, *KINDS, *ENGINES):
        raise _refusal(f"No sandbox is called {kind}.", f"Use {', '.join(KINDS + ENGINES)}.")
    if reference is None:
        if kind in ENGINES:
            hint = "Name one with --image, or with `image` in the target."
            raise _refusal(f"{kind} needs an image to build in.", hint)
        return on_host(context, kind or settings.sandbox, bool(kind or settings.names_sandbox))
    if kind not in (None, "bubblewrap", *ENGINES):
        raise _refusal(f"The sandbox {kind} cannot run an image.", "Choose no sandbox.")
    _check(context, reference, by_user=bool(request.image) and context.rights.any_image)
    only_supplies = settings.names_sandbox and settings.sandbox == "bubblewrap"
    return _in_image(context, call, kind or (None if only_supplies else settings.engine), reference)


def on_host(context: Context, kind: str, is_named: bool) -> Sandbox:
    """Landlock shows what bubblewrap does, so it has the same Keys. It is not for strangers."""
    if kind != "landlock":
        return Sandbox(kind, may_fall_back=context.rights.sees_host and not is_named)
    if not context.rights.sees_host:
        raise _refusal("Landlock does not keep the users of one machine apart.", "Use bubblewrap.")
    return Sandbox("bubblewrap", runs_in=kind)


def _check(context: Context, reference: str, *, by_user: bool) -> None:
    is_name = len(reference) <= _LONGEST and re.fullmatch(_REFERENCE, reference, re.ASCII)
    if not is_name or reference.partition(":")[0] in _TRANSPORTS or ".." in reference:
        message, hint = f"{reference[:100]!r} is not an image's name.", "Write it as in gcc:14."
        raise CachesvcError("bad_image", message, field="image", hint=hint)
    if not (by_user or any(_fits(reference, each) for each in context.settings.images)):
        raise CachesvcError(
            "image_not_allowed",
            f"The user's config does not allow the image {reference}.",
            field="image",
            hint=f'Put allowed_images = ["{reference}"] in {context.settings.config}.',
            fixable=False,
        )


def _fits(reference: str, pattern: str) -> bool:
    """What stands before the first slash may be a registry, so no wildcard reaches across it."""
    from fnmatch import fnmatchcase

    return pattern == "*" or all(map(fnmatchcase, reference.partition("/"), pattern.partition("/")))


def _in_image(context: Context, call: Call, kind: str | None, reference: str) -> Sandbox:
    """`kind` is the one that was asked for. Under bubblewrap, the Key does not name the engine."""
    from cachesvc.sandbox.images import tags

    engine = kind if kind in ENGINES else context.settings.engine or tags.installed()
    found = _pinned(context, call, engine, reference)
    source = ImageSource(engine, reference, found.id, may_stand_in=kind is None)
    digest = found.id if kind in ENGINES else found.content
    return Sandbox(kind or "bubblewrap", digest, found.environment, source)


def _pinned(context: Context, call: Call, engine: str, reference: str) -> "Image":
    from cachesvc.sandbox.images import tags

    def ask() -> "Image":
        from cachesvc.sandbox.images import engines

        on_pull = partial(call.observer.progress, "fetch", f"Pulling {reference}")
        return engines.image(engine, reference, on_pull, call.heed_cancel)

    def locate() -> str:
        from cachesvc.sandbox.images import engines

        return engines.keeper_of_names(engine)

    stamps = context.stamps
    memory = tags.Memory(
        partial(stamps.recall, "image"), lambda name, data: stamps.learn("image", name, b"", data)
    )
    return tags.current(engine, reference, memory, ask, locate)


def _refusal(message: str, hint: str) -> CachesvcError:
    return CachesvcError("bad_sandbox", message, field="sandbox", hint=hint)
