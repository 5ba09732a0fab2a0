"""The key of a Step: all that it is given at its exec."""

import os
import re
from functools import lru_cache

from blake3 import blake3

from cachesvc.pipeline.execute.run import wrappers_of
from cachesvc.pipeline.plan import KEY_VERSION, Plan
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.steps.journal import Exec
from cachesvc.sandbox.view import within
from cachesvc.source.digest import digest_of, encode
from cachesvc.store import steps
from toolchains.programs import JOB_VARIABLES, UNKEYED_VARIABLES

_JOB_SERVER = rb"(?:(?<=[ =])|^)--jobserver-\w+=\S*"
_JOB_COUNT = rb"(?:(?<=[ =])|^)(?:-j\d*|--jobs(?:=\d+)?)(?= |$)"
_ENVIRONMENTS = 256  # a choice: more than one build has at a time


def salt_of(plan: Plan) -> str:
    """What a container shows that no Observation covers."""
    action = plan.action
    shown: list[object] = [action.mounts, action.files, action.dependencies, wrappers_of(plan)]
    shown += [action.place, plan.is_local]
    shown += [plan.steady] if plan.steady.folder else []
    shown += [action.image] if action.image else []
    return digest_of(encode([KEY_VERSION, steps.FORMAT, action.platform, *shown]))[:32]


def added_to_path(plan: Plan) -> bytes:
    """The caller's folders on PATH. A key leaves them out, as Observations cover each search."""
    folders = plan.given.tools.folders
    is_observed = not any(within(folder, WORKSPACE) for folder in folders)
    return os.fsencode("".join(f"{folder}:" for folder in folders)) if is_observed else b""


def key_of(salt: str, added: bytes, given: Exec) -> str:
    """An output's path is left out, since a Step cannot tell where its descriptor leads."""
    descriptors = [
        (numbers, kind, name, start)
        if kind == "in"
        else (numbers, kind, kind == "out" and not start)
        for numbers, kind, name, start in given.descriptors
    ]
    process = given.program, given.folder, given.umask, given.settings
    head = encode([salt, process, descriptors, len(given.argv)])
    return blake3(head + given.argv + _keyed(given.environment, added)).hexdigest(16)


def alone(given: Exec) -> Exec:
    """For a run outside its build, whose job server is gone."""
    words = given.environment.split(b"\0")
    cleaned = (_without(_JOB_SERVER, w) if w.startswith(JOB_VARIABLES) else w for w in words)
    return given._replace(environment=b"\0".join(cleaned))


@lru_cache(maxsize=_ENVIRONMENTS)
def _keyed(environment: bytes, added: bytes) -> bytes:
    words = []
    for word in environment.split(b"\0"):
        if word.startswith(JOB_VARIABLES):
            flags, separator, variables = word.partition(b" -- ")
            name, _, text = _without(_JOB_COUNT, _without(_JOB_SERVER, flags)).partition(b"=")
            if text.split() or variables:
                words.append(b"%b=%b%b%b" % (name, b" ".join(text.split()), separator, variables))
        elif word.startswith(b"PATH="):
            words.append(word.replace(added, b"", 1))
        elif not word.startswith(UNKEYED_VARIABLES):
            words.append(word)
    return b"\0".join(sorted(words))


def _without(pattern: bytes, word: bytes) -> bytes:
    flags, separator, variables = word.partition(b" -- ")
    return re.sub(pattern, b"", flags) + separator + variables
