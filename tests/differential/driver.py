"""Deal random steps with Hypothesis, play them, and cut a failing run down to what matters."""

import itertools
import math
import tempfile
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

from hypothesis import HealthCheck, Phase, assume, given, seed, settings
from hypothesis import strategies as st

from tests.differential import moves, world

_ASKERS = {ask.__name__: ask for ask in (world.server, world.newcomer, world.command_line)}
# With None nobody asks, so the next request meets several changes at once.
_WHO_ASKS = ["server"] * 16 + ["newcomer", "command_line"] + [None] * 4


class Step(NamedTuple):
    move: str
    choices: int  # seeds what the move picks
    asker: str | None


def scripts(subject, count, number, *, thinning=1):
    """`count` lists of steps. Each is a shuffled deck, which holds every move however thin."""
    weights = {**subject.mutations, **moves.MOVES}
    deck = [move.__name__ for move, n in weights.items() for _ in range(math.ceil(n / thinning))]
    askers = list(itertools.islice(itertools.cycle(_WHO_ASKS), len(deck)))
    dealt = []

    # A run is too slow for Hypothesis to shrink, so it only deals.
    @seed(number)
    @settings(
        database=None,
        deadline=None,
        max_examples=count,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.permutations(deck), st.permutations(askers), st.permutations(range(1000)))
    def deal(order, who, choices):
        # Hypothesis begins with the unshuffled deck, and likes to vary one that it has dealt.
        assume(order != deck and all(order != [step.move for step in each] for each in dealt))
        dealt.append(list(map(Step, order, choices, who)))

    deal()
    return dealt


def play(subject, steps, counts, most=None):
    """Run steps in a new World, adding to `counts` until it has `most`. Raises WrongAnswer."""
    by_name = {move.__name__: move for move in (*subject.mutations, *moves.MOVES)}
    with tempfile.TemporaryDirectory() as folder, world.opened(subject, Path(folder), counts) as it:
        it.check(world.server)
        for index, step in enumerate(steps):
            if counts["steps"] == most:
                return
            move, random = by_name[step.move], Random(step.choices)
            if it.failures_in_a_row:
                moves.recover(it, Random(-step.choices - 1000))
            if move in subject.mutations:
                move(it.checkout, it.mount, random)
            else:
                move(it, random)
            if step.asker:
                try:
                    it.check(_ASKERS[step.asker])
                except world.WrongAnswer as wrong:
                    wrong.steps = steps[: index + 1]
                    wrong.add_note(f"after {wrong.steps}")
                    raise


def shrunk(subject, wrong):
    """A WrongAnswer that takes fewer steps, found by leaving out ever shorter stretches."""
    length = len(wrong.steps)
    while length := length // 2:
        start = 0
        while start + length < len(wrong.steps):
            try:
                play(subject, wrong.steps[:start] + wrong.steps[start + length :], Counter())
                start += length
            except world.WrongAnswer as shorter:
                wrong = shorter
    return wrong
