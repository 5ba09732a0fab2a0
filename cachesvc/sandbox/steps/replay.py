"""Replay: at an exec, place the effects of a stored Step and end the process with its exit code.

A stored Step has the exec's key, so it was the same program with the same arguments, variables and
kinds of descriptor. The caller has checked what it saw of the host. If all that it saw in the
writable folders is there now too, running it would do what it did then.
"""

import os
from collections.abc import Callable
from stat import S_ISDIR, S_ISREG

from cachesvc.sandbox.steps import placing
from cachesvc.sandbox.steps.descriptors import Descriptors
from cachesvc.sandbox.steps.files import Files, Unavailable
from cachesvc.sandbox.steps.states import CONTENT, DAMAGED, FRESH, NOTHING, answer, listing_answer
from cachesvc.sandbox.steps.step import RunningStep
from cachesvc.sandbox.steps.versions import Versions
from cachesvc.sandbox.steps.waiting import Waiting, borrow
from cachesvc.sandbox.tracing.flags import LIST, MISSING, READ, REMOVE, STAT, WRITE

Observation = tuple[str, int, str]  # a path, an aspect and its answer
Streams = dict[int, tuple[int, str]]  # a size and a Digest by descriptor
# A StoredStep's name, exit code, count of Steps, Observations, effects, streams and ranks.
Offer = tuple[str, int, int, list[Observation], list[placing.Placement], Streams, list[int]]

_MOST_NAMED = 5  # a choice: enough paths to explain why a Step ran


class Replayer:
    def __init__(self, files: Files, versions: Versions, used: set[str]) -> None:
        """`used` has the stored Steps that this job has replayed. None is replayed twice."""
        self._files, self._versions, self._used = files, versions, used

    def choose(self, step: RunningStep, offers: list[Offer]) -> Offer | None:
        """With none, the Step's `mismatch` says how the newest differs."""
        unused = [offer for offer in offers if offer[0] not in self._used]
        answers: dict[tuple[str, int], str | None] = {}

        def differs(path: str, aspect: int, recorded: str) -> bool:
            if (path, aspect) not in answers:
                answers[path, aspect] = self._answer(step, path, aspect)
            return answers[path, aspect] != recorded

        for offer in unused:
            if not any(differs(*each) for each in offer[3]):
                return offer
        changed = (each[0] for each in (unused[0][3] if unused else ()) if differs(*each))
        step.mismatch = tuple(path for path, _ in zip(changed, range(_MOST_NAMED), strict=False))
        return None

    def _answer(self, step: RunningStep, path: str, aspect: int) -> str | None:
        versions = self._versions
        if versions.first_missing(path) != path:
            return answer(NOTHING, aspect)
        version = versions.current(path)
        state, writer = versions.state(version, aspect), version.holder
        if S_ISDIR(state[0]):
            is_listed = aspect == CONTENT
            return (
                listing_answer(state, versions.names(path)) if is_listed else answer(state, aspect)
            )
        if writer and writer.ended is None and not step.is_within(writer):
            return None
        return answer(state, aspect)

    def replay(
        self,
        step: RunningStep,
        offer: Offer,
        descriptors: Descriptors,
        waiting: Waiting,
        note: Callable[[str, int], None],
    ) -> bool:
        """False, with nothing changed, if it cannot be done. `note` takes the trace's marks."""
        name, exit_code, _, observations, effects, streams, ranks = offer
        files, kinds = self._files, {each[0][0]: each[1] for each in descriptors.found}
        if any(self._versions.latest(path).stamp[4] > 1 for path, _, same in effects if same):
            return False  # the change would show under another name too
        try:
            copies = placing.fetch(files, effects)
            written = {
                number: files.fetch(digest, size)
                for number, (size, digest) in streams.items()
                if size and kinds[number] != "in"
            }
            for number in (n for n, kind in kinds.items() if kind in ("in", "out", "append")):
                os.close(borrow(step.process.leader, number))  # Docker's default profile refuses
        except Unavailable:
            step.mismatch = DAMAGED
            return False
        except PermissionError:
            return False
        if not waiting.seize():
            return False
        self._used.add(name)
        step.replayed = name
        try:
            self._observe(step, observations, note)
            for path, state, _ in effects:
                self._versions.change(step, path)
                note(path, WRITE if state[0] else REMOVE)
            placing.clear(files, effects, park=False)
            times = files.fresh_times(ranks)
            placing.fill(files, list(map(_dated, effects, times)), copies)
            self._versions.vouch(effects)
            for number, copy in written.items():
                if kinds[number] != "pipe":
                    files.wait_for_clock()
                descriptors.write(number, copy, times[len(effects) + [*streams].index(number)])
            for number, (offset, _) in streams.items():
                if kinds[number] == "in":
                    descriptors.seek(number, offset)
        finally:
            waiting.end_process(exit_code)
        return True

    def _observe(
        self, step: RunningStep, observations: list[Observation], note: Callable[[str, int], None]
    ) -> None:
        versions = self._versions
        for path, aspect, _ in observations:
            if versions.first_missing(path) != path:
                note(path, MISSING)
                continue
            mode = (versions.latest(path).state or NOTHING)[0]
            if aspect == CONTENT and S_ISDIR(mode):
                versions.use_listing(step, path)
                note(path, LIST)
            else:
                versions.use(step, path, aspect)
                note(path, MISSING if not mode else READ if aspect == CONTENT else STAT)


def _dated(effect: placing.Placement, moment: int) -> placing.Placement:
    path, (mode, size, content, time), in_place = effect
    return (
        path,
        (mode, size, content, moment if time == FRESH and S_ISREG(mode) else time),
        in_place,
    )
