"""The shared Steps of one request: looked for while it starts, and fetched while it runs."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.reuse.shared import choice
from cachesvc.pipeline.reuse.shared.choice import Signed
from cachesvc.pipeline.reuse.shared.downloads import Downloads
from cachesvc.pipeline.reuse.shared.packs import Packs
from cachesvc.remote import blobs, steps
from cachesvc.remote.steps import Catalog, Pack
from cachesvc.store.blobs import Blobs, Damaged


class Described(NamedTuple):
    """A shared Step, with the bytes of its own Blob and of its Observations of the host."""

    number: int
    name: str
    data: bytes
    outside: bytes


class _Opened(NamedTuple):
    catalog: Catalog
    by_key: dict[str, list[int]]
    outlook: choice.Outlook
    descriptions: Packs[dict[str, bytes]]
    contents: Packs[None]


class Supply:
    """It never raises for the remote's sake. `downloads` says afterwards what went wrong."""

    def __init__(self, context: Context, call: Call, plan: Plan, trusted: Collection[str]) -> None:
        self._context, self._spool = context, ""
        self.downloads = downloads = Downloads(context.settings.remote, call.cancel)
        search = partial(choice.candidates, downloads.bucket, choice.lists_of(plan), trusted)
        self._candidates = downloads.start(search)
        self._opening: Future[_Opened] | None = None
        self._opened: _Opened | None = None
        self._has_fetched = False
        self.chosen: Signed | None = None

    def choose(self, plan: Plan, salts: Collection[str], spool: str) -> None:
        """What Steps wrote will be put in `spool/kept`, where the supervisor looks for it."""
        if self._spool:
            return
        self._spool, signed = spool, []
        for each in self.downloads.result(self._candidates) or ():
            if isinstance(each, Damaged):
                self.downloads.loss = str(each)
            elif each.record.salt in salts:
                signed.append(each)
        self.chosen = choice.best(signed, plan, Checker(self._context, plan))
        if self.chosen:
            os.makedirs(f"{spool}/kept", 0o700, exist_ok=True)
            os.chmod(spool, 0o700)
            self._opening = self.downloads.start(partial(self._open, plan, self.chosen.record))

    def described(self, key: str) -> tuple[list[Described], list[str]]:
        """The Steps of a key that may fit, and the edits that rule out another."""
        if self._opening and self.chosen:
            size = self.chosen.record.catalog_size
            self._opened, self._opening = self.downloads.result(self._opening, size), None
        if not (opened := self._opened) or key not in opened.by_key:
            return [], []
        numbers, edited = opened.by_key[key], opened.outlook.edited
        wanted = {n: opened.catalog.steps[n] for n in numbers if n not in edited}
        found = []
        for number, step in wanted.items():
            if packs := opened.descriptions.holding((step.name, step.outside)):
                data, outside = (
                    next(pack[digest] for pack in packs if digest in pack)
                    for digest in (step.name, step.outside)
                )
                found.append(Described(number, step.name, data, outside))
        return found, next((edited[n] for n in numbers if n in edited), [])

    def is_expected(self, number: int) -> bool:
        """Whether to fetch it without hearing first that the supervisor has chosen it."""
        return self._has_fetched and number not in self._open_now().outlook.doubtful

    def fetch(self, number: int, duration_ms: int) -> None:
        """What a Step wrote. If that fails, the supervisor finds it missing and runs the Step."""
        opened, seconds = self._open_now(), duration_ms / 1000
        lacking = [*filter(self._is_lacking, opened.catalog.steps[number].contents)]
        if lacking and opened.contents.holding(lacking, seconds) is not None:
            self._has_fetched = True
            self.downloads.saved(seconds)

    def missed(self) -> Sequence[str]:
        return self._open_now().catalog.missed

    def close(self) -> None:
        self.downloads.close()

    def _open_now(self) -> _Opened:
        assert self._opened
        return self._opened

    def _open(self, plan: Plan, record: steps.Record) -> _Opened:
        catalog = steps.catalog_from(self._remembered(record.catalog, record.catalog_size))
        by_key, outlook = defaultdict(list), choice.outlook(catalog, plan.tree)
        for number, step in enumerate(catalog.steps):
            by_key[step.key].append(number)

        def but(numbers: Collection[int]) -> Iterator[steps.SharedStep]:
            return (step for n, step in enumerate(catalog.steps) if n not in numbers)

        alike = record.command == choice.command_of(plan)
        descriptions = Packs(
            self.downloads,
            catalog.descriptions,
            lambda pack: dict(steps.unpacked(pack, self._remembered(pack.digest, pack.size))),
            lambda: (each for step in but(outlook.edited) for each in (step.name, step.outside)),
            alike=alike,
        )
        contents = Packs(
            self.downloads,
            catalog.contents,
            self._spool_pack,
            lambda: (d for s in but(outlook.doubtful) for d in s.contents if self._is_lacking(d)),
            alike=alike,
        )
        descriptions.begin()
        return _Opened(catalog, by_key, outlook, descriptions, contents)

    def _is_lacking(self, digest: str) -> bool:
        return not os.access(self._context.store.blobs.path(digest), os.F_OK)

    def _remembered(self, digest: str, size: int) -> bytes:
        """The store keeps it until its next collection, so the next edit need not ask again."""
        store = self._context.store
        with contextlib.suppress(Damaged):
            return store.blobs.get(digest)
        data = blobs.read(self.downloads.bucket, digest, size, steps.BLOBS)
        with store.writers().held(shared=True):
            store.blobs.put(data)
        return data

    def _spool_pack(self, pack: Pack) -> None:
        bucket = self.downloads.bucket
        kept = Blobs(f"{self._spool}/kept", self._spool, lambda size: None)
        if len(pack.members) == 1:  # which may be of any size
            blobs.download(bucket, kept, {pack.digest: pack.size}, steps.BLOBS)
            return
        for digest, data in steps.unpacked(
            pack, blobs.read(bucket, pack.digest, pack.size, steps.BLOBS)
        ):
            kept.put_chunks(digest, [data])
