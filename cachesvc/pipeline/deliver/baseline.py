"""The previous build that passed, against which sizes change and warnings are new."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cachesvc.model.result import Message
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.plan import Plan
from cachesvc.source.digest import encode, name_for
from cachesvc.store.garbage import NOTES
from cachesvc.store.index import Transaction

_MOST_SIZES = 2000  # twice the artifacts that a Result lists

Sizes = dict[str, tuple[int, str]]  # by path: size and Digest


class Baseline(NamedTuple):
    keys: list[str]
    sizes: Sizes
    warnings: dict[str, int]  # how often each was given, whatever its line

    def marked(self, warnings: Iterable[Message]) -> list[Message]:
        """With `new` set, and the new ones first."""
        known, found = Counter(self.warnings), []
        for warning in warnings:
            known[_name(warning)] -= 1
            found.append(warning._replace(new=known[_name(warning)] < 0))
        return sorted(found, key=lambda warning: not warning.new)

    def renamed(self, sizes: Mapping[str, int]) -> "Baseline":
        """With each file under the path that it has now, and its earlier hashes forgotten."""
        if sizes.keys() <= self.sizes.keys() or self.sizes.keys() <= sizes.keys():
            return self
        from cachesvc.model.renames import earlier_paths, stem

        earlier = earlier_paths(sizes, {path: each[0] for path, each in self.sizes.items()})
        moved = {old for new, old in earlier.items() if new != old}
        stems = {*map(stem, moved)}
        kept = {path: each for path, each in self.sizes.items() if stem(path) not in stems}
        return self._replace(sizes=kept | {new: self.sizes[old] for new, old in earlier.items()})

    def advance(self, txn: Transaction, sizes: Sizes, warnings: Iterable[Message]) -> None:
        kept = dict([*(self.sizes | sizes).items()][-_MOST_SIZES:])
        value = encode([kept, Counter(map(_name, warnings))])
        for key in self.keys:
            if txn.get(key) != value:
                txn.put(key, value)


def load(context: Context, call: Call, plan: Plan) -> Baseline:
    """This checkout's, else another worktree's. A git ref is not a step in anybody's work."""
    places = () if call.is_aside else (("root", plan.project.root), ("any", plan.project.identity))
    keys = [f"{NOTES}baseline/{name_for(*place, plan.target or '')}" for place in places]
    sizes, warnings = next(filter(None, map(context.store.index.get_json, keys)), ({}, {}))
    return Baseline(keys, sizes, warnings)


def _name(warning: Message) -> str:
    return name_for(warning.file or "", warning.message)[:12]
