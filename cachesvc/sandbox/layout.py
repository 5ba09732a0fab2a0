"""Lays out a container's file system, as options for bwrap."""

import os
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.sandbox.images import entry
from cachesvc.sandbox.images.parts import parts_of
from cachesvc.sandbox.job import Job
from cachesvc.sandbox.spec import HOME, WORKSPACE, Mount
from cachesvc.sandbox.view import (
    PRIVATE_PATHS,
    SYSTEM_PATHS,
    build_owner,
    made_up_files,
    shows,
    within,
)


class _Layer(NamedTuple):
    target: str
    options: tuple[str, ...]


def options(job: Job) -> list[str]:
    """The options that show the system, the job's folders and its mounts, less what is hidden."""
    hidden = hidden_from(job)
    own = (
        Mount(os.path.abspath(job.workspace), WORKSPACE, not job.read_only),
        Mount(os.path.abspath(f"{job.scratch}/tmp"), "/tmp", True),
        Mount(os.path.abspath(f"{job.scratch}/home"), HOME, True),
    )
    mounts = needed(job)
    links, system = _image(job, mounts) if job.root else _system()
    masks = _masks(mounts if job.root else (*system, *mounts), (*hidden, *_sockets(mounts)))
    if job.place:
        masks = [mask for mask in masks if not within(mask.target, job.place)]
        mounts += (own[0]._replace(target=job.place),)
    pins = _pins(own, mounts, build_owner(job.kind))
    shown = (_link(mount, mounts, hidden, bool(job.root)) or _bind(mount) for mount in mounts)
    layers = [*links, *map(_bind, (*system, *own, *pins)), *shown, *masks]
    layers += _parents(layers)
    # Parents come first. The sort is stable, so a mask covers a mount at the same path.
    layers.sort(key=lambda layer: layer.target.count("/"))
    sealed = [mask.target for mask in masks if mask.options[0] == "--tmpfs"]
    return [
        *("--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm"),
        *(word for layer in layers for word in (*layer.options, layer.target)),
        *(word for path in (*sealed, "/proc", "/dev", "/") for word in ("--remount-ro", path)),
    ]


def covered(job: Job) -> dict[str, bool]:
    """For an engine: the places in the job's mounts that must be hidden, True for a folder."""
    for mount in job.mounts:
        _check(mount)
    masks = _masks(job.mounts, hidden_from(job))
    return {mask.target: mask.options[0] == "--tmpfs" for mask in masks}


def hidden_from(job: Job) -> tuple[str, ...]:
    return tuple(sorted({os.path.realpath(path) for path in job.hidden} - set(SYSTEM_PATHS)))


def _sockets(mounts: tuple[Mount, ...]) -> set[str]:
    """Where the host's servers listen. A read-only mount would not keep a build from them."""
    if not any(mount.source == mount.target for mount in mounts):
        return set()
    with open("/proc/net/unix", "rb") as table:
        rows = (os.fsdecode(line).rstrip("\n").split(None, 7) for line in table)
        paths = {row[7] for row in rows if row[7:] and row[7].startswith("/")}
    named = {os.path.realpath(path) for path in paths}
    return {
        path
        for path in named
        if any(m.source == m.target and within(path, os.path.realpath(m.source)) for m in mounts)
    }


def _bind(mount: Mount) -> _Layer:
    return _Layer(mount.target, ("--bind" if mount.writable else "--ro-bind", mount.source))


def _link(
    mount: Mount, mounts: tuple[Mount, ...], hidden: tuple[str, ...], in_image: bool
) -> _Layer | None:
    """A link into a package stays one, as Node finds a program's files by its real path."""
    if mount.source != mount.target or not os.path.islink(mount.source):
        return None
    real = os.path.realpath(mount.source)
    stays = "/node_modules/" in real and os.path.isfile(real) and shows(real, mounts, hidden)
    return _Layer(mount.target, ("--symlink", real)) if stays and not in_image else None


def _parents(layers: list[_Layer]) -> list[_Layer]:
    """The folders that lead to the layers. Left to bwrap, they may be closed to the build."""
    targets = {layer.target for layer in layers}
    parents = {path[:n] for path in targets for n in range(1, len(path)) if path[n] == "/"}
    return [_Layer(path, ("--perms", "0755", "--dir")) for path in sorted(parents - targets)]


def _system() -> tuple[list[_Layer], list[Mount]]:
    links, mounts = [], []
    for path in filter(os.path.exists, SYSTEM_PATHS):
        if os.path.islink(path) and within(real := os.path.realpath(path), "/usr"):
            links.append(_Layer(path, ("--symlink", os.path.relpath(real, os.path.dirname(path)))))
        else:
            mounts.append(Mount(path, path))
    return links, mounts


def _image(job: Job, mounts: tuple[Mount, ...]) -> tuple[list[_Layer], list[Mount]]:
    targets = {mount.target: os.path.isdir(mount.source) for mount in mounts}
    targets |= dict.fromkeys(PRIVATE_PATHS, True) | dict.fromkeys(made_up_files(), False)
    links, parts = parts_of(job.root, targets)
    parts += entry.mounts() if build_owner(job.kind) else []
    return [_Layer(path, ("--symlink", text)) for path, text in links.items()], parts


def needed(job: Job) -> tuple[Mount, ...]:
    """The mounts, less those that show nothing new: bwrap cannot mount over a link."""
    hidden, in_image = hidden_from(job), bool(job.root)
    found: tuple[Mount, ...] = ()
    for mount in sorted(job.mounts, key=lambda mount: len(mount.target)):
        _check(mount)
        plain = mount.source == mount.target and not mount.writable
        in_writable = any(m.writable and within(mount.target, m.target) for m in found)
        if not plain or in_writable or not shows(mount.target, found, hidden, in_image):
            found += (mount._replace(source=os.path.abspath(mount.source)),)
    return found


def _check(mount: Mount) -> None:
    if not os.path.exists(mount.source):
        raise _refusal(mount, "it does not exist")
    if not os.path.isabs(mount.target) or os.path.normpath(mount.target) != mount.target:
        raise _refusal(mount, f"{mount.target} is not a plain absolute path")
    for path in (*PRIVATE_PATHS, "/etc"):
        if within(path, mount.target):
            raise _refusal(mount, f"it would cover the container's own {path}")


def _refusal(mount: Mount, reason: str) -> CachesvcError:
    return CachesvcError(
        "bad_mount",
        f"Cannot mount {mount.source}: {reason}.",
        hint="Mount just the file or folder that the build needs, by its real path.",
        fixable=False,
    )


def _masks(mounts: tuple[Mount, ...], hidden: tuple[str, ...]) -> list[_Layer]:
    masks: dict[str, _Layer] = {}
    for mount in mounts:
        source = os.path.realpath(mount.source)
        below = [path for path in hidden if within(path, source) and os.path.exists(path)]
        for path in below:
            if not any(other != path and within(path, other) for other in below):
                target = mount.target + path[len(source) :]
                cover = ("--tmpfs",) if os.path.isdir(path) else ("--ro-bind", "/dev/null")
                masks[target] = _Layer(target, cover)
    return list(masks.values())


def _pins(
    own: tuple[Mount, ...], mounts: tuple[Mount, ...], owner: tuple[int, int] | None
) -> list[Mount]:
    """Binds, each onto itself, the writable folders that lead to a mount.

    A mount point cannot be renamed. Otherwise one step could swap such a folder for a link, and
    bwrap would follow it with the caller's rights while it sets up the next.
    """
    pins: dict[str, Mount] = {}
    for mount in mounts:
        above = [m for m in (*own, *mounts) if within(os.path.dirname(mount.target), m.target)]
        base = max(above, key=lambda m: len(m.target), default=None)
        if base is None or not base.writable:
            continue
        source, target = base.source, base.target
        for name in mount.target[len(target) + 1 :].split("/"):
            source, target = f"{source}/{name}", f"{target}/{name}"
            if os.path.islink(source):
                raise _refusal(mount, f"{target} is a link in the container")
            if target != mount.target:
                make_folder(source, owner)
                pins[target] = Mount(source, target, True)
    return list(pins.values())


def make_folder(path: str, owner: tuple[int, int] | None) -> None:
    """Makes a folder, if it is missing, that the build can write to."""
    if not os.path.isdir(path):
        os.makedirs(path, exist_ok=True)
        os.chmod(path, 0o755)
    if owner:
        os.chown(path, *owner, follow_symlinks=False)
