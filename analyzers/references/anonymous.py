"""Charge the data that no symbol covers, such as string literals and jump tables, to its user.

A piece of such data runs from an address that something refers to, up to the next such address or
symbol. Of several users, the one at the lowest address is charged, as of several units that define
one function. A piece that only other pieces refer to goes where the first of those went.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from operator import itemgetter

from analyzers.reading.binary import Binary
from analyzers.references import scans
from analyzers.references.places import Piece
from analyzers.references.records import Unsupported
from analyzers.report import Format
from analyzers.symbols.ownership import NO_OWNER, Ownership


def charge(binary: Binary, format: Format, ownership: Ownership) -> None:
    """Where the code cannot be scanned, the data stays with its section."""
    # Go reaches most of its data by offsets from a table, so a piece would run on over it.
    if ownership.has_go or not ownership.has_addresses:
        return
    try:
        scan = scans.scan(binary, format, ownership, is_whole=False)
    except Unsupported:
        return
    starts, owners = scan.places.starts, scan.places.owners
    pieces = list(scan.places.pieces(sorted(set(scan.pairs.targets) - scan.imports.keys())))
    users = dict.fromkeys([start for start, _, _ in pieces], NO_OWNER)  # by a piece's start
    inner = []
    for place, target in sorted(scan.pairs, key=itemgetter(0)):
        if users.get(target) == NO_OWNER:
            users[target] = owner = owners[bisect_right(starts, place) - 1]
            if not owner:
                inner.append((place, target))
    _hand_on(users, inner, pieces)
    scan.charge(ownership, _joined(users, pieces))


def _hand_on(users: dict[int, int], inner: list[tuple[int, int]], pieces: list[Piece]) -> None:
    held = defaultdict(list)
    for place, target in inner:
        index = bisect_left(pieces, (place + 1,)) - 1
        if index >= 0 and place < pieces[index][1]:
            held[pieces[index][0]].append(target)
    waiting = [piece for piece in held if users[piece]]
    for piece in waiting:  # which grows
        for target in held.get(piece, ()):
            if not users[target]:
                users[target] = users[piece]
                waiting.append(target)


def _joined(users: dict[int, int], pieces: list[Piece]) -> list[tuple[int, Piece]]:
    """Neighbours mostly have one user, and one range for them is cheaper than several."""
    joined: list[tuple[int, Piece]] = []
    user, first, reached, last_area = NO_OWNER, 0, 0, None
    for (start, end, area), owner in zip(pieces, users.values(), strict=True):
        if (owner, start) != (user, reached) or area is not last_area:
            if user and last_area:
                joined.append((user, (first, reached, last_area)))
            user, first, last_area = owner, start, area
        reached = end
    return [*joined, (user, (first, reached, last_area))] if user and last_area else joined
