"""Brings some paths to given States: a replayed Step's effects, or what a launched one needs."""

import os
from collections.abc import Sequence
from stat import S_IFMT, S_ISDIR, S_ISREG

from cachesvc.sandbox.steps.files import Files, digest_from
from cachesvc.sandbox.steps.states import State

# A path, its State, and whether a file that is there is to be overwritten rather than replaced.
Placement = tuple[str, State, bool]


def clear(files: Files, placements: Sequence[Placement], *, park: bool) -> None:
    """Removes what is in the way. With `park`, every file goes, and can be fetched afterwards."""
    present = [(path, state, files.status(path)) for path, state, _ in sorted(placements)]
    for path, _, status in present:
        if status and S_ISDIR(status.st_mode) and status.st_mode & 0o700 != 0o700:
            files.finish_folder(path, status.st_mode | 0o700, None)
    for path, state, status in reversed(present):
        if status is None or (S_ISDIR(status.st_mode) and S_ISDIR(state[0])):
            continue
        if park and S_ISREG(status.st_mode) and status.st_mode & 0o400:
            file = files.open(path)
            try:
                files.remove(path, status.st_mode, park_as=digest_from(file))
            finally:
                os.close(file)
        elif park or not S_ISREG(status.st_mode) or S_IFMT(state[0]) != S_IFMT(status.st_mode):
            files.remove(path, status.st_mode)


def fetch(files: Files, placements: Sequence[Placement]) -> dict[str, str]:
    """A copy of each file's content. Raises Unavailable."""
    return {
        path: files.fetch(state[2], state[1]) for path, state, _ in placements if S_ISREG(state[0])
    }


def fill(files: Files, placements: Sequence[Placement], copies: dict[str, str]) -> None:
    """Follows `clear`. Files get their fresh times in the order given."""
    folders = sorted((path, state) for path, state, _ in placements if S_ISDIR(state[0]))
    for path, state in folders:
        if files.status(path) is None:
            files.put(path, state, None)
    for path, state, in_place in placements:
        if state[0] and not S_ISDIR(state[0]):
            files.put(path, state, copies.get(path), in_place=in_place)
    for path, state in reversed(folders):
        files.finish_folder(path, state[0], state[3])
