"""A build's log as pieces that each belong to a Step, so that a Patch can replace a Step's part."""

from collections.abc import Iterable, Mapping
from itertools import groupby

from cachesvc.pipeline.notes.logs import without_escapes
from cachesvc.sandbox.steps.journal import Journal, Piece
from cachesvc.sandbox.steps.states import LOG

PlainPiece = tuple[int, int, bytes]  # a Piece as it is marshalled, which a long log stays


def with_copied_text(journal: Journal) -> list[Piece]:
    """The log, with what ninja or make copied into it given back to the Steps that wrote it.

    The pipes of those Steps are renamed to LOG in the Journal. Where the text is not found, the
    pipe keeps its name, and so a change in that text is not patched.
    """
    log, reaching = journal.log, {LOG}
    by_copier: dict[int, list[tuple[str, list[Piece]]]] = {}
    for copier, name, pieces in journal.copied:
        # make puts "Entering directory" around a text, so it alone can add the first one.
        if pieces or name.startswith("pipe:"):
            by_copier.setdefault(copier, []).append((name, pieces))
    for copier, pipes in sorted(by_copier.items()):  # outermost first
        outputs = journal.steps[copier].exec.descriptors
        if any(1 in each.numbers and each.name in reaching for each in outputs):
            reaching.update(name for name, pieces in pipes if not pieces)
            if texts := [(name, pieces) for name, pieces in pipes if pieces]:
                log = _carved(log, copier, texts, reaching)
    for number, step in journal.steps.items() if len(reaching) > 1 else ():
        descriptors = tuple(
            each._replace(name=LOG) if each.kind == "pipe" and each.name in reaching else each
            for each in step.exec.descriptors
        )
        journal.steps[number] = step._replace(exec=step.exec._replace(descriptors=descriptors))
    return log


def _carved(
    log: list[Piece], copier: int, texts: list[tuple[str, list[Piece]]], found: set[str]
) -> list[Piece]:
    """Adds to `found` the names of the pipes whose text it finds. ninja drops colours."""
    log, at = _merged(log), 0
    for name, pieces in sorted(texts, key=lambda each: each[1][-1].time):
        own = _merged(pieces)
        text = b"".join(piece.text for piece in own)
        for index in (*range(at, len(log)), *range(at)):
            step, time, whole = log[index]
            start = whole.find(text) if step == copier and text else -1
            if start >= 0:
                rest = Piece(step, own[-1].time, whole[start + len(text) :])
                log[index : index + 1] = Piece(step, time, whole[:start]), *own, rest
                at = index + len(own) + 1
                found.add(name)
                break
    return log


def _merged(pieces: Iterable[Piece]) -> list[Piece]:
    merged = []
    for step, group in groupby(pieces, lambda piece: piece.step):
        run = list(group)
        text = without_escapes(b"".join(piece.text for piece in run).decode("latin-1"))
        merged.append(Piece(step, run[0].time, text.encode("latin-1")))
    return merged


def replaced(
    log: list[PlainPiece], gone: Mapping[int, int], new: dict[int, tuple[int, list[Piece]]]
) -> list[PlainPiece]:
    """`gone` gives the replaced Step that each old Step lay in, and `new` its end and its text.

    The text takes the place of the old. With none, it comes where the Step ended.
    """
    printed = {gone[step] for step, _, _ in log if step in gone}
    waiting = sorted(
        (each for n, each in new.items() if n not in printed and each[1]), reverse=True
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
