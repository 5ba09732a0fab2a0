"""Observations: what a build saw, and what it would see now.

An Observation is a question, one letter and a path, with the answer that the build got. The same
code answers when an Entry is made and when it is checked, so the two cannot disagree.
"""

import json
import os
import stat

from blake3 import blake3

from cachesvc.pipeline.context import Context, Plan
from cachesvc.source.digest import encode, stamp_of

Observations = dict[str, str]

STAMPS = "w"  # the Stamps of everything at and below a path of the host
ABSENT = "absent"

_PACKAGE_DATABASES = (
    "/var/lib/dpkg/status",
    "/var/lib/rpm",
    "/usr/lib/sysimage/rpm",
    "/var/lib/pacman/local",
    "/lib/apk/db/installed",
)


class Witness:
    """Answers questions about the host as it is now. It remembers them for one request."""

    def __init__(self, context: Context, plan: Plan) -> None:
        self._context = context
        self._plan = plan
        self._outside: Observations = {}

    def outside(self, question: str) -> str:
        answer = self._outside.get(question)
        if answer is None:
            answer = self._outside[question] = _stamps_below(question[1:], self._context.hidden)
        return answer

    def untraced(self) -> Observations:
        """What stands for the host when nobody knows which of its files the build read."""
        paths = (*self._plan.action.mounts, "/usr/local", *_PACKAGE_DATABASES)
        return {STAMPS + path: self.outside(STAMPS + path) for path in paths}

    def changed_outside(self, observations: Observations) -> list[str]:
        return [q[1:] for q, answer in observations.items() if self.outside(q) != answer]


def put(context: Context, observations: Observations) -> str:
    return context.store.blobs.put(encode(observations))


def get(context: Context, digest: str) -> Observations:
    observations: Observations = json.loads(context.store.blobs.get(digest))
    return observations


def _stamps_below(top: str, hidden: tuple[str, ...]) -> str:
    if not os.path.exists(top):
        return ABSENT
    hasher, pending = blake3(), [os.path.realpath(top)]
    while pending:
        path = pending.pop()
        try:
            status = os.lstat(path)
            if stat.S_ISDIR(status.st_mode):
                inner = (f"{path}/{name}" for name in sorted(os.listdir(path)))
                pending += (each for each in inner if each not in hidden)
                hasher.update(os.fsencode(path) + b"\0")
            else:
                hasher.update(os.fsencode(path) + b"\0" + stamp_of(status))
        except OSError:
            continue
    return hasher.hexdigest()
