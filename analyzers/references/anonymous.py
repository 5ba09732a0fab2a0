"""Charge the data that no symbol covers, such as string literals and jump tables, to its user.

A piece of such data runs from an address that something refers to, up to the next such address or
symbol. Of several users, the one at the lowest address is charged, as of several units that define
one function. A piece that only other pieces refer to goes where the first of those went.
"""

from bisect import bisect_right
from collections import defaultdict

from analyzers.reading.binary import Binary
from analyzers.references import scans
from analyzers.references.records import Unsupported
from analyzers.report import Format
from analyzers.symbols.ownership import Ownership


def charge(binary: Binary, format: Format, ownership: Ownership) -> None:
    """Where the code cannot be scanned, the data stays with its section."""
    # Go reaches most of its data by offsets from a table, so a piece would run on over it.
    if ownership.has_go or not ownership.has_addresses:
        return
    try:
        scan = scans.scan(binary, format, ownership, is_whole=False)
    except Unsupported:
        return
    places, pairs = scan.places, scan.pairs
    starts, owners = places.starts, places.owners
    cuts = {at for at in set(pairs.targets) if not owners[bisect_right(starts, at) - 1]}
    users: dict[int, tuple[int, int]] = {}  # by a piece's start: the first user's place, and it
    inner = []
    for place, target in pairs:
        if target in cuts:
            if not (owner := owners[bisect_right(starts, place) - 1]):
                inner.append((place, target))
            elif target not in users or place < users[target][0]:
                users[target] = place, owner
    pieces = list(places.pieces(sorted(cuts - scan.imports.keys())))
    _hand_on(users, inner, [piece[0] for piece in pieces], [piece[1] for piece in pieces])
    scan.charge(ownership, ((users[piece[0]][1], piece) for piece in pieces if piece[0] in users))


def _hand_on(
    users: dict[int, tuple[int, int]],
    inner: list[tuple[int, int]],
    starts: list[int],
    ends: list[int],
) -> None:
    held = defaultdict(list)
    for place, target in inner:
        index = bisect_right(starts, place) - 1
        if index >= 0 and place < ends[index]:
            held[starts[index]].append(target)
    waiting = sorted(held.keys() & users.keys())
    for piece in waiting:  # which grows
        for target in held.get(piece, ()):
            if target not in users:
                users[target] = users[piece]
                waiting.append(target)
