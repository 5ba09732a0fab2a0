"""Works out where a job's folders lie, and what is shown, hidden or elsewhere for it."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from cachesvc.sandbox import layout
from cachesvc.sandbox.job import Job
from cachesvc.sandbox.landlock import kernel
from cachesvc.sandbox.landlock.view import ELSEWHERE, HIDDEN, SHOWN
from cachesvc.sandbox.spec import HOME, WORKSPACE, Mount
from cachesvc.sandbox.tracing.syscalls import MOST_LINKS
from cachesvc.sandbox.view import NETWORK_FILES, SYSTEM_PATHS, made_up_files, within

SHARED_MEMORY = "/dev/shm"
# /dev/tty is of no use, as a job has no terminal. It is here so that opening it fails as usual.
_DEVICES = tuple(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty"))
_DESCRIPTORS = tuple(f"/dev/{name}" for name in ("fd", "stdin", "stdout", "stderr"))


class Places(NamedTuple):
    """What is to lie in the steady folder, by the container's paths."""

    moved: tuple[Mount, ...]  # the folders themselves; one comes before those in it
    copied: tuple[Mount, ...]  # read-only, inside one of those
    linked: tuple[Mount, ...]
    files: dict[str, str]


def places_of(job: Job) -> Places:
    top = job.place or WORKSPACE
    areas = [Mount(os.path.abspath(job.workspace), top, not job.read_only)]
    for name, target in (("tmp", "/tmp"), ("home", HOME)):
        areas.append(Mount(os.path.abspath(f"{job.scratch}/{name}"), target, True))
    moved, copied, linked = list(areas), list[Mount](), list[Mount]()
    needed = layout.needed(job)
    for mount in needed:
        is_plain = mount.source == mount.target
        if job.place and within(mount.target, WORKSPACE):
            continue  # it has a twin at the second path
        if not is_plain and any(within(mount.target, area.target) for area in areas):
            (moved if mount.writable else copied).append(mount)
        elif not is_plain and mount.writable and _holds_another(mount, needed):
            areas.append(mount)
            moved.append(mount)
        elif not is_plain:
            linked.append(mount._replace(source=os.path.realpath(mount.source)))
        elif job.place or within(mount.target, top):  # a relative path may lead there
            around = [area.target for area in areas]
            linked += (Mount(path, path) for path in _less(mount.target, around))
    files = made_up_files(os.geteuid(), os.getegid(), os.uname().nodename, job.steady + HOME)
    if job.network:
        del files["/etc/hosts"]
    moved.sort(key=lambda mount: len(mount.target))
    return Places(tuple(moved), tuple(copied), tuple(linked), files)


def _holds_another(mount: Mount, mounts: tuple[Mount, ...]) -> bool:
    return any(each.target.startswith(mount.target + "/") for each in mounts)


class Fence(NamedTuple):
    """Paths are the host's."""

    zones: dict[str, int]  # the deepest that holds a path decides
    passages: set[str]  # folders and links that only lead to something shown
    areas: list[tuple[str, bool]]  # as mounts are for the tracer: True if writable
    names: list[tuple[str, str]]  # what the container would call a path; deepest first
    grants: list[tuple[str, int]]  # for Landlock
    laid_out: set[str]  # what a container would have made or mounted, and the folders above

    def packed(self, job: Job) -> dict[str, object]:
        """As a GatedTracer takes it."""
        return {
            "steady": os.fsencode(job.steady),
            "version": kernel.version(),
            "network": job.network,
            "zones": {os.fsencode(path): zone for path, zone in self.zones.items()},
            "passages": set(map(os.fsencode, self.passages)),
            "laid_out": sorted(map(os.fsencode, self.laid_out)),
            "grants": [(os.fsencode(path), rights) for path, rights in self.grants],
        }


def fence_of(job: Job) -> Fence:
    places, steady = places_of(job), job.steady
    own = [mount.target for mount in (*places.moved, *places.copied)]
    own += [SHARED_MEMORY, *places.files]
    lent = [mount for mount in places.linked if mount.target != mount.source]
    plain = [mount for mount in layout.needed(job) if mount.source == mount.target]
    paths = (*SYSTEM_PATHS, *(NETWORK_FILES if job.network else ()), *(m.target for m in plain))
    real = {path: os.path.realpath(path) for path in paths if os.path.exists(path)}
    shown = {*real.values(), *(mount.source for mount in lent), steady}

    zones = dict.fromkeys((*shown, "/proc", *_DEVICES, *_DESCRIPTORS), SHOWN)
    masks = [p for p in layout.hidden_from(job) if any(within(p, top) for top in shown)]
    zones |= dict.fromkeys(masks, HIDDEN)
    for path in (WORKSPACE, *own, *(mount.target for mount in lent)):
        while not os.path.lexists(above := os.path.dirname(path)):
            path = above
        zones[path] = ELSEWHERE
    passages = {step for path in (*real, *zones) if path not in masks for step in _way_to(path)}
    passages -= {path for path in passages if _zone(zones, path) == SHOWN}
    passages |= {path for path in real if real[path] != path and _zone(zones, path) != SHOWN}

    writable = [mount.source for mount in (*lent, *plain) if mount.writable]
    areas = [(steady + m.target, m.writable) for m in (*places.moved, *places.copied)]
    areas += [(os.path.realpath(path), True) for path in writable]
    grants = [(path, kernel.WRITE) for path, is_writable in areas if is_writable]
    grants += [(path, kernel.WRITE) for path in (steady + SHARED_MEMORY, *_DEVICES)]
    readable = [path for top in (*shown, "/proc") for path in _less(top, masks)]
    grants += [(path, kernel.READ) for path in readable]
    carved = {path for mask in masks for path in _way_to(mask) if _zone(zones, path) == SHOWN}

    usual = [path for path, leads_to in real.items() if path == leads_to]
    names = {path: path for path in usual if any(within(path, each) for each in own)}
    names |= {steady + path: path for path in own} | {steady: ""}
    names |= {steady + (job.place or WORKSPACE): WORKSPACE}
    names |= {mount.source: mount.target for mount in lent}
    names |= {r: p for p, r in real.items() if not any(within(r, each) for each in usual)}
    tops = (*real, *own, *(m.target for m in lent), WORKSPACE, "/proc", *_DEVICES, *_DESCRIPTORS)
    laid_out = {top[:n] for top in tops for n in range(1, len(top) + 1) if top[n : n + 1] in "/"}
    deepest_first = sorted(names.items(), reverse=True)
    return Fence(zones, passages | carved, areas, deepest_first, grants, laid_out)


def _zone(zones: dict[str, int], path: str) -> int:
    while path not in zones and path != "/":
        path = os.path.dirname(path)
    return zones.get(path, HIDDEN)


def _way_to(path: str, links: int = 0) -> Iterator[str]:
    """The folders and links that the kernel passes to reach what a path leads to."""
    folder = "/"
    for name in filter(None, path.split("/")):
        yield folder
        folder = os.path.normpath(os.path.join(folder, name))
        if os.path.islink(folder) and links < MOST_LINKS and not within(folder, "/dev"):
            yield folder
            yield from _way_to(
                os.path.join(os.path.dirname(folder), os.readlink(folder)), links + 1
            )
            folder = os.path.realpath(folder)


def _less(top: str, masks: list[str]) -> Iterator[str]:
    """Landlock cannot take a right away below a folder, so it gets all that lies beside a mask."""
    if top in masks:
        return
    if not any(within(mask, top) for mask in masks):
        yield top
    elif os.access(top, os.R_OK):
        for name in os.listdir(top):
            yield from _less(f"{top}/{name}", masks)
