"""Put a Step that was run alone in the place of its predecessor in the Record.

This is what makes a Patch right. The Record describes a clean build, in which each Step saw the
Versions before it. The new run is accepted only if it too saw just those, and if the Step around it
cannot tell the two apart: the same key, exit code and bytes on pipes, and the same paths of the
same kinds. Then the Record describes a clean build again, but for the Steps that used a file whose
bytes now differ. Those are given back, to be run next.

How the files were arranged for the run, and what ran beside it, cannot make this wrong.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from stat import S_IFMT

from cachesvc.pipeline.reuse.steps.footprint import (
    Footprint,
    Span,
    is_folder,
    kind_of,
    shown,
)
from cachesvc.pipeline.reuse.steps.record import Record
from cachesvc.pipeline.reuse.steps.weights import Weight
from cachesvc.sandbox.steps.journal import NOBODY, Journal, Piece, Step, Version
from cachesvc.sandbox.steps.states import CONTENT, KIND, LOG, NOTHING, SIZE, State, answer
from toolchains.programs import LOG_OF_DEPFILES, only_builds_by_log, only_files_away


class Differs(Exception):
    """The Step around it could tell. The argument says how."""


def file_spans(step: Step, found: Footprint) -> dict[str, Span]:
    """An inherited file that it wrote from the start is as much its own as one that it names."""
    whole = {each.name for each in step.exec.descriptors if each.is_whole_file}
    return found.spans | {path: span for path, span in found.streamed.items() if path in whole}


def stale_users(version: Version, new: State) -> list[int]:
    """Those who could tell `new` from what they saw."""
    old = version.state or NOTHING
    told = {
        aspect: answer(old, aspect) is None or answer(old, aspect) != answer(new, aspect)
        for aspect in set(version.users.values())
    }
    return [user for user, aspect in version.users.items() if told[aspect]]


class Splice:
    """`check` changes nothing, and must pass before `apply`."""

    def __init__(self, record: Record, old: Footprint, journal: Journal, new: Footprint) -> None:
        self._record, self._old, self._journal, self._new = record, old, journal, new
        self._was, self._is = record.steps[old.number], journal.steps[new.number]
        self._old_spans = file_spans(self._was, old)
        self._new_spans = file_spans(self._was, new)
        first = record.next_number
        self._numbers = {n: first + at for at, n in enumerate(sorted(new.members))}
        self._numbers[new.number] = old.number

    def check(self) -> None:
        """Raises Differs."""
        self._check_streams()
        for path in self._old_spans.keys() | self._new_spans.keys():
            self._check_path(path, self._old_spans.get(path), self._new_spans.get(path))
        history = self._record.history
        for folder, names in self._new.listings.items():
            for path in history.paths_in(folder):
                chain, first, last = history.during(path, self._was)
                others = [v for v in chain[first:last] if v.maker not in self._old.members]
                listed = names.get(path.rpartition("/")[2], 0)
                if any(not v.state or kind_of(v) != listed for v in (chain[first - 1], *others)):
                    raise Differs(f"it lists {shown(folder)}, which changes after it begins")

    def _check_streams(self) -> None:
        for each in self._was.exec.descriptors:
            old, new = (step.streams.get(each.numbers[0]) for step in (self._was, self._is))
            is_all_read = each.kind == "in" and old and new and old[1] == new[1] == "end"
            if not (old == new or each.name == LOG or each.is_whole_file or is_all_read):
                raise Differs("it wrote other bytes to a descriptor that it shares")

    def _check_path(self, path: str, old: Span | None, new: Span | None) -> None:
        history, members = self._record.history, self._old.members
        chain, first, last = history.during(path, self._was)
        before, later = chain[first - 1], chain[first:last]
        if any(version.maker not in members for version in later):
            if not all(map(is_folder, later)) or any(span and span.own for span in (old, new)):
                raise Differs(f"{shown(path)} is changed by another Step while it runs")
            before, later = later[-1], []
        if new and (new.aspect or new.own):
            seen = answer(new.found, new.aspect or KIND)
            if (
                before.state is None
                or seen is None
                or seen != answer(before.state, new.aspect or KIND)
            ):
                raise Differs(f"it looks at {shown(path)}, which changes after it begins")
            if new.aspect and not (old and old.aspect) and history.is_unfinished(before, self._was):
                raise Differs(f"it looks at {shown(path)}, whose maker is still running")
            if (
                path.endswith(LOG_OF_DEPFILES)
                and before.maker != NOBODY
                and self._begins_to_read(path)
            ):
                raise Differs(f"it reads {shown(path)}, which a Patch may have left out of date")
        if _effect_on(old) != _effect_on(new):
            raise Differs(f"it no longer leaves {shown(path)} as the same kind of thing")
        if any(version.users.keys() - members for version in later[:-1]):
            raise Differs(f"another Step sees {shown(path)} half made")
        if later and last < len(chain) and chain[last].continues:
            if not (new and new.left == later[-1].state and answer(new.left, CONTENT)):
                raise Differs(f"another process goes on writing {shown(path)}")
        elif new and new.own and not later and before.users.keys() - members:
            raise Differs(f"it changes {shown(path)} for a time, which other Steps use")

    def _begins_to_read(self, path: str) -> bool:
        """Whether it is the first to do more with a log of depfiles than to build by it."""
        record, journal = self._record, self._journal
        now = _readers(journal.chains[path][:1], journal.steps, self._new.members)
        chain, first, _ = record.history.during(path, self._was)
        earlier = _readers(chain[first - 1 :], record.steps)
        return not all(map(_only_builds, now)) and all(map(_only_builds, earlier))

    def _is_filed_for_nobody(self, ninja: Step, has_steady_inputs: bool) -> bool:
        """Whether its log of depfiles may stay out of date.

        A later ninja that only builds by it decides the same, unless a file that has joined or
        left the depfile is written afterwards.
        """
        record = self._record
        for path in (each for each in ninja.made if each.endswith(LOG_OF_DEPFILES)):
            chain, first, _ = record.history.during(path, ninja)
            for reader in _readers(chain[first:], record.steps):
                if reader is not ninja and not (has_steady_inputs and _only_builds(reader)):
                    return False
        return True

    def _has_steady_inputs(self) -> bool:
        """Whether nobody later writes a file that only one of the two runs has read."""
        old, new = (
            {path for path, span in spans.items() if span.aspect == CONTENT and not span.own}
            for spans in (self._old_spans, self._new_spans)
        )
        return all(self._record.chains[path][-1].born <= self._was.began for path in old ^ new)

    def apply(self, weights: dict[int, Weight]) -> dict[int, list[str]]:
        """Gives the Steps that must run next, each with the changed paths that it used."""
        record, old, stale = self._record, self._old, defaultdict(list)
        above, is_steady = record.history.ancestors(old.number), self._has_steady_inputs()
        filed = []
        for path in self._old_spans.keys() | self._new_spans.keys():
            for user in self._apply_path(path, self._new_spans.get(path)):
                if user in above and only_files_away(record.steps[user].name, path):
                    filed.append((user, path))
                else:
                    stale[user].append(path)
        for user, path in filed:
            if not self._is_filed_for_nobody(record.steps[user], is_steady):
                stale[user].append(path)
        shared = [path for path in old.streamed if path not in self._old_spans]
        for path in shared:  # its part of those is as it was
            record.chains[path] = [
                version._replace(maker=old.number) if version.maker in old.members else version
                for version in record.chains[path]
            ]
        for number in old.members:
            del record.steps[number]
            record.weights.pop(number, None)
            record.slowest.pop(number, None)
        record.next_number += len(self._numbers)
        for number, new_number in self._numbers.items():
            record.steps[new_number] = self._moved(self._journal.steps[number])
            if number in weights:
                record.weights[new_number] = weights[number].steps, weights[number].ms
        was, step = self._was, record.steps[old.number]
        record.steps[old.number] = step._replace(
            parent=was.parent,
            began=was.began,
            ended=was.ended,
            exec=was.exec,
            made=step.made + shared,
        )
        return stale

    def _apply_path(self, path: str, new: Span | None) -> list[int]:
        members = self._old.members
        chain, first, last = self._record.history.during(path, self._was)
        if any(version.maker not in members for version in chain[first:last]):
            for version in chain[first - 1 : last]:
                _forget(version, members)
            first = last  # it saw only the folder that another Step made
        before, later = chain[first - 1], chain[first:last]
        _forget(before, members)
        own = [self._renumbered(version) for version in (new.own if new else ())]
        if new:
            before.users.update(self._renumbered(new.before).users)
        stale: list[int] = []
        if later:
            _forget(later[-1], members)
            heir = own[-1] if own else before
            stale = stale_users(later[-1], heir.state or NOTHING)
            heir.users.update(later[-1].users)
        chain[first:last] = own
        if len(chain) == 1 and not before.users and path.startswith("/tmp/"):
            del self._record.chains[path]  # a random name, which will not come again
        return stale

    def text(self, log: list[Piece]) -> list[Piece]:
        """The new Step's part of the log of its wave."""
        return [
            Piece(self._numbers[step], self._time(time), text)
            for step, time, text in log
            if step in self._numbers
        ]

    def _moved(self, step: Step) -> Step:
        return step._replace(
            parent=self._numbers.get(step.parent, step.parent),
            began=self._time(step.began),
            ended=step.ended and self._time(step.ended),
            children=[self._numbers[each] for each in step.children],
            made=[path for path in step.made if path in self._new_spans],
        )

    def _renumbered(self, version: Version) -> Version:
        numbers = self._numbers
        users = {numbers[user]: aspect for user, aspect in version.users.items() if user in numbers}
        maker = numbers.get(version.maker, version.maker)
        return version._replace(maker=maker, born=self._time(version.born), users=users)

    def _time(self, moment: int) -> int:
        """The new run takes the old one's place in time, whatever it really took."""
        was, now = self._was, self._is
        room = (was.ended or was.began) - was.began - 1
        return was.began + 1 + (moment - now.began) * room // ((now.ended or moment) - now.began)


def _readers(
    versions: Iterable[Version], steps: Mapping[int, Step], among: set[int] | None = None
) -> list[Step]:
    users = {user for each in versions for user, aspect in each.users.items() if aspect >= SIZE}
    return [steps[user] for user in (users if among is None else users & among)]


def _only_builds(step: Step) -> bool:
    return only_builds_by_log(step.name, step.exec.argv)


def _effect_on(span: Span | None) -> tuple[int, bool] | None:
    """The kind of what it leaves, and whether that has a new time, which a later make may see."""
    if span is None or not (span.own and (span.found[0] or span.left[0])):
        return None
    return S_IFMT(span.left[0]), any(version.is_redated for version in span.own)


def _forget(version: Version, members: set[int]) -> None:
    for user in [each for each in members if each in version.users]:
        del version.users[user]
