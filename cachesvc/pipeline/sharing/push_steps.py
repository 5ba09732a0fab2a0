"""Push the Steps of a trusted build: pack them, describe them in a Catalog, and sign for that."""

import heapq
import os
from collections import defaultdict

from cachesvc.model.steps import UsedSteps
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.reuse.shared import choice
from cachesvc.remote import blobs, entries, keys
from cachesvc.remote import steps as shared
from cachesvc.remote.bucket import Bucket
from cachesvc.remote.steps import BLOBS, Catalog, Pack, Record, SharedStep
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.steps.states import CONTENT
from cachesvc.source.digest import digest_of, encode, name_for
from cachesvc.store import steps
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Product
from cachesvc.store.store import Store

# Choices. A pack should be worth a request, and bring little along that its reader has no use for.
# Descriptions are much alike, and so shrink far more on the way.
_CONTENTS_BYTES, _DESCRIPTIONS_BYTES = 128 << 10, 1 << 20
_MOST_READ, _OTHER_SOURCES, _OF_HOST = 16, 48, 16  # in a Record's samples, which every miss reads
_DIGEST_START = 8

_Labelled = dict[str, str]  # by Digest, a text that orders the Blobs and mostly outlasts an edit


def push(
    store: Store,
    bucket: Bucket,
    plan: Plan,
    product: Product,
    used: UsedSteps,
    secret: str,
    *,
    overwrite: bool,
) -> None:
    """A build with no Steps gets a Record too, which says that there is nothing more to push."""
    catalog, descriptions, contents = _described(store, plan, used)
    catalog = catalog._replace(
        descriptions=_send(store, bucket, descriptions, _DESCRIPTIONS_BYTES, overwrite),
        contents=_send(store, bucket, contents, _CONTENTS_BYTES, overwrite),
    )
    data = encode(catalog)
    record = Record(
        name=product.entry.name,
        salt=used.salt,
        command=choice.command_of(plan),
        lists=choice.lists_of(plan) if catalog.steps else [],
        programs=sorted({program for _, program, _ in used.steps}),
        sources=_sample(catalog),
        host=_sample_of_host(store, product),
        catalog=blobs.write(bucket, data, BLOBS),
        catalog_size=len(data),
    )
    shared.put(bucket, record, secret)
    entries.enlist(bucket, record.name, record.lists, shared.LISTS)


def are_present(bucket: Bucket, name: str, signer: str) -> bool:
    """For the Entry of that name. If so, they are put first on their lists again."""
    try:
        found = bucket.once(lambda each: shared.get(bucket, each, (signer,)), name)
        if not (
            found and blobs.are_present(bucket, shared.catalog_of(bucket, found[1]).sizes(), BLOBS)
        ):
            return False
    except (Damaged, keys.Untrusted):
        return False
    entries.enlist(bucket, name, found[1].lists, shared.LISTS)
    return True


def _described(store: Store, plan: Plan, used: UsedSteps) -> tuple[Catalog, _Labelled, _Labelled]:
    """A Catalog with no packs yet, and the Blobs for each kind of them."""
    rows, sources = list[SharedStep](), defaultdict[tuple[str, str], list[int]](list)
    descriptions, contents, makers = _Labelled(), _Labelled(), dict[str, SharedStep]()
    for number, (key, _, name) in enumerate(used.steps):
        step = steps.get(store, name)
        read = ((path, text) for path, aspect, text in step.observations if aspect == CONTENT)
        for path, digest in ((path, text.rpartition(" ")[2]) for path, text in read):
            inner = path.removeprefix(WORKSPACE + "/")
            if (node := plan.tree.find(inner)) and node.is_file and node.content == digest:
                sources[inner, digest].append(number)
            elif digest in makers:
                makers[digest].readers.append(number)
        rows.append(SharedStep(key, name, step.outside, sorted(step.contents()), []))
        paths = {state[2]: path for path, state, _ in step.effects if state[0]}
        label = min(paths.values(), default=key)
        descriptions[name] = label
        descriptions.setdefault(step.outside, label)
        for digest in rows[-1].contents:
            contents[digest], makers[digest] = paths.get(digest, key), rows[-1]
    listed = [(path, digest, readers) for (path, digest), readers in sources.items()]
    return Catalog(rows, listed, [], [], used.missed), descriptions, contents


def _send(
    store: Store, bucket: Bucket, labels: _Labelled, usual: int, overwrite: bool
) -> list[Pack]:
    """Only those that the remote lacks."""
    store.blobs.require(labels)
    sized = ((label, d, os.path.getsize(store.blobs.path(d))) for d, label in labels.items())
    groups = list(shared.grouped(sized, usual))
    alone = dict(members[0] for members in groups if len(members) == 1)
    blobs.upload(bucket, store.blobs.path, alone, BLOBS, overwrite=overwrite)

    def send(members: list[tuple[str, int]]) -> Pack:
        data = b"".join(store.blobs.get(digest) for digest, _ in members)
        blobs.put_small(bucket, digest := digest_of(data), data, BLOBS, overwrite=overwrite)
        return Pack(digest, members)

    packed = bucket.each(send, (each for each in groups if len(each) > 1))
    return [*packed, *(Pack(digest, [(digest, size)]) for digest, size in alone.items())]


def _sample(catalog: Catalog) -> list[tuple[str, str, int]]:
    """The sources that most Steps read, and some of the others, which stand for them all."""
    ranked = sorted(catalog.sources, key=lambda each: (-len(each[2]), name_for(each[0])))
    others = ranked[_MOST_READ:]
    share = max(1, len(others) // _OTHER_SOURCES)
    picked = heapq.nsmallest(_OTHER_SOURCES, others, key=lambda each: name_for(each[0]))
    return [
        (path, digest[:_DIGEST_START], len(readers) * factor)
        for some, factor in ((ranked[:_MOST_READ], 1), (picked, share))
        for path, digest, readers in some
    ]


def _sample_of_host(store: Store, product: Product) -> dict[str, str]:
    outside = observations.get(store, product.entry.outside)
    read = (question for question in outside if question.aspect == observations.CONTENT)
    picked = heapq.nsmallest(_OF_HOST, read, key=lambda each: name_for(each.path))
    return observations.to_json({question: outside[question] for question in picked})
