"""The variables of a build, and the paths within them and within its command."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

import toolchains
from cachesvc.config.project import Target
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Request
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.plan import SearchPath
from cachesvc.pipeline.resolve import gate
from cachesvc.sandbox.spec import HOME, WORKSPACE
from cachesvc.sandbox.view import PRIVATE_PATHS, within
from toolchains import interpreters

SOURCE_TIME = 946_684_800  # 2000-01-01, which every archive format can hold
EXTRA_FLAGS = "CACHESVC_EXTRA_FLAGS"
FIXED = {
    "HOME": HOME,
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "SOURCE_DATE_EPOCH": str(SOURCE_TIME),
    "NO_COLOR": "1",
    # Meson finds ccache by itself. In a container its cache would be empty, and only cost time.
    "CCACHE_DISABLE": "1",
}
_MAX_VALUE = 100_000  # below the 128 KiB that Linux allows one string of an exec


class Variables(NamedTuple):
    """Those that a build may get, by where they came from."""

    inherited: dict[str, str]  # from the environment of this process
    named: dict[str, str]  # by the target or the request
    trusted: set[str]  # those that the user set, which may show the folder of a tool

    def for_build(self, uses: Mapping[str, toolchains.Use], checkout: str) -> dict[str, str]:
        """Of the inherited ones, only those that the build's ecosystems read."""
        relevant = toolchains.flag_variables(self.inherited, uses)
        given = {name: text for name, text in self.inherited.items() if name in relevant}
        return {name: portable(text, checkout) for name, text in (given | self.named).items()}

    def search_paths(
        self, context: Context, used: Mapping[str, str], checkout: str
    ) -> dict[str, SearchPath]:
        """The caller's own for interpreters, other than those that the build gets anyway."""
        names = interpreters.VARIABLES.intersection(self.inherited).difference(used)
        texts = {name: portable(self.inherited[name], checkout) for name in names}
        return {
            name: SearchPath(text, self.folders(context, {name: text}, checkout))
            for name, text in texts.items()
            if text and context.rights.sees_host
        }

    def folders(self, context: Context, used: Mapping[str, str], checkout: str) -> tuple[str, ...]:
        """Those that the user's own variables name, each also by its real path."""
        own = {name: text for name, text in used.items() if name in self.trusted and "/" in text}
        if not (own and context.rights.sees_host):
            return ()
        from toolchains.search_paths import named_by

        home = context.settings.home
        whole = (home, f"{home}/.local/share", checkout, "/etc", *PRIVATE_PATHS)
        pairs = ((path, os.path.realpath(path)) for path in named_by(own, home))
        return tuple(
            path
            for pair in pairs
            if not any(within(each, path) for each in whole for path in pair)
            if not any(within(path, each) for each in (checkout, WORKSPACE) for path in pair)
            for path in pair
        )


def variables_of(context: Context, request: Request, target: Target, *, image: bool) -> Variables:
    """The caller's CC and flags are about the host's tools, so an image inherits none."""
    names = () if image else toolchains.flag_variables(os.environ)
    inherited = {name: os.environ[name] for name in names}
    named = _checked(dict(target.environment) | dict(request.environment))
    if "HOME" in dict(target.environment) or not os.path.isabs(named.get("HOME", HOME)):
        message, hint = "'HOME' is fixed inside a build.", "Only -e HOME passes your own on."
        raise CachesvcError("bad_environment", message, field="environment", hint=hint)
    gate.check_variables(context, request.environment)
    trusted = inherited.keys() - named.keys()
    if context.rights.any_variable:
        trusted |= request.environment.keys()
    return Variables(inherited, named, trusted)


def portable(text: str, root: str) -> str:
    """A path into the checkout means the same file in the workspace, whichever checkout it is."""
    if root not in text:
        return text
    whole = rf"""((?:^|[\s=:,;"'@])(?:-\w+)?){re.escape(root)}(?=$|[/\s:,;"'=])"""
    return re.sub(whole, rf"\1{WORKSPACE}", text)


def _checked(variables: Mapping[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not (name.isascii() and name.isidentifier()):
            complaint, hint = "is not the name of a variable", "Use letters, digits and _."
        elif name == "PATH":
            complaint, hint = "is fixed inside a build", "Tools are found on the caller's own PATH."
        elif "\0" in value or len(value) > _MAX_VALUE:
            complaint, hint = "has a NUL or over 100,000 characters", "Put the value in a file."
        else:
            continue
        message = f"{name[:100]!r} {complaint}."
        raise CachesvcError("bad_environment", message, field="environment", hint=hint)
    return dict(variables)
