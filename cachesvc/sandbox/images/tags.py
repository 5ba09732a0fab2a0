"""What the name of an image means now. Starting an engine takes longer than an edit may.

Docker's daemon is asked directly, which takes a few milliseconds. Podman has no daemon, but keeps
all names in one file, so its last answer holds while that file has the same Stamp. Where the daemon
or the file is, the engine itself says; that holds while its program, its variables and its settings
are the same. Any doubt, such as a remote engine or a script in its name, means starting it.
"""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from cachesvc.sandbox.spec import ENGINES
from cachesvc.source.digest import NO_STAMP, digest_of, encode, is_settled, stamp_of

_FORMAT = 1  # of what is remembered
_VARIABLES = ("DOCKER_", "CONTAINER", "PODMAN_", "STORAGE_", "REGISTRIES_", "XDG_", "HOME")
_DAEMON_SECONDS = 5  # a choice: a daemon that is slower is left to its own client


class Image(NamedTuple):
    id: str  # the engine's: a digest of its configuration, or with containerd of its manifest
    content: str  # a Digest of its layers' digests and its variables, the same in every engine
    environment: dict[str, str]

    @staticmethod
    def described_by(fields: dict[str, Any]) -> "Image":
        variables = (each.partition("=") for each in fields["Config"].get("Env") or ())
        environment = {name: value for name, _, value in variables}
        named = "sha256:" + fields["Id"].removeprefix("sha256:")
        layers = (fields.get("RootFS") or {}).get("Layers") or named
        return Image(named, digest_of(encode([layers, environment])), environment)


class Memory(NamedTuple):
    """Values by subject, which may be forgotten at any time."""

    recall: Callable[[str], bytes | None]
    learn: Callable[[str, bytes], None]


def installed() -> str:
    """The engine to use when the user has named none."""
    return next((name for name in ENGINES if which(name)), ENGINES[0])


def which(engine: str) -> str | None:
    # A relative entry would find a program in the checkout, which is untrusted.
    paths = (f"{folder}/{engine}" for folder in os.get_exec_path() if os.path.isabs(folder))
    return next((p for p in paths if os.path.isfile(p) and os.access(p, os.X_OK)), None)


def current(
    engine: str, reference: str, memory: Memory, ask: Callable[[], Image], locate: Callable[[], str]
) -> Image:
    """`ask` and `locate` start the engine, as `engines.image` and `engines.keeper_of_names` do."""
    program = which(engine)
    if not (program and _is_binary(program)):
        return ask()
    variables = {name: text for name, text in os.environ.items() if name.startswith(_VARIABLES)}
    setup, settings = encode([_FORMAT, program, variables]).decode(), [program, *_settings(engine)]
    keeper = _remembered(memory, setup, settings, locate)
    if not keeper:
        return ask()
    if engine == "docker":
        return _from_daemon(keeper, reference) or ask()
    paths = [*settings, keeper]
    return Image(*_remembered(memory, setup + reference, paths, ask, keeper))


def _remembered(
    memory: Memory, subject: str, paths: list[str], ask: Callable[[], Any], names: str = ""
) -> Any:
    """An Image is remembered only if the file of `names`, the last of the paths, has it."""
    moment, stamps = time.time_ns(), list(map(_stamp, paths))
    grounds = digest_of(encode(paths) + b"".join(stamps))
    if (known := json.loads(memory.recall(subject) or b"null")) and known[0] == grounds:
        return known[1]
    answer = ask()
    is_steady = all(stamp == NO_STAMP or is_settled(stamp, moment) for stamp in stamps)
    if names:
        is_steady &= stamps[-1] != NO_STAMP and _holds(names, answer.id.removeprefix("sha256:"))
    if is_steady:
        memory.learn(subject, encode([grounds, answer]))
    return answer


def _settings(engine: str) -> Iterator[str]:
    """By docker(1), containers.conf(5), containers-storage.conf(5) and -registries.conf(5)."""
    home, get = os.path.expanduser("~"), os.environ.get
    if engine == "docker":
        folder = get("DOCKER_CONFIG") or f"{home}/.docker"
        tops = [f"{folder}/config.json", f"{folder}/contexts/meta"]
    else:
        folders = ("/usr/share", "/etc", f"{home}/.config", get("XDG_CONFIG_HOME"))
        caches = ("/var/cache", f"{home}/.cache", get("XDG_CACHE_HOME"))
        tops = [f"{each}/containers" for each in folders if each]
        tops += (f"{each}/containers/short-name-aliases.conf" for each in caches if each)
        tops += sorted(text for name, text in os.environ.items() if _names_settings(name))
    for top in tops:
        yield top
        for folder, _, names in sorted(os.walk(top, followlinks=True)):
            yield from (f"{folder}/{name}" for name in sorted(names))


def _names_settings(variable: str) -> bool:
    return variable.startswith(("CONTAINERS_", "REGISTRIES_", "PODMAN_")) and "_CONF" in variable


def _stamp(path: str) -> bytes:
    try:
        return stamp_of(os.stat(path))
    except OSError:
        return NO_STAMP


def _is_binary(program: str) -> bool:
    with contextlib.suppress(OSError), open(program, "rb") as file:
        return file.read(4) == b"\x7fELF"
    return False


def _holds(path: str, text: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return text.encode() in file.read()
    return False


def _from_daemon(place: str, reference: str) -> Image | None:
    """By the Engine API's ImageInspect. In HTTP/1.0 the answer is not sent in chunks."""
    import socket

    with (
        contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError),
        socket.socket(socket.AF_UNIX) as daemon,
    ):
        daemon.settimeout(_DAEMON_SECONDS)
        daemon.connect(place)
        daemon.sendall(f"GET /images/{reference}/json HTTP/1.0\r\nHost: docker\r\n\r\n".encode())
        with daemon.makefile("rb") as answer:
            head, _, body = answer.read().partition(b"\r\n\r\n")
        if head.split()[1] == b"200":
            return Image.described_by(json.loads(body))
    return None
