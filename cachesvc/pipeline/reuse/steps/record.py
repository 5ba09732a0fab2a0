"""The Record: the Journal of a workspace's last build that passed, as Patches have changed it.

An edit should cost what it changes, so each Step and each path's Versions are marshalled apart,
in shards, and only those that are asked for are read and written. Like the workspace, it is only a
head start: one of another version, or of another Python, is not used.
"""

import heapq
import marshal
import shlex
import sys
from typing import Any

from cachesvc.pipeline.reuse.steps.footprint import History
from cachesvc.pipeline.reuse.steps.log import PlainPiece, with_copied_text
from cachesvc.pipeline.reuse.steps.shards import Read, Shards
from cachesvc.pipeline.reuse.steps.tally import duration_ms
from cachesvc.pipeline.reuse.steps.weights import Weight
from cachesvc.sandbox.steps.journal import NOBODY, Exec, Journal, Step, Version
from cachesvc.sandbox.steps.states import State
from cachesvc.store.kept.workspaces import RecordFiles, Workspace

_VERSION = 6, sys.hexversion >> 16
_MOST_SLOWEST = 100  # a choice: the reused Steps that `show --steps` lists after a Patch

# What a Patch left when a Step failed: the Steps that must still run, each with the changed paths
# that it saw; what the workspace holds in place of last Versions; and what the failed runs made.
Unfinished = tuple[dict[int, set[str]], dict[str, State | None], set[str]]


class Record:
    def __init__(
        self,
        read: Read,
        steps: list[str],
        chains: list[str],
        next_number: int,
        environments: list[bytes],
        log: list[PlainPiece],
        weights: dict[int, tuple[int, float]],
        slowest: dict[int, tuple[str, int]],
        parts: int,
        unfinished: Unfinished | None = None,
    ) -> None:
        self._environments = environments
        self._numbers = {environment: n for n, environment in enumerate(environments)}
        self._is_new = not any(steps)
        self.steps: Shards[int, Step] = Shards("s", steps, read, self._step_from, self._plain_step)
        self.chains: Shards[str, list[Version]] = Shards(
            "v", chains, read, _chain_from, _plain_chain
        )
        self.next_number = next_number  # no Step has this one, or a higher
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
            read=lambda _: None,
            steps=Shards.room_for(len(steps)),
            chains=Shards.room_for(len(journal.chains)),
            next_number=max(steps, default=0) + 1,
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
    def kept_in(workspace: Workspace) -> "Record | None":
        version, _, rest = (workspace.load_record() or b"").partition(b"\n")
        is_usable = version == repr(_VERSION).encode()
        return Record(workspace.load_shard, *marshal.loads(rest)) if is_usable else None

    def encoded(self) -> RecordFiles:
        shards = self.steps.changed_files() | self.chains.changed_files()
        first = self.steps.digests, self.chains.digests, self.next_number, self._environments
        rest = self.log, self.weights, self.slowest, self.parts, self.unfinished
        head = repr(_VERSION).encode() + b"\n" + marshal.dumps((*first, *rest))
        return RecordFiles(head, shards, self._is_new)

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
