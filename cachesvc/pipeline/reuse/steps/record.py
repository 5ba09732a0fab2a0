"""The Record: the Journal of a workspace's last build that passed, as Patches have changed it.

An edit should cost what it changes, so each Step and each path's Versions are marshalled apart,
and only those that are asked for are decoded. Like the workspace, it is only a head start: one of
another version, or of another Python, is not used.
"""

import heapq
import marshal
import shlex
import sys
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, Generic, TypeVar

from cachesvc.pipeline.reuse.steps.footprint import History
from cachesvc.pipeline.reuse.steps.log import PlainPiece, with_copied_text
from cachesvc.pipeline.reuse.steps.tally import duration_ms
from cachesvc.pipeline.reuse.steps.weights import Weight
from cachesvc.sandbox.steps.journal import NOBODY, Exec, Journal, Step, Version
from cachesvc.sandbox.steps.states import State

K = TypeVar("K")
V = TypeVar("V")

_VERSION = 5, sys.hexversion >> 16
_MOST_SLOWEST = 100  # a choice: the reused Steps that `show --steps` lists after a Patch

# What a Patch left when a Step failed: the Steps that must still run, each with the changed paths
# that it saw; what the workspace holds in place of last Versions; and what the failed runs made.
Unfinished = tuple[dict[int, set[str]], dict[str, State | None], set[str]]


class _Encoded(MutableMapping[K, V], Generic[K, V]):
    """A value that was asked for may be changed in place."""

    def __init__(
        self, data: dict[K, bytes], decode: Callable[[Any], V], encode: Callable[[V], Any]
    ) -> None:
        self._data, self._decode, self._encode = data, decode, encode
        self._open: dict[K, V] = {}

    def __getitem__(self, key: K) -> V:
        value = self._open.get(key)
        if value is None:
            value = self._open[key] = self._decode(marshal.loads(self._data[key]))
        return value

    def __setitem__(self, key: K, value: V) -> None:
        self._data[key], self._open[key] = b"", value

    def __delitem__(self, key: K) -> None:
        del self._data[key]
        self._open.pop(key, None)

    def __contains__(self, key: object) -> bool:
        return key in self._data

    def __iter__(self) -> Iterator[K]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def encoded(self) -> dict[K, bytes]:
        encode = self._encode
        return self._data | {key: marshal.dumps(encode(value)) for key, value in self._open.items()}


class Record:
    def __init__(
        self,
        steps: dict[int, bytes],
        chains: dict[str, bytes],
        environments: list[bytes],
        log: list[PlainPiece],
        weights: dict[int, tuple[int, float]],
        slowest: dict[int, tuple[str, int]],
        parts: int,
        unfinished: Unfinished | None = None,
    ) -> None:
        self._environments = environments
        self._numbers = {environment: n for n, environment in enumerate(environments)}
        self.steps = _Encoded(steps, self._step_from, self._plain_step)
        self.chains = _Encoded(chains, _chain_from, _plain_chain)
        self.history = History(self.steps, self.chains)
        self.log = log
        self.weights = weights  # of the innermost Steps
        self.slowest = slowest  # some of those, with their commands and durations
        self.parts = parts  # the number of outermost Steps
        self.unfinished = unfinished

    @staticmethod
    def of(journal: Journal, weights: dict[int, Weight]) -> "Record":
        log, steps = with_copied_text(journal), journal.steps
        timed = heapq.nlargest(_MOST_SLOWEST, weights, lambda number: weights[number].ms)
        record = Record(
            steps={},
            chains={},
            environments=[],
            log=[piece[:] for piece in log],
            weights={number: (weight.steps, weight.ms) for number, weight in weights.items()},
            slowest={
                n: (
                    shlex.join(steps[n].exec.words),
                    max(duration_ms(steps[n]), round(weights[n].ms)),
                )
                for n in timed
            },
            parts=sum(step.parent == NOBODY for step in steps.values()),
        )
        record.steps.update(steps)
        record.chains.update(journal.chains)
        return record

    @staticmethod
    def decoded(data: bytes) -> "Record | None":
        version, _, rest = data.partition(b"\n")
        return Record(*marshal.loads(rest)) if version == repr(_VERSION).encode() else None

    def encoded(self) -> bytes:
        steps, chains = self.steps.encoded(), self.chains.encoded()
        rest = self.weights, self.slowest, self.parts, self.unfinished
        data = marshal.dumps((steps, chains, self._environments, self.log, *rest))
        return repr(_VERSION).encode() + b"\n" + data

    def _plain_step(self, step: Step) -> tuple[Any, ...]:
        program, argv, environment, *rest = step.exec.plain()
        if environment not in self._numbers:
            self._numbers[environment] = len(self._environments)
            self._environments.append(environment)
        return *step[:3], (program, argv, self._numbers[environment], *rest), *step[4:]

    def _step_from(self, row: tuple[Any, ...]) -> Step:
        program, argv, environment, *rest = row[3]
        given = Exec.of((program, argv, self._environments[environment], *rest))
        return Step._make((*row[:3], given, *row[4:]))


def _chain_from(rows: list[tuple[Any, ...]]) -> list[Version]:
    return list(map(Version._make, rows))


def _plain_chain(chain: list[Version]) -> list[tuple[Any, ...]]:
    return list(map(tuple, chain))
