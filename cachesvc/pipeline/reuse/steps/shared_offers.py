"""Turns shared Steps into ones that the Shelf can judge and store as it does its own.

Each gains one Observation of the host: that its signer is trusted. Whatever is built on the Step
inherits its Observations, be that a Step around it, a workspace or an Entry. So all of those stop
counting when the key is dropped. A pushed build adds none, since the same key signs its result.
"""

import json
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.observations import (
    ABSENT,
    CONTENT,
    DISTRUST,
    SHAPE,
    Observations,
    Question,
)
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.reuse.shared.supply import Supply
from cachesvc.pipeline.reuse.steps.keys import added_to_path, key_of, salt_of
from cachesvc.sandbox.steps.journal import Exec
from cachesvc.sandbox.view import shows
from cachesvc.source.digest import digest_of, encode
from cachesvc.store import steps
from cachesvc.store.steps import StoredStep


class Offered(NamedTuple):
    name: str
    step: StoredStep
    size: int  # of its Blob
    outside: Observations


class _Outside(NamedTuple):
    digest: str
    data: bytes
    observations: Observations


class _Source(NamedTuple):
    number: int  # in its Catalog
    duration_ms: int
    data: bytes
    outside: bytes


class SharedOffers:
    def __init__(self, context: Context, plan: Plan, supply: Supply, spool: str) -> None:
        self._plan, self._supply, self._spool = plan, supply, spool
        self._pushing, self._added = context.rights.pushing, added_to_path(plan)
        view = plan.mounts, plan.hidden, bool(plan.action.image)
        self._shows = cache(lambda path: shows(path, *view))
        self._outsides: dict[str, _Outside | None] = {}  # by the Digest that was signed
        self._sources: dict[str, _Source] = {}  # by name
        self._has_stopped = False

    def programs(self) -> list[str]:
        """A server or a worker shows a build less than CI does, and never more. So a Step of CI's
        serves there too, unless it found something that is not shown.
        """
        salts = {salt_of(self._plan), salt_of(self._plan._replace(is_local=True))}
        self._supply.choose(self._plan, salts, self._spool)
        chosen = self._supply.chosen
        return chosen.record.programs if chosen and not self._has_stopped else []

    def of(self, given: Exec, own: Collection[str]) -> tuple[list[Offered], tuple[str, ...]]:
        """Those that are not among the store's `own`, and the edits that rule out another."""
        if self._has_stopped or not (chosen := self._supply.chosen):
            return [], ()
        found, edited = self._supply.described(key_of(chosen.record.salt, self._added, given))
        offered = []
        for number, signed_name, data, signed_outside in found:
            step = steps.parsed(data)
            # The Steps within a replayed one would be lost to those who read this build's push.
            if self._pushing and self._pushing.is_trusted and step.innermost > 1:
                continue
            if step.outside not in self._outsides:
                self._outsides[step.outside] = self._outside(signed_outside, chosen.signer)
            if outside := self._outsides[step.outside]:
                step = step._replace(outside=outside.digest)
                name = digest_of(data := step.encoded())
                if name not in own and signed_name not in own:  # none is replayed twice
                    self._sources[name] = _Source(number, step.duration_ms, data, outside.data)
                    offered.append(Offered(name, step, len(data), outside.observations))
        return offered, tuple(edited)

    def _outside(self, data: bytes, signer: str) -> _Outside | None:
        seen = observations.from_json(json.loads(data))
        for (aspect, path), answer in seen.items():
            if aspect in (SHAPE, CONTENT) and answer != ABSENT and not self._shows(path):
                return None
        if not self._pushing:
            seen[Question(DISTRUST, signer)] = ABSENT
            data = encode(observations.to_json(seen))
        return _Outside(digest_of(data), data, seen)

    def not_here(self, names: list[str]) -> list[str]:
        """Those whose files are to be fetched only if the supervisor chooses them."""
        if len(names) == 1 and self._supply.is_expected(self._sources[names[0]].number):
            self.fetch(names[0])
            return []
        return names

    def fetch(self, name: str) -> None:
        self._supply.fetch(*self._sources[name][:2])

    def blobs_of(self, name: str) -> tuple[bytes, bytes]:
        return self._sources[name].data, self._sources[name].outside

    def missed(self) -> Sequence[str]:
        return self._supply.missed()

    def stop(self) -> None:
        self._has_stopped = True
        self._supply.close()
