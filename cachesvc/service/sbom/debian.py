"""Ask this machine's dpkg which package installed a file."""

import os
import platform
import re
import subprocess
from collections.abc import Collection

from cachesvc.service.sbom.bill import Component, package

_TIMEOUT_SECONDS = 60  # a choice: dpkg reads a list for each package, in about a second
_FIELDS = "${binary:Package} ${Package} ${Version} ${Architecture} ${source:Package}\n"


def owners(paths: Collection[str]) -> dict[str, Component]:
    """By path, for those that have one. Nothing on a system without dpkg."""
    spellings = {path: _spellings(path) for path in paths}
    patterns = {
        re.sub(r"[*?[\\]", r"\\\g<0>", each) for some in spellings.values() for each in some
    }
    listed = _query("--search", "--", *sorted(patterns)) if patterns else ""
    named = {path: name for name, path in re.findall(r"(?m)^(\S+): (/.*)", listed)}
    if not named:
        return {}
    try:
        system = platform.freedesktop_os_release()
    except OSError:
        return {}
    distro = "-".join(filter(None, (system["ID"], system.get("VERSION_ID"))))
    packages = {}
    for line in _query("--show", f"--showformat={_FIELDS}", "--", *{*named.values()}).splitlines():
        key, name, version, arch, source = line.split(" ")
        # Debian's advisories name the source package, which scanners look for under `upstream`.
        upstream = {"upstream": source} if source != name else {}
        packages[key] = package(
            "deb", f"{system['ID']}/{name}", version, arch=arch, distro=distro, **upstream
        )
    return {
        path: packages[named[each]]
        for path, some in spellings.items()
        for each in some
        if named.get(each) in packages
    }


def _spellings(path: str) -> list[str]:
    """Where /lib is a link to /usr/lib, dpkg knows a file under only one of the two."""
    real = os.path.realpath(path)
    other = real.removeprefix("/usr")
    return [real, other] if os.path.realpath(other) == real else [real]


def _query(*arguments: str) -> str:
    """Its status is 1 if any one path has no owner, so only what it prints counts."""
    try:
        done = subprocess.run(
            ["dpkg-query", *arguments], capture_output=True, timeout=_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout)
