"""The file that `--html` names."""

import os

from cachesvc.cli.page import Answer
from cachesvc.model.errors import CachesvcError
from cachesvc.model.units import format_size
from cachesvc.pages.document import OPENING


def checked_path(name: str, directory: str) -> str:
    """Checked before any slow work. `report --html app` must not destroy app."""
    path = os.path.abspath(os.path.join(directory, name))
    hint = "--html takes the page to write, as in `--html report.html`."
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path)):
        raise CachesvcError("usage", f"Cannot write a page at {path}.", hint=hint)
    if os.path.isfile(path) and not path.lower().endswith((".html", ".htm")):
        with open(path, "rb") as file:
            if file.read(len(OPENING)) not in (b"", OPENING.encode()):
                raise CachesvcError("usage", f"{name} exists and is not a page.", hint=hint)
    return path


def written(path: str, name: str, document: str) -> Answer:
    content = document.encode()
    with open(path, "wb") as file:
        file.write(content)
    line = [f"Wrote {name} ({format_size(len(content))})."]
    return Answer({"html": path}, [line], skip_rich=True)
