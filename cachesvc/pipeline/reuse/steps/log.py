"""A build's log as pieces that each belong to a Step, so that a Patch can replace a Step's part.

A place in the log matters, since "Entering directory" says which file a warning is about. New text
goes where the Step's old pieces are, or else by time. Text that ninja or make copied is out of the
order of time, so an empty piece keeps the place of each silent Step within it.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate, chain, groupby
from typing import NamedTuple

from cachesvc.pipeline.notes.logs import without_escapes
from cachesvc.sandbox.steps.journal import Journal, Piece, Step
from cachesvc.sandbox.steps.states import LOG

PlainPiece = tuple[int, int, bytes]  # a Piece as it is marshalled, which a long log stays


class _Run(NamedTuple):
    """Pieces in a row of one Step. Only the text from `start` to `end` counts."""

    pieces: list[Piece]
    offsets: list[int]  # of each piece in the text
    text: bytes
    start: int
    end: int

    @staticmethod
    def of(pieces: list[Piece]) -> "_Run":
        *offsets, size = accumulate((len(piece.text) for piece in pieces), initial=0)
        return _Run(pieces, offsets, b"".join(piece.text for piece in pieces), 0, size)

    def index_at(self, offset: int) -> int:
        return bisect_right(self.offsets, offset) - 1

    def cut(self) -> list[Piece]:
        first = min(bisect_left(self.offsets, self.start), self.index_at(self.start))
        cut = []
        for index in range(first, self.index_at(self.end) + 1):
            piece, offset = self.pieces[index], self.offsets[index]
            text = piece.text[max(self.start - offset, 0) : self.end - offset]
            if text or not piece.text:
                cut.append(piece._replace(text=text))
        return cut


def with_copied_text(journal: Journal, *, is_wave: bool = False) -> list[Piece]:
    """The log, with what ninja or make copied into it given back to the Steps that wrote it.

    The pipes of those Steps are renamed to LOG in the Journal. Where the text is not found, the
    pipe keeps its name, and so a change in that text is not patched. A wave's text may come to
    lie within copied text, so there every silent Step gets a place.
    """
    log, reaching = journal.log, {LOG: LOG}  # by pipe: the one in whose text its own would lie
    by_copier: dict[int, list[tuple[str, list[Piece]]]] = {}
    for copier, name, pieces in journal.copied:
        # make puts "Entering directory" around a text, so it alone can add the first one.
        if pieces or name.startswith("pipe:"):
            by_copier.setdefault(copier, []).append((name, pieces))
    for copier, pipes in sorted(by_copier.items()):  # outermost first
        if output := _outlet(journal.steps[copier], reaching, 1):
            reaching.update((name, output) for name, pieces in pipes if not pieces)
            if texts := [(name, pieces) for name, pieces in pipes if pieces]:
                log = _carved(log, copier, texts, reaching)
    if is_wave or set(reaching.values()) != {LOG}:
        log = _with_places(log, journal.steps, reaching, is_wave)
    for number, step in journal.steps.items() if len(reaching) > 1 else ():
        descriptors = tuple(
            each._replace(name=LOG) if each.kind == "pipe" and each.name in reaching else each
            for each in step.exec.descriptors
        )
        journal.steps[number] = step._replace(exec=step.exec._replace(descriptors=descriptors))
    return log


def _outlet(step: Step, reaching: dict[str, str], number: int) -> str:
    """Empty if that descriptor does not lead to the log."""
    names = (each.name for each in step.exec.descriptors if number in each.numbers)
    return reaching.get(next(names, ""), "")


def _carved(
    log: list[Piece], copier: int, texts: list[tuple[str, list[Piece]]], found: dict[str, str]
) -> list[Piece]:
    """Adds to `found` the names of the pipes whose text it finds. ninja drops colours."""
    parts: list[_Run | list[Piece]] = [
        _Run.of(_colourless(group)) if is_copier else list(group)
        for is_copier, group in groupby(log, lambda piece: piece.step == copier)
    ]
    at = 0
    for name, pieces in sorted(texts, key=lambda each: each[1][-1].time):
        own = _colourless(pieces)
        text = b"".join(piece.text for piece in own)
        for index in chain(range(at, len(parts)), range(at)) if text else ():
            run = parts[index]
            if isinstance(run, _Run) and (start := run.text.find(text, run.start, run.end)) >= 0:
                # Dated at the copy, so that nothing which is placed by time lands in between.
                edge = Piece(copier, max(run.pieces[run.index_at(start)].time, own[-1].time), b"")
                rest = run._replace(start=start + len(text))
                parts[index : index + 1] = run._replace(end=start), [edge, *own, edge], rest
                at, found[name] = index + 2, name
                break
    return [piece for part in parts for piece in (part.cut() if isinstance(part, _Run) else part)]


def _colourless(pieces: Iterable[Piece]) -> list[Piece]:
    """Joins a Step's pieces only within a line, where one may end in the middle of an escape."""
    lines: list[list[Piece]] = []
    for piece in pieces:
        last = lines[-1][-1] if lines else None
        if last and last.step == piece.step and last.text[-1:] not in (b"", b"\n"):
            lines[-1].append(piece)
        else:
            lines.append([piece])
    result = []
    for line in lines:
        text = without_escapes(b"".join(piece.text for piece in line).decode("latin-1"))
        result.append(line[0]._replace(text=text.encode("latin-1")))
    return result


def _with_places(
    log: list[Piece], steps: Mapping[int, Step], reaching: dict[str, str], is_wave: bool
) -> list[Piece]:
    """Adds an empty piece where a silent Step ended, among the text that went the same way."""
    outlets = {n: _outlet(s, reaching, 2) or _outlet(s, reaching, 1) for n, s in steps.items()}
    indexes, places = defaultdict[str, list[int]](list), defaultdict[int, list[Piece]](list)
    for index, piece in enumerate(log):
        indexes[outlets.get(piece.step, LOG)].append(index)
    for number in sorted(steps.keys() - {piece.step for piece in log}):
        outlet, ended = outlets[number], steps[number].ended
        if ended and outlet and (is_wave or outlet != LOG):
            near = indexes[outlet]
            at = bisect_right(near, ended, key=lambda index: log[index].time)
            index = near[at] if at < len(near) else near[-1] + 1 if near else len(log)
            places[index].append(Piece(number, ended, b""))
    result: list[Piece] = []
    for index, piece in enumerate(log):
        result += *places.get(index, ()), piece
    return result + places[len(log)]


def replaced(
    log: list[PlainPiece], gone: Mapping[int, int], new: dict[int, tuple[int, list[Piece]]]
) -> list[PlainPiece]:
    """`gone` gives the replaced Step that each old Step lay in, and `new` its end and its text.

    The text takes the place of the old. With none, it comes where the Step ended.
    """
    printed = {gone[step] for step, _, _ in log if step in gone}
    waiting = sorted(
        (each for n, each in new.items() if n not in printed and any(p.text for p in each[1])),
        reverse=True,
    )
    if not (printed or waiting):
        return log
    result: list[PlainPiece] = []
    for piece in log:
        while waiting and waiting[-1][0] < piece[1]:
            result += map(_plain, waiting.pop()[1])
        if piece[0] not in gone:
            result.append(piece)
        elif gone[piece[0]] in printed:
            printed.remove(gone[piece[0]])
            result += map(_plain, new[gone[piece[0]]][1])
    return result + [_plain(piece) for _, pieces in reversed(waiting) for piece in pieces]


def _plain(piece: Piece) -> PlainPiece:
    return piece[:]
