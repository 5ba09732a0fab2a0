"""Put on a Bill the packages of a Build's lockfiles, as those were when it ran."""

import contextlib
import os

from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes.wording import some
from cachesvc.service.reports.files.subjects import action_of
from cachesvc.service.sbom.bill import Bill, package
from cachesvc.source.digest import read_file
from cachesvc.store import lockfiles
from cachesvc.store.blobs import Damaged
from cachesvc.store.history import Record
from toolchains.locked import Lock
from toolchains.lockfiles import locks_among

_LARGEST = 64 << 20  # as for any source that the ecosystems read


def add(bill: Bill, root: str, context: Context, record: Record) -> None:
    if not record.lockfiles:
        if fetched := action_of(context, record).get("dependencies"):
            bill.notes.append(
                f"The build got packages from {some([*fetched], 3)}, but no lockfile of it is "
                "known, so only those that its artifacts name are listed."
            )
        return
    try:
        listed = lockfiles.get(context.store.blobs, record.lockfiles)
    except Damaged:
        bill.notes.append("No locked packages are listed: the lockfiles were evicted. Build again.")
        return
    files = {
        path: _content(context, os.path.join(record.build.root, path), digest)
        for path, digest in listed.items()
    }
    if lost := [path for path, data in files.items() if data is None]:
        bill.notes.append(
            f"No locked packages are listed: {some(lost, 3)} changed since the build, and its copy "
            f"was evicted, or it is larger than {_LARGEST >> 20} MiB. Build again."
        )
        return
    for path, lock in locks_among({path: data or b"" for path, data in files.items()}):
        if isinstance(lock, str):
            cure = "Have a recent version of its tool write it anew, and build again."
            bill.notes.append(f"The packages of {path} are not listed: {lock}. {cure}")
        else:
            _add_lock(bill, root, path, lock)


def _content(context: Context, in_checkout: str, digest: str) -> bytes | None:
    for path in (context.store.blobs.path(digest), in_checkout):
        chunks: list[bytes] = []
        with contextlib.suppress(OSError):
            if (
                os.path.getsize(path) <= _LARGEST
                and read_file(path, chunks.append).digest == digest
            ):
                return b"".join(chunks)
    return None


def _add_lock(bill: Bill, root: str, path: str, lock: Lock) -> None:
    refs = {}
    for key, each in lock.items():
        origin = {"vcs_url": each.repository} if each.repository else {}
        component = package(each.type, each.name, each.version, **origin)._replace(
            scope="excluded" if each.is_for_development else "required",
            hashes=frozenset(each.hashes),
            facts=frozenset([("lockfile", path)]),
        )
        refs[key] = bill.provide(component)
    for key, each in lock.items():
        if each.is_direct:
            bill.link(root, refs[key])
        for needed in refs.keys() & each.needs:
            bill.link(refs[key], refs[needed])
