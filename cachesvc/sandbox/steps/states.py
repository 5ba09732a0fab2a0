"""What is at a path, and how much of that a look reveals. Both halves of Steps use these."""

from collections.abc import Mapping
from stat import S_ISREG

from blake3 import blake3

# The mode (0 if nothing is there), a file's size, its Digest or a link's target, and its time. A
# Digest is empty while it is unknown. The time is FRESH if it came from the clock.
State = tuple[int, int, str, int]
NOTHING: State = (0, 0, "", 0)
FRESH = -1

# Each aspect reveals all that those before it do.
KIND = 1  # the mode, and a link's target
EMPTINESS = 2  # a file's time, and whether it is empty
SIZE = 3
CONTENT = 4  # a file's bytes; for a folder, its names

LOG = "log"  # in place of a pipe's name, for one that leads to the build's log
DAMAGED = ("",)  # in place of the paths that differ, for a stored Step whose content is lost


def answer(state: State, aspect: int) -> str | None:
    """Equal for two States that the aspect cannot tell apart. None if that is not known."""
    mode, size, content, time = state
    if not S_ISREG(mode):
        return f"{mode:o} {content}"
    if aspect == KIND:
        return f"{mode:o}"
    if aspect == CONTENT:
        return f"{mode:o} {time} {content}" if content else None
    return f"{mode:o} {time} {size if aspect == SIZE else min(size, 1)}"


def listing_answer(state: State, names: Mapping[str, int]) -> str:
    """For a folder that was listed. `names` has the S_IFMT bits of each entry."""
    text = "/".join(sorted(f"{name}\0{kind}" for name, kind in names.items()))
    return f"{state[0]:o} {blake3(text.encode(errors='surrogateescape')).hexdigest(16)}"
