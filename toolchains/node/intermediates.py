"""Tells the working files of Node's tools from their outputs."""

import re
from collections.abc import Callable, Collection


def intermediates(made: Collection[str], is_source: Callable[[str], bool]) -> set[str]:
    """A node_modules inside an output folder, with no package.json of the project's, is shipped."""
    working = r"(?:^|(?<=/))(?:node_modules|\.next/cache|\.parcel-cache|\.turbo|\.svelte-kit)/"
    found = set()
    for path in made:
        match = ("node_modules/" in path or "/." in "/" + path) and re.search(working, path)
        if path.endswith(".tsbuildinfo") or (
            match and is_source(path[: match.start()] + "package.json")
        ):
            found.add(path)
    return found
