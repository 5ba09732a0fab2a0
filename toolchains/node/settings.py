"""Sorts settings: a project's may shape node_modules, and the user's say where a registry is."""

import os
import re

from toolchains.host_files import read_settings
from toolchains.node.manifests import Manager

# Those of a project's settings that only shape node_modules, in lower case and without dashes.
_LAYOUT_SETTINGS = (
    r"packages|catalogs?|overrides|packageextensions|\w*peer\w*|\w*hoist\w*|nodelinker"
    r"|installstrategy|(?:only|never|ignored)builtdependencies|allowbuilds|strictdepbuilds"
    r"|dangerouslyallowallbuilds|patcheddependencies|ignoredoptionaldependencies|ignorescripts"
    r"|\w+workspacepackages|dedupe\w+|excludelinksfromlockfile|supportedarchitectures"
)
# Those of the user's that say only how to reach a registry. Any other could shape the result.
_REGISTRY_SETTINGS = (
    r"(?:@[^\s:]+:)?registry|//.+|_auth\w*|_password|username|always-auth|(?:ca|cert|key)(?:file)?"
    r"|ca\[\]|(?:https-)?proxy|no-?proxy|strict-ssl|fetch-[\w-]+|replace-registry-host"
)
# In milliseconds. A choice, because by default a registry that is down is waited for over a minute.
_SHORT_RETRIES = (("fetch-retry-mintimeout", "500"), ("fetch-retry-maxtimeout", "2000"))


def is_layout(name: str) -> bool:
    return bool(re.fullmatch(_LAYOUT_SETTINGS, name.removesuffix("[]").replace("-", "").lower()))


def npmrc_settings(data: bytes) -> list[tuple[str, str]]:
    text = data.decode("utf-8-sig", "replace")
    lines = (line.partition("=") for line in text.splitlines())
    return [(name.strip(), value.strip()) for name, equals, value in lines if equals]


def layout_blocks(data: bytes) -> dict[str, str]:
    """The top-level keys of a YAML file that only shape node_modules, each with its lines."""
    blocks: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in data.decode("utf-8-sig", "replace").splitlines():
        if line[:1] not in ("", " ", "#", "]", "}") and line[:2] != "- ":
            name = line.partition(":")[0]
            lines = blocks.setdefault(name, []) if is_layout(name) else []
        lines.append(line + "\n")
    return {name: "".join(lines) for name, lines in blocks.items()}


def user_settings(home: str, manager: Manager) -> bytes:
    """One .npmrc for all that the user's files and variables say of registries."""
    variables = {name.lower(): value for name, value in os.environ.items()}
    config = variables.get("xdg_config_home") or f"{home}/.config"
    paths = [variables.get("npm_config_globalconfig", "")]
    paths += [f"{config}/pnpm/{name}" for name in ("rc", "auth.ini") if manager == "pnpm"]
    paths.append(variables.get("npm_config_userconfig") or f"{home}/.npmrc")
    pairs = list(_SHORT_RETRIES)
    pairs += [pair for path in paths for pair in npmrc_settings(os.fsencode(read_settings(path)))]
    if manager == "yarn":
        line = r"""(?m)^"?([^\s"]+)"?[ \t]+"?([^\s"]+)"""
        pairs += re.findall(line, read_settings(f"{home}/.yarnrc"))
    prefixes = (
        "npm_config_",
        {"pnpm": "pnpm_config_", "yarn": "yarn_"}.get(manager, "npm_config_"),
    )
    for prefix in prefixes:
        for name, value in os.environ.items():
            if name.lower().startswith(prefix) and (key := name[len(prefix) :]):
                pairs.append((key if key[0] in "/_" else key.lower().replace("_", "-"), value))
    settings = {(k, v if k.endswith("[]") else ""): f"{k}={v}\n" for k, v in pairs}
    text = "".join(
        line for (name, _), line in settings.items() if re.fullmatch(_REGISTRY_SETTINGS, name)
    )
    return os.fsencode(re.sub(r"\$\{(\w+)\??\}", lambda name: os.environ.get(name[1], ""), text))
