"""Tells cargo's working files from its outputs."""

import posixpath
import re
from collections.abc import Callable, Collection

from toolchains.project_paths import upwards


def intermediates(made: Collection[str], _is_source: Callable[[str], bool]) -> set[str]:
    """Of a profile's folder, all but what cargo links to the top of it or of its examples."""
    profiles = {path.removesuffix(".cargo-lock") for path in made if path.endswith("/.cargo-lock")}
    if not profiles:
        return set()
    found = set()
    for path in made:
        if posixpath.basename(path) in ("Cargo.lock", "CACHEDIR.TAG") or re.search(
            r"(?:^|/)(?:\.rust(?:c_info|doc_fingerprint)\.json|\.future-incompat-report\.json)$",
            path,
        ):
            found.add(path)
        elif profile := next((f"{up}/" for up in upwards(path) if f"{up}/" in profiles), None):
            name = path.removeprefix(profile).removeprefix("examples/")
            if "/" in name or name.startswith(".") or re.search(r"-[0-9a-f]{16}\b", name):
                found.add(path)
    return found
