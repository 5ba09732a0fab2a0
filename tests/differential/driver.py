"""Deal random turns, play them, and cut a failing run down to what matters."""

import itertools
import math
import shutil
import tempfile
import traceback
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

from tests.differential import moves, world

_ASKERS = {ask.__name__: ask for ask in (world.server, world.newcomer, world.command_line)}
# With None nobody asks, so the next request meets several changes at once. Only the resident
# server answers without starting Python or an analyzer, so it gets nearly all the requests.
_WHO_ASKS = ["newcomer", "command_line"] + (["server"] * 8 + [None]) * 6


class Turn(NamedTuple):
    move: str
    choices: int  # seeds what the move picks
    asker: str | None

    def __str__(self):
        return f"{self.move}({self.choices}){f' > {self.asker}' if self.asker else ''}"


def deal(subject, seed, *, decks=1, thinning=1):
    """Shuffled decks, one after another. Each holds every move, however thin it is."""
    random, turns = Random(f"turns of {seed}"), []
    weights = _weights(subject).items()
    deck = [move.__name__ for move, n in weights for _ in range(math.ceil(n / thinning))]
    askers = list(itertools.islice(itertools.cycle(_WHO_ASKS), len(deck)))
    for _ in range(decks):
        choices = [random.randrange(1000) for _ in deck]
        turns += map(
            Turn, random.sample(deck, len(deck)), choices, random.sample(askers, len(deck))
        )
    return turns


def play(subject, turns, counts, most=None):
    """Play turns in a new World, for at most that many answers, and add them to `counts`.

    Raises WrongAnswer, also for a crash, and then keeps the World's folder.
    """
    folder, played, own = Path(tempfile.mkdtemp(prefix="cachesvc-differential-")), [], Counter()
    try:
        with world.opened(subject, folder, own) as it:
            it.check(world.server)
            for turn in turns:
                if own["answers"] == most:
                    break
                played.append(turn)
                _take(it, turn)
    except Exception as error:
        is_wrong = isinstance(error, world.WrongAnswer)
        wrong = error if is_wrong else world.WrongAnswer(traceback.format_exc())
        wrong.turns, wrong.folder = played, folder
        wrong.add_note(f"Moves: {', '.join(map(str, played)) or 'none'}\nKept in {folder}")
        raise wrong from None
    finally:
        counts.update(own)
    shutil.rmtree(folder, ignore_errors=True)


def shrunk(subject, wrong):
    """A WrongAnswer that takes fewer turns, found by leaving out ever shorter stretches."""
    length = len(wrong.turns)
    while length := length // 2:
        start = 0
        while start + length < len(wrong.turns):
            try:
                play(subject, wrong.turns[:start] + wrong.turns[start + length :], Counter())
                start += length
            except world.WrongAnswer as shorter:
                shutil.rmtree(wrong.folder, ignore_errors=True)
                wrong = shorter
    return wrong


def _weights(subject):
    return {**subject.mutations, **moves.MOVES, **subject.moves}


def _take(it, turn):
    (move,) = (each for each in _weights(it.subject) if each.__name__ == turn.move)
    if it.failures_in_a_row:
        moves.recover(it, Random(-turn.choices - 1000))
    if move in it.subject.mutations:
        move(it.checkout, it.mount, Random(turn.choices))
    else:
        move(it, Random(turn.choices))
    if turn.asker:
        it.check(_ASKERS[turn.asker])
