"""What an agent may ask for: folders within its boundary, and commands on the allow-list."""

import os
from collections.abc import Mapping

import toolchains
from cachesvc.config.settings import Settings
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Steps
from cachesvc.pipeline.context import Context
from cachesvc.sandbox.spec import SYSTEM_PATH, WORKSPACE
from cachesvc.sandbox.view import within


def confine(context: Context, path: str, field: str = "cwd") -> str:
    """The real, absolute form of a path, which must not leave the boundary."""
    if "\0" in path or len(path) > 4096:
        raise CachesvcError("bad_path", "That is not a path.", field=field)
    whole = os.path.join(context.boundary or "", path)
    # A way out and back in by `..` would tell a server's user where the host has links.
    real = os.path.realpath(os.path.normpath(whole) if context.tenancy else whole)
    if context.boundary and not within(real, context.boundary):
        raise CachesvcError(
            "outside_root",
            f"{path} is outside the root of this server.",
            field=field,
            hint=f"Give a path within {context.boundary}.",
        )
    return real


def allowed_commands(settings: Settings) -> tuple[str, ...]:
    chosen = settings.allowed_commands
    return (
        *(sorted(toolchains.BUILD_COMMANDS) if chosen is None else chosen),
        *settings.extra_commands,
    )


def check_commands(context: Context, steps: Steps, directory: str) -> None:
    if context.boundary is None:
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
    if context.boundary is None or not variables:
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
