"""Work with a large build's Observations of the Tree in a time that follows what has changed.

A shortcut may reject an Entry. Only the comparison of every answer accepts one.
"""

import contextlib
import mmap
from collections.abc import Iterable, Mapping
from itertools import islice

from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.checker import Checker, in_tree
from cachesvc.pipeline.lookup.observations import CONTENT, SHAPE, WHOLE, Question
from cachesvc.source.digest import encode
from cachesvc.source.tree import FOLDER, Change, Folder, changes, parents
from cachesvc.store import entries
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Entry
from cachesvc.store.store import Store

_MOST_CHANGES = 50  # a choice: each costs a few searches of the Blob, which then add up to a parse


def touched_by(edits: Iterable[Change]) -> set[Question] | None:
    """All the Questions whose answers the edits can change. None if a folder came or went."""
    found = set()
    for path, old, new in edits:
        if FOLDER in (old and old.kind, new and new.kind):
            return None
        found |= {Question(aspect, path) for aspect in (SHAPE, CONTENT, WHOLE)}
        found |= {Question(WHOLE, above) for above in ("", *parents(path))}
        found.add(Question(CONTENT, path.rpartition("/")[0]))
    return found


def changed_by_edits(store: Store, checker: Checker, entry: Entry, tree: Folder) -> list[Question]:
    """An Entry's Questions that have other answers in `tree`. Empty if that is not known."""
    with contextlib.suppress(Damaged):
        found = changes(entry.tree, tree, entries.listing_loader(store))
        edits = list(islice(found, _MOST_CHANGES))
        if len(edits) < _MOST_CHANGES:
            return changed_among(store, checker, entry, sorted(touched_by(edits) or ()))
    return []


def changed_among(
    store: Store, checker: Checker, entry: Entry, questions: Iterable[Question]
) -> list[Question]:
    """The Blob is searched, and not parsed or verified."""
    changed = []
    with (
        contextlib.suppress(OSError, ValueError),
        open(store.blobs.path(entry.inside), "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        for question in questions:
            key = encode(question.aspect + question.path) + b":"
            # A quote within a string is escaped, so after { or , it can only begin a key.
            at = 0 if data[1 : 1 + len(key)] == key else data.find(b"," + key)
            now = key + encode(checker.inside(question))
            if at >= 0 and data[at + 1 : at + 1 + len(now)] != now:
                changed.append(question)
    return changed


def answered(
    earlier: bytes,
    answers: Mapping[str, str],
    edits: Iterable[Change],
    tree: Folder,
    questions: Iterable[Question],
) -> bytes:
    """The stored form of some Questions' answers, joined to those from before some edits.

    `earlier` is the stored form of `answers`.
    """
    again = touched_by(edits) if answers else set()
    if again is None:
        again = set(observations.questions_from_json(answers))
    asked = {each for each in again if each.aspect + each.path in answers}
    asked.update(each for each in questions if each.aspect + each.path not in answers)
    now = observations.to_json({each: in_tree(tree, *each) for each in asked})
    changed = {key: answer for key, answer in now.items() if answers.get(key) != answer}
    if len(changed) > _MOST_CHANGES or not changed.keys() <= answers.keys():
        return encode({**answers, **changed})
    data = b"," + (earlier or b"{}")[1:]
    for key, answer in changed.items():
        start = b"," + encode(key) + b":"
        data = data.replace(start + encode(answers[key]), start + encode(answer), 1)
    return b"{" + data[1:]
