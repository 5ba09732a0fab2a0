"""Hold a request to its caller's Rights: its folder, commands, variables and mounts."""

import os
from collections.abc import Mapping

import toolchains
from cachesvc.config.settings import Settings
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Request, Steps
from cachesvc.pipeline.context import Context
from cachesvc.sandbox.spec import SYSTEM_PATH, WORKSPACE
from cachesvc.sandbox.view import within

_PATH_MAX = 4096  # as in Linux


def confine(context: Context, path: str, field: str = "cwd") -> str:
    """The real, absolute form of a path, which must not leave the caller's root."""
    root = context.rights.root
    if "\0" in path or len(path) > _PATH_MAX:
        raise CachesvcError("bad_path", "That is not a path.", field=field)
    whole = os.path.join(root or "", path)
    # A way out and back in by `..` would tell the caller where the host has links.
    real = os.path.realpath(whole if context.rights.sees_host else os.path.normpath(whole))
    if root and not within(real, root):
        if (uploads := context.rights.uploads) and within(real, uploads) and os.path.isabs(path):
            message = "That needs the sources of a checkout which this call has not uploaded."
            hint = "Call through `cachesvc mcp --server` in that checkout."
            raise CachesvcError("outside_root", message, field=field, hint=hint)
        raise CachesvcError(
            "outside_root",
            f"{path} is outside the root of this server.",
            field=field,
            hint=f"Give a path within {root}.",
        )
    return real


def allowed_commands(settings: Settings) -> tuple[str, ...]:
    chosen = settings.allowed_commands
    return (
        *(sorted(toolchains.BUILD_COMMANDS) if chosen is None else chosen),
        *settings.extra_commands,
    )


def check_commands(context: Context, steps: Steps, directory: str) -> None:
    if context.rights.any_command:
        return
    for program, *_ in steps:
        if not _is_allowed(context.settings, program, directory):
            raise CachesvcError(
                "command_not_allowed",
                f"`{program}` is not on the list of allowed commands.",
                field="command",
                hint="Use a build tool, or a script of the project such as ./build.sh. "
                "The user can allow more with `extra_commands` in their config.",
            )


def check_variables(context: Context, variables: Mapping[str, str]) -> None:
    if context.rights.any_variable or not variables:
        return
    from cachesvc.model.credentials import is_credential

    for name, value in variables.items():
        if is_credential(name, value):
            raise CachesvcError(
                "looks_like_credential",
                f"The value of {name[:100]} looks like a credential.",
                field="environment",
                hint="Leave it out. A build has no network, and its variables are stored. Registry "
                "credentials belong in the user's own settings, which only the fetch step sees.",
            )


def _is_allowed(settings: Settings, program: str, directory: str) -> bool:
    if "/" in program:
        path = os.path.normpath(os.path.join(WORKSPACE, directory, program))
        if within(path, WORKSPACE):
            return True
        if os.path.dirname(path) in SYSTEM_PATH:
            program = os.path.basename(path)
    usual = settings.allowed_commands is None and "/" not in program
    return program in allowed_commands(settings) or (usual and toolchains.is_build_command(program))


def mounts_of(context: Context, request: Request, root: str) -> tuple[str, ...]:
    """Each folder as it was named and, if that leads through a link, as it really is."""
    mounts = set()
    for given in (*context.settings.mounts, *request.mounts):
        path, real = os.path.abspath(given), os.path.realpath(given)
        if not os.path.exists(real):
            raise CachesvcError(
                "bad_mount", f"Cannot mount {given}: it does not exist.", field="mount"
            )
        if real == root or within(context.settings.home, real):
            raise CachesvcError(
                "bad_mount",
                f"Cannot mount {given}: it would show the live checkout or the whole home folder.",
                field="mount",
                hint="Name the folder within it that the build needs.",
            )
        mounts |= {path, real}
    return tuple(sorted(mounts))
