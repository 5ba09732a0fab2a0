"""Choose the pushed build whose Steps are likeliest to serve, and guess which of them will.

All of this is guesswork. A wrong guess costs a download or a wait, and nothing else.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.plan import Plan
from cachesvc.remote import entries, keys, steps
from cachesvc.remote.bucket import Bucket
from cachesvc.remote.steps import Catalog, Record
from cachesvc.source.digest import encode, name_for
from cachesvc.source.tree import Folder
from cachesvc.store.blobs import Damaged

_MOST_RECORDS = 8  # a choice: as many as are fetched in one round trip


class Signed(NamedTuple):
    signer: str
    record: Record


class Outlook(NamedTuple):
    """By the numbers of a Catalog's Steps."""

    edited: dict[int, list[str]]  # those that read sources which differ here
    doubtful: set[int]  # those, and all that read what they made


def lists_of(plan: Plan) -> list[str]:
    """Nearest first. A project's top folders stand in for its name, as they do for Entries."""
    plan = plan.plain
    action, project = plan.action, name_for(*sorted(plan.tree.folders))
    # Not its tools, which are those that the command names.
    setting = encode([action.platform, action.image, action.environment]).decode()
    return [
        name_for(plan.action_digest, project),
        name_for(setting, project),
        name_for(plan.action_digest),
    ]


def command_of(plan: Plan) -> str:
    """The same for a build and for its tests, which begin with it."""
    return name_for(plan.action.directory, encode(plan.action.steps).decode())


def candidates(
    bucket: Bucket, lists: Iterable[str], trusted: Collection[str]
) -> list[Signed | Damaged]:
    def read(name: str) -> Signed | Damaged | None:
        try:
            found = steps.get(bucket, name, trusted)
        except keys.Untrusted:
            return None
        except Damaged as error:
            return error
        return found and Signed(*found)

    names = dict.fromkeys(n for some in entries.listed(bucket, lists, steps.LISTS) for n in some)
    return [*filter(None, bucket.each(read, [*names][:_MOST_RECORDS]))]


def best(found: Iterable[Signed], plan: Plan, checker: Checker) -> Signed | None:
    """Among equals, the first."""
    nearest = lists_of(plan)[0]

    def rank(each: Signed) -> tuple[int, ...]:
        record = each.record
        same = sum(n for path, start, n in record.sources if _has(plan.tree, path, start))
        changed = checker.changed_outside(observations.from_json(record.host))
        return same > 0, not changed, nearest in record.lists, same

    return max(found, key=rank, default=None)


def outlook(catalog: Catalog, tree: Folder) -> Outlook:
    edited = defaultdict[int, list[str]](list)
    for path, digest, readers in catalog.sources:
        for number in () if _has(tree, path, digest) else readers:
            edited[number].append(path)
    doubtful = {*edited}
    for number, step in enumerate(catalog.steps):
        if number in doubtful:
            doubtful.update(step.readers)
    return Outlook(dict(edited), doubtful)


def _has(tree: Folder, path: str, start: str) -> bool:
    node = tree.find(path)
    return node is not None and node.content.startswith(start)
