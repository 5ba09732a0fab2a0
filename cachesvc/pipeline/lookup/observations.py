"""Observations: the Questions that a build put to its files, with the answers that it got.

They are stored as a JSON object. A key is the letter of a Question's aspect followed by its path.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Final, Literal, NamedTuple, cast

from cachesvc.source.digest import encode
from cachesvc.store.store import Store
from toolchains import interpreters

Aspect = Literal["s", "c", "t", "w", "p", "l", "x", "k"]
SHAPE: Final = "s"  # kind, size and mode, or a link's target
CONTENT: Final = "c"  # the shape, and a file's bytes or a folder's names
WHOLE: Final = "t"  # a folder of the Tree, with all that is below it
STAMPS: Final = "w"  # the Stamps of everything at and below a path of the host
PROCESSOR: Final = "p"  # the model of this machine's CPU
LINK_TARGET: Final = "l"  # where a path of the host leads in the end
SANDBOX: Final = "x"  # the kind that would run the build. The path says why that matters
# Whether the user distrusts the public key that stands in the path's place. The answer is ABSENT if
# not, which is also what release 0.1.0 makes of this Question.
DISTRUST: Final = "k"

ABSENT = "absent"
PROGRAM = "program "  # and its path, where the caller's PATH has another than the system


class Question(NamedTuple):
    aspect: Aspect
    path: str  # relative to the root for the Tree, absolute for the host


Observations = dict[Question, str]  # with their answers

CPU = Question(PROCESSOR, "the CPU model")


def to_json(observations: Mapping[Question, str]) -> dict[str, str]:
    return {aspect + path: answer for (aspect, path), answer in observations.items()}


def from_json(data: Mapping[str, str]) -> Observations:
    return dict(zip(questions_from_json(data), data.values(), strict=True))


def questions_to_json(questions: Iterable[Question]) -> list[str]:
    return [aspect + path for aspect, path in questions]


def questions_from_json(data: Iterable[str]) -> list[Question]:
    return [Question(cast(Aspect, text[0]), text[1:]) for text in data]


def put(store: Store, observations: Observations) -> str:
    return store.blobs.put(encode(to_json(observations)))


def get(store: Store, digest: str) -> Observations:
    return from_json(json.loads(store.blobs.get(digest)))


def paths_with(aspect: Aspect, blob: bytes) -> Iterable[str]:
    return (key[1:] for key in json.loads(blob) if key[0] == aspect)


def search_paths_in(outside: Iterable[Question]) -> tuple[str, ...]:
    """The variables of the interpreters that a build with these Questions to the host has run."""
    return interpreters.variables_read_by(path for aspect, path in outside if aspect == CONTENT)
