"""Report on files, and then on what lies in those that are folders or archives.

The files that were asked for come first, and their members after them, level by level. So a
report's first artifacts are the same whether or not they hold anything.
"""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from analyzers.report import Row
from cachesvc.model.findings import ArtifactReport, ReportRequest
from cachesvc.service.reports import comparison, filtering
from cachesvc.service.reports.files import matching, pairing
from cachesvc.service.reports.files.containers import Container, Opener, is_folder
from cachesvc.service.reports.files.subjects import Subject, Subjects

# A choice: the libraries of SciPy's wheel (about 120) or of a Spring Boot jar, in a few seconds.
# Past it, a container gives as many as there are rows.
MOST_MEMBERS = 200
NOT_ALL_READ = "Not all of it was read"
_USUAL_LIMIT = ReportRequest("").limit

Describe = Callable[
    [Sequence[ReportRequest], Subject | None, Subject | None], Iterable[ArtifactReport]
]


class Pair(NamedTuple):
    new: Subject | None
    old: Subject | Container | None
    inside: str | None = None
    has_base: bool = True  # false where the base may have the file, but could not be read


class Walk:
    """One report's way through its containers."""

    def __init__(
        self, opener: Opener, sides: tuple[Subjects, Subjects], views: Sequence[ReportRequest]
    ) -> None:
        self._opener, self.sides, self._views = opener, sides, views
        self._request = views[0]
        self._room = MOST_MEMBERS

    def find(self, pairs: Sequence[Pair], name: str) -> Pair:
        """The member of that name which lies least deep."""
        seen = {pair.new.path: pair for pair in pairs if pair.new}
        level = seen
        while level and not pairing.alike(name, level):
            inner = (each for pair in level.values() for each in self._members(pair))
            level = {pair.new.path: pair for pair in inner if pair.new}
            seen = seen | level
        return seen[pairing.named(name, level or seen, self.sides[0].title)]._replace(inside=None)

    def reports(self, pairs: Sequence[Pair], describe: Describe) -> list[ArtifactReport]:
        most = self._request.most_artifacts or None
        waiting: list[Pair | list[ArtifactReport]] = [*pairs]
        found: list[ArtifactReport] = []
        for count, pair in enumerate(waiting):
            if count == most:
                break
            if isinstance(pair, list):
                found += pair
                continue
            new, old = self._opened(pair)
            members, notes = self._chosen(pair, new, old)
            unread = new.problem if new else None
            views = [v if pair.has_base else v._replace(against=None) for v in self._views]
            subject = pair.new or pair.old
            assert isinstance(subject, Subject)
            if new and is_folder(subject):
                own: Iterable[ArtifactReport] = _listing(views, subject.path, new, old)
            else:
                if isinstance(pair.old, Container):  # only its files have their like in a folder
                    own = describe([v._replace(against=None) for v in views], pair.new, None)
                else:
                    own = describe(views, pair.new, pair.old)
                if new and new.format in ("tar", "deb"):  # their own rows name no file
                    listing = _listing(views, f"{subject.path}/", new, old)
                    waiting.append([each._replace(inside=subject.path) for each in listing])
            found += (
                each._replace(inside=pair.inside, unread=unread, notes=each.notes + notes)
                for each in own
            )
            waiting += members
        return found

    def _opened(self, pair: Pair) -> tuple[Container | None, Container | None]:
        current, base = self.sides
        new = self._opener.open(current, pair.new) if pair.new else None
        if new is None or not isinstance(pair.old, Subject):
            return new, pair.old if isinstance(pair.old, Container) else None
        unreadable = Container("unknown", {}, (), lambda _: None, "it is no archive")
        return new, self._opener.open(base, pair.old) or unreadable

    def _members(self, pair: Pair) -> list[Pair]:
        return [each for each, _ in self._weighed(pair, *self._opened(pair))]

    def _weighed(
        self, pair: Pair, new: Container | None, old: Container | None
    ) -> Iterator[tuple[Pair, tuple[int, int]]]:
        """Each member with its change, if a comparison was asked for, and its size."""
        if new is None or pair.new is None:
            return
        against, path = self._request.against, pair.new.path
        earlier = matching.earlier_names(new.sizes, old.sizes) if old else {}
        for name in new.reported:
            before = old.member(earlier[name]) if old and name in earlier else None
            has_base = pair.has_base and bool(before or not (old and old.problem))
            change = new.sizes[name] - (old.sizes[earlier[name]] if old and before else 0)
            weight = (abs(change) if against else 0, new.sizes[name])
            yield Pair(new.member(name), before, path, has_base), weight
        if old and against and not new.problem:
            for name in sorted({*old.reported} - {*earlier.values()}):
                yield Pair(None, old.member(name), path), (old.sizes[name], 0)

    def _chosen(
        self, pair: Pair, new: Container | None, old: Container | None
    ) -> tuple[list[Pair], tuple[str, ...]]:
        """The members that get a report, largest or most changed first, and notes on the rest."""
        request, notes = self._request, []
        weighed = sorted(self._weighed(pair, new, old), key=lambda each: each[1], reverse=True)
        members = [each for each, _ in weighed]
        if new and new.problem:
            notes.append(f"{NOT_ALL_READ}: {new.problem}.")
        if old and old.problem and request.against:
            notes.append(f"Not all of the base was read: {old.problem}.")
        if len(members) > self._room and not _wants_all(request):
            members = members[: min(self._room, request.limit or _USUAL_LIMIT)]
            which = "that changed most" if request.against else "largest"
            notes.append(
                f"Of {len(weighed):,} binaries, bundles and archives in it, only the"
                f" {len(members)} {which} have a report. --artifact names another."
            )
        self._room = max(0, self._room - len(members))
        return members, tuple(notes)


def _wants_all(request: ReportRequest) -> bool:
    """A verdict must rest on every member. A page has no limit on rows, but has to stay small."""
    return bool(request.runs_on) or not (request.limit or request.every_view)


def _listing(
    views: Sequence[ReportRequest], path: str, new: Container, old: Container | None
) -> Iterator[ArtifactReport]:
    """A row for each file. A file that was renamed is compared under its new name."""
    size, earlier = sum(new.sizes.values()), None
    if old and not (old.problem or new.problem):
        later = {was: now for now, was in matching.earlier_names(new.sizes, old.sizes).items()}
        earlier = {later.get(name, name): n for name, n in old.sizes.items()}
    elif views[0].against and not (old or new.problem):
        earlier = {}
    is_unpacked = new.format in ("tar", "deb")
    for view in views:
        before = None if earlier is None else _rows(earlier, view.by)
        rows = comparison.shown_rows(
            view, _rows(new.sizes, view.by), before, filtering.matcher(view)
        )
        yield ArtifactReport(
            path=path,
            format=new.format if is_unpacked else "folder",
            kind="contents" if is_unpacked else "folder",
            arch=None,
            size=size,
            size_delta=None if earlier is None else size - sum(earlier.values()),
            memory_size=0,
            damaged=None,
            dependencies=(),
            rows=rows,
            by=view.by,
            against=None if earlier is None else view.against,
        )


def _rows(sizes: Mapping[str, int], by: str) -> list[Row]:
    """As for a zip file: its packages are its folders, and in any other view a row is a file."""
    sums = Counter[str]()
    for name, size in sorted(sizes.items()):
        sums[(posixpath.dirname(name) or "[no package]") if by == "packages" else name] += size
    return [Row(name, size, 0) for name, size in sums.most_common()]
