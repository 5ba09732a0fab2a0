"""The user's own settings: the only source of mounts, limits and allowed commands."""

import os
from typing import NamedTuple

from cachesvc.config import tomlfile
from cachesvc.model.errors import CachesvcError
from cachesvc.model.units import parse_duration, parse_size
from cachesvc.sandbox.spec import ENGINES, KINDS, Limits

KEYS = (
    "max_size",
    "sandbox",
    "engine",
    "allowed_images",
    "trace",
    "mounts",
    "allowed_commands",
    "extra_commands",
    "fetch_runs_code",
    "remote",
    "remote_timeout",
    "trusted_keys",
    "signing_key",
    "producer",
    "token",
    "temporal",
    "worker_wait",
    "dispatch_at_once",
    "limits",
    "server",
)
_LIMIT_KEYS = ("timeout", "memory", "cpus", "processes", "log")
_MISPLACED = dict.fromkeys(KEYS, "Move it above the first [table] of the file.") | dict.fromkeys(
    _LIMIT_KEYS, "Put it under [limits]."
)

# The defaults. Each is a choice.
_MAX_SIZE = 10 << 30  # room for the workspaces of several projects, and a small part of a disk
_REMOTE_TIMEOUT_SECONDS = 1.5  # so that a silent remote adds under two seconds to a miss
_WORKER_WAIT_SECONDS = 30  # time for a worker to restart, and still bearable if there is none
_DISPATCH_AT_ONCE = 8  # keeps a few workers busy, without one caller filling the queue
_TIMEOUT_SECONDS = 4 * 3600  # meant to end a build that hangs, not one that is long
_MEMORY_SHARE = 0.75  # of the machine's, which leaves the rest to its user
_PROCESSES = 4096  # ample for a parallel build with its threads, and it stops a fork bomb
_LOG_BYTES = 16 << 20  # more than anyone reads, and little for the store to keep

# `memory = 8` means gigabytes to its writer, so a size below this is taken to lack its unit.
_SMALLEST_SIZE = 1024
_LONGEST_PRODUCER = 200  # characters; a choice, since the name goes into every shared Entry


class Remote(NamedTuple):
    url: str | None
    timeout: float
    trusted_keys: tuple[str, ...]
    signing_key: str | None
    producer: str | None
    token: str | None = None  # in case the remote is a team server


class Settings(NamedTuple):
    store: str
    config: str
    home: str
    max_size: int
    sandbox: str
    names_sandbox: bool  # else Landlock may stand in for bubblewrap
    engine: str | None
    images: tuple[str, ...]  # patterns for those that a project may name
    trace: bool
    mounts: tuple[str, ...]
    allowed_commands: tuple[str, ...] | None  # None: the usual build tools
    extra_commands: tuple[str, ...]
    fetch_runs_code: tuple[str, ...]  # package managers that may run project code with a network
    remote: Remote
    token: str | None  # for a team server
    temporal: str | None  # its address, if misses go to workers
    worker_wait: float
    dispatch_at_once: int
    server: tomlfile.Table  # read by the commands of its operator
    limits: Limits  # `seconds` is the most that a project may ask for


def load() -> Settings:
    home = os.path.realpath(os.path.expanduser("~"))
    store = _place("CACHESVC_DIR", "XDG_CACHE_HOME", f"{home}/.cache", "cachesvc")
    config = _place("CACHESVC_CONFIG", "XDG_CONFIG_HOME", f"{home}/.config", "cachesvc/config.toml")
    if os.path.isdir(config):
        raise CachesvcError("bad_config", f"{config} is a folder, not a TOML file.", fixable=False)
    try:
        return _settings(tomlfile.load(config).only(KEYS, _MISPLACED), store, config, home)
    except CachesvcError as error:
        error.problem = error.problem._replace(fixable=False)
        raise


def user_name(settings: Settings) -> str:
    """Who this is to other machines."""
    import getpass
    import socket

    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = str(os.getuid())
    return settings.remote.producer or f"{user}@{socket.gethostname()}"


def _settings(table: tomlfile.Table, store: str, config: str, home: str) -> Settings:
    sandbox = (table.text("sandbox") or KINDS[0]).lower()
    if sandbox not in KINDS:
        raise table.error("sandbox", f"must be one of {', '.join(KINDS)}")
    engine = (table.text("engine") or "").lower() or None
    if engine not in (None, *ENGINES):
        raise table.error("engine", f"must be one of {', '.join(ENGINES)}")
    mounts = tuple(os.path.expanduser(mount) for mount in table.texts("mounts"))
    if not all(map(os.path.isabs, mounts)):
        raise table.error("mounts", "must hold absolute paths")
    return Settings(
        store=store,
        config=config,
        home=home,
        max_size=_size(table, "max_size", _MAX_SIZE),
        sandbox=sandbox,
        names_sandbox=bool(table.text("sandbox")),
        engine=engine,
        images=table.texts("allowed_images"),
        trace=table.flag("trace", True),
        mounts=mounts,
        allowed_commands=(
            table.texts("allowed_commands") if "allowed_commands" in table.values else None
        ),
        extra_commands=table.texts("extra_commands"),
        fetch_runs_code=tuple(name.lower() for name in table.texts("fetch_runs_code")),
        remote=_remote(table),
        token=_overridden(table, "token") or None,
        temporal=_overridden(table, "temporal") or None,
        worker_wait=table.amount("worker_wait", parse_duration) or _WORKER_WAIT_SECONDS,
        dispatch_at_once=max(1, int(table.amount("dispatch_at_once", _count) or _DISPATCH_AT_ONCE)),
        server=table.table("server"),
        limits=_limits(table.table("limits").only(_LIMIT_KEYS, _MISPLACED)),
    )


def _remote(table: tomlfile.Table) -> Remote:
    trusted = os.environ.get("CACHESVC_TRUSTED_KEYS", " ".join(table.texts("trusted_keys")))
    return Remote(
        url=os.path.expanduser(_overridden(table, "remote")) or None,
        timeout=table.amount("remote_timeout", parse_duration) or _REMOTE_TIMEOUT_SECONDS,
        trusted_keys=tuple(trusted.lower().replace(",", " ").split()),
        signing_key=_overridden(table, "signing_key").lower() or None,
        producer=_overridden(table, "producer")[:_LONGEST_PRODUCER] or None,
        token=_overridden(table, "token") or None,
    )


def _overridden(table: tomlfile.Table, key: str) -> str:
    """A variable that is set and empty turns its setting off."""
    return os.environ.get(f"CACHESVC_{key.upper()}", table.text(key) or "").strip()


def _limits(table: tomlfile.Table) -> Limits:
    if hasattr(os, "sched_getaffinity"):
        cpus = len(os.sched_getaffinity(0))
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    else:  # not Linux, so nothing is built here
        cpus = memory = 1
    return Limits(
        seconds=table.amount("timeout", parse_duration) or _TIMEOUT_SECONDS,
        memory_bytes=_size(table, "memory", int(memory * _MEMORY_SHARE)),
        cpus=max(1, min(cpus, int(table.amount("cpus", _count) or cpus))),
        processes=max(1, int(table.amount("processes", _count) or _PROCESSES)),
        log_bytes=_size(table, "log", _LOG_BYTES),
    )


def _size(table: tomlfile.Table, key: str, default: int) -> int:
    size = table.amount(key, parse_size)
    if size is not None and size < _SMALLEST_SIZE:
        raise table.error(key, f"is only {size:g} bytes", f'Give a unit: {key} = "{size:g} GiB".')
    return int(size or default)


def _count(text: str) -> int:
    if not text.strip().isdecimal():
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def _place(variable: str, xdg_variable: str, xdg_default: str, name: str) -> str:
    base = os.environ.get(xdg_variable, "")
    default = os.path.join(base if os.path.isabs(base) else xdg_default, name)
    return os.path.realpath(os.path.expanduser(os.environ.get(variable) or default))
