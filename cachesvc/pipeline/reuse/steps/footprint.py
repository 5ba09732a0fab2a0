"""What a Step and its descendants saw and left in the writable folders, and if it is closed.

It is closed if it is a function from what was there when it began to what is there when it ends.
The supervisor has judged its processes and descriptors. What remains is that nobody else wrote what
it touched while it ran, and that it could not have compared the times of two files made by others.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping
from operator import attrgetter
from stat import S_IFDIR, S_IFLNK, S_IFMT, S_IFREG, S_ISDIR, S_ISREG
from typing import NamedTuple

from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.steps.journal import NOBODY, Step, Version
from cachesvc.sandbox.steps.states import CONTENT, EMPTINESS, FRESH, NOTHING, State, answer
from toolchains.programs import compares_times

_PLAIN_KINDS = (0, S_IFREG, S_IFDIR, S_IFLNK)
_born = attrgetter("born")


class NotClosed(Exception):
    """The argument says why, as a clause."""


class Span(NamedTuple):
    """One path during one Step."""

    before: Version
    aspect: int  # how much of that the Step saw; 0 for nothing
    own: list[Version]

    @property
    def found(self) -> State:
        return self.before.state or NOTHING

    @property
    def left(self) -> State:
        return (self.own[-1].state or NOTHING) if self.own else self.found

    @property
    def is_effect(self) -> bool:
        """False for a temporary file, and for one that was opened to write and left as it was."""
        if not self.own or self.left != self.found:
            return bool(self.own)
        return bool(self.left[0]) and not (
            S_ISREG(self.left[0]) and self.own[-1].stamp == self.before.stamp
        )


class Footprint(NamedTuple):
    number: int
    members: set[int]  # itself and its descendants
    spans: dict[str, Span]
    streamed: dict[str, Span]  # the files that it wrote only through inherited descriptors
    listings: dict[str, dict[str, int]]  # of folders that were there before it, as it found them


class History:
    """The Steps and Versions of a Journal or of a Record."""

    def __init__(self, steps: Mapping[int, Step], chains: Mapping[str, list[Version]]) -> None:
        self._steps, self._chains = steps, chains
        self._children: dict[str, set[str]] | None = None

    def members(self, number: int) -> set[int]:
        found = [number]
        for each in found:
            found += self._steps[each].children
        return set(found)

    def ancestors(self, number: int) -> set[int]:
        found = set()
        while (number := self._steps[number].parent) != NOBODY:
            found.add(number)
        return found

    def paths_in(self, folder: str) -> Collection[str]:
        """Those with Versions."""
        if self._children is None:
            self._children = defaultdict(set)
            for path in self._chains:
                self._children[path.rpartition("/")[0]].add(path)
        return [path for path in self._children.get(folder, ()) if path in self._chains]

    def note_path(self, path: str) -> None:
        if self._children is not None:
            self._children[path.rpartition("/")[0]].add(path)

    def during(self, path: str, step: Step) -> tuple[list[Version], int, int]:
        """A path's Versions, and the slice of them that is born while a Step runs."""
        chain = self._chains[path]
        if len(chain) == 1:
            return chain, 1, 1
        first = bisect_right(chain, step.began, key=_born)
        return chain, first, bisect_right(chain, step.ended or step.began, first, key=_born)

    def is_unfinished(self, version: Version, step: Step) -> bool:
        """Whether its maker was still running when the Step began."""
        if version.maker == NOBODY or is_folder(version):
            return False
        ended = self._steps[version.maker].ended
        return ended is None or ended > step.began

    def footprint(self, number: int) -> Footprint:
        """Raises NotClosed."""
        step, members = self._steps[number], self.members(number)
        if step.flaw or step.ended is None or step.exit_code is None:
            raise NotClosed(step.flaw or "it did not end in order")
        inner = [self._steps[each] for each in members]
        inherited = {d.name for d in step.exec.descriptors if d.kind in ("out", "append")}
        found = Footprint(number, members, {}, {}, {})
        for path in {path for each in inner for path in (*each.used, *each.made)}:
            chain, first, last = self.during(path, step)
            if path not in inherited:
                found.spans[path] = self._span(found, path, chain[first - 1], chain[first:last])
            elif any(aspect_of(version, members) for version in chain[first - 1 : last]):
                raise NotClosed(f"it has {shown(path)} both by name and as a descriptor")
            else:
                own = [version for version in chain[first:last] if version.maker in members]
                found.streamed[path] = Span(chain[first - 1], 0, own)
        for each in inner:
            for folder, names in each.listings.items():
                if folder not in found.listings:
                    self._add_listing(found, folder, names)
        _require_no_comparison(found, inner)
        return found

    def _span(self, found: Footprint, path: str, before: Version, later: list[Version]) -> Span:
        step, members = self._steps[found.number], found.members
        aspect, own = aspect_of(before, members), later
        if later and not all(version.maker in members for version in later):
            # Two Steps may make one folder. Either this one did too, or it saw only the folder.
            own = [version for version in later if version.maker in members]
            if not all(map(is_folder, later)) or kind_of(before) or (aspect and not own):
                raise NotClosed(f"another process changed {shown(path)} while it ran")
            if not own:
                before, aspect = later[-1], max(aspect_of(each, members) for each in later)
        if aspect:
            if self.is_unfinished(before, step) and before.maker not in self.ancestors(
                found.number
            ):
                raise NotClosed(f"another process was still writing {shown(path)}")
            if kind_of(before) not in _PLAIN_KINDS or not answer(before.state or NOTHING, aspect):
                raise NotClosed(f"it used {shown(path)}, which is no plain, readable file")
        if own:
            if any(
                version.users.keys() - members for version in own[:-1] if not is_folder(version)
            ):
                raise NotClosed(f"another process used {shown(path)} while it ran")
            if own[-1].state is None or kind_of(own[-1]) not in _PLAIN_KINDS:
                raise NotClosed(f"it left {shown(path)}, which is no plain file")
            if own[-1].stamp[4] > 1:
                raise NotClosed(f"it left {shown(path)} with several links")
        return Span(before, aspect, own)

    def _add_listing(self, found: Footprint, folder: str, listed: dict[str, int]) -> None:
        step, names = self._steps[found.number], dict(listed)
        for path in self.paths_in(folder):
            chain, first, last = self.during(path, step)
            later, kind = chain[first:last], kind_of(chain[first - 1])
            if any(each.maker in found.members and not each.continues for each in later):
                name = path.rpartition("/")[2]
                names.pop(name, None)
                names.update({name: kind} if kind else {})
            elif any(each.state is None or kind_of(each) != kind for each in later):
                raise NotClosed(f"it listed {shown(folder)} while another process changed it")
        span = found.spans[folder]
        if is_folder(span.before):
            found.listings[folder] = names
            found.spans[folder] = span._replace(aspect=CONTENT)


def _require_no_comparison(found: Footprint, inner: list[Step]) -> None:
    """Sources are older than all else, and a Step's own files newer. The rest has no fixed order.

    A file that is looked at and never read may be looked at for its time, by whatever program. One
    that is known to compare times may hold a single file against a folder, whose time is unknown.
    """
    dated = [
        (span.aspect, path)
        for path, span in found.spans.items()
        if span.aspect >= EMPTINESS and span.found[3] == FRESH and S_ISREG(span.found[0])
        if span.left[0] or span.aspect == CONTENT
    ]
    if dated and (
        (len(dated) > 1 and min(dated)[0] < CONTENT)
        or any(each.reads_times or compares_times(each.name, each.exec.argv) for each in inner)
    ):
        raise NotClosed(f"it may compare the time of {shown(min(dated)[1])} with another's")


def aspect_of(version: Version, members: set[int]) -> int:
    users = version.users
    if len(users) < len(members):
        return max((aspect for user, aspect in users.items() if user in members), default=0)
    return max(users.get(member, 0) for member in members)


def kind_of(version: Version) -> int:
    return S_IFMT(version.state[0]) if version.state else 0


def is_folder(version: Version) -> bool:
    return version.state is not None and S_ISDIR(version.state[0])


def shown(path: str) -> str:
    return "." if path == WORKSPACE else path.removeprefix(WORKSPACE + "/")
