"""Notes on where a build's own date, home folder and /tmp have stood in for the user's."""

import mmap
import os
import re
from collections.abc import Iterable, Mapping

from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.environment import FIXED
from cachesvc.sandbox.spec import HOME

# SOURCE_TIME as __DATE__ and a version spell it. Plain 2000-01-01 is in many a library.
_SIGNS = {"d": (b"Jan  1 2000", b"d20000101"), "h": (HOME.encode(),)}
_DATE_IN_NAME = "20000101"


def shown_by(place: str) -> str:
    """A letter for each stand-in that this file holds."""
    if not os.path.getsize(place):
        return ""
    with open(place, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return "".join(k for k, signs in _SIGNS.items() if any(data.find(s) >= 0 for s in signs))


def notes(plan: Plan, shown: Mapping[str, str], *, names_home: bool) -> list[str]:
    """`shown` is by output. Unless the project `names_home`, only a tool's cache lies there."""
    found, given = [], plan.action.environment
    dated = [p for p, kinds in shown.items() if "d" in kinds or _DATE_IN_NAME in p]
    if dated and given["SOURCE_DATE_EPOCH"] == FIXED["SOURCE_DATE_EPOCH"]:
        found.append(
            f"The date in {some(dated, 3)} is 2000-01-01, since builds get a fixed time. "
            "Give today's, which hits until tomorrow, with -e SOURCE_DATE_EPOCH=$(date -ud 0 +%s), "
            "or with `env` in the target."
        )
    housed = [path for path, kinds in shown.items() if "h" in kinds]
    if housed and names_home and given["HOME"] == HOME:
        found.append(
            f"The home folder named in {some(housed, 3)} is the build's own, {HOME}. "
            "For yours, run `cachesvc build -e HOME`."
        )
    return found


def of_discarded(plan: Plan, scratch: str, home_paths: Iterable[str]) -> list[str]:
    """For what is left where the command names /tmp, or a script the home folder."""
    words = " ".join(word for step in plan.action.steps for word in step)
    places = {path: scratch + path for path in re.findall(r"(?<![\w./])/tmp/[\w./+-]+", words)}
    places |= {f"~{p}": f"{scratch}/home{p}" for p in home_paths if p and "/.cache" not in p}
    left = sorted(name for name, at in places.items() if ".." not in name and os.path.lexists(at))
    if not left:
        return []
    return [
        f"What the build wrote to {some(left, 3)} is thrown away, since only files in the project "
        "are delivered. Have it write to a folder of the project, as with DESTDIR=$PWD/stage."
    ]
