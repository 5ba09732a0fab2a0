"""Look up: find an Entry whose Observations hold, or say why there is none.

The comparison that rejects the nearest Entry is also the reason for the miss.
"""

import contextlib
import os
from collections.abc import Mapping

from cachesvc.model.result import Cache, MissReason, Tier
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.lookup.observations import Question
from cachesvc.pipeline.lookup.placement import is_safe_link, is_safe_path
from cachesvc.pipeline.lookup.reasons import (
    Difference,
    Miss,
    changed_files,
    changed_on_host,
    explained,
    nearest_of,
    new_action,
)
from cachesvc.pipeline.plan import Plan
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.source.tree import LINK, Node
from cachesvc.store import entries
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Entry, Product

# Choices. Fewer Observations than fit in this many bytes are compared in about a millisecond.
_LARGE_BYTES = 20_000
_MOST_SUSPECTS = 50


def look_up(context: Context, plan: Plan, near: list[Entry] | None = None) -> Product | Miss:
    """After a miss, `near` has Entries whose builds most likely asked for what this one will."""
    store, checker = context.store, Checker(context, plan)
    action, project = plan.action_digest, plan.project.identity
    # First the Entries of this very Tree, then recent ones of the Action: this project's, and
    # those of any other, which may be a clone of it.
    lists = [(0, entries.by_key(key)) for key in plan.keys]
    lists += (1, entries.by_action(action, project)), (2, entries.by_action(action))
    tried: set[str] = set()
    rejected: list[Difference] = []
    lost: MissReason | None = None
    trusted = context.settings.remote.trusted_keys
    for stage, list_key in lists:
        for name, entry in entries.listed(store, list_key).items():
            if name in tried:
                continue
            tried.add(name)
            try:
                if entry is None:
                    if store.index.has(entries.ENTRY + name):
                        raise Damaged(name)
                    lost = lost or ("evicted" if stage == 0 else None)
                    continue
                if entry.producer and entry.producer.signer not in trusted:
                    continue
                if stage and rejected and _is_no_nearer(context, checker, entry, rejected):
                    continue
                difference = _compare(context, plan, checker, entry, same_tree=stage == 0)
                if not difference.distance:
                    return placeable(entries.product_of(store, entry))
                if stage < 2:
                    rejected.append(difference)
            except Damaged:
                entries.remove(store, [name])
                lost = "damaged" if stage == 0 else lost
    nearest = nearest_of(rejected)
    if near is not None:
        near += filter(None, entries.listed(store, entries.by_plain_key(plan.key)).values())
        near += [nearest.entry] if nearest else []
    if lost and not (nearest and nearest.inside == []):
        return Miss(lost)
    if nearest:
        with contextlib.suppress(Damaged):
            nearest = nearest._replace(outside=checker.changed_since(nearest.entry.outside))
        on_host = changed_on_host(context, plan, nearest)
        return explained(nearest, changed_files(context, plan, nearest), on_host)
    return Miss("damaged") if store.index.was_reset() else new_action(context, plan)


def look_up_whole(context: Context, plan: Plan, near: list[Entry] | None = None) -> Product | Miss:
    """A look-up that also reads every output, as a restore would."""
    found = look_up(context, plan, near)
    if isinstance(found, Product) and not all(map(context.store.blobs.is_sound, found.blobs())):
        return Miss("damaged")
    return found


def is_outdated(context: Context, plan: Plan, product: Product) -> bool:
    """An earlier release left the container's folder in outputs, and libtool's wrappers out.

    It also ran interpreters without the caller's search paths.
    """
    entry, details = product
    if details.asked is not None:
        return False
    if plan.search_paths:
        with contextlib.suppress(Damaged):
            outside = observations.get(context.store, entry.outside)
            if plan.search_paths.keys() & observations.search_paths_in(outside):
                return True
    verdict = context.stamps.recall("outdated", entry.details)
    if verdict is None:
        import mmap

        def names_folder(node: Node) -> bool:
            with (
                open(context.store.blobs.path(node.content), "rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                return data.find(WORKSPACE.encode()) >= 0

        files = [node for node in details.outputs.values() if node.is_file and node.size]
        try:
            is_old = any("/.libs/" in f"/{p}" for p in details.outputs) or any(
                map(names_folder, files)
            )
        except (OSError, ValueError):  # not pulled yet, or damaged
            return False
        context.stamps.learn("outdated", entry.details, b"", verdict := b"%d" % is_old)
    return verdict == b"1"


def hit_on(plan: Plan, entry: Entry, tier: Tier) -> Cache:
    producer, commit = entry.producer[:2] if entry.producer else (None, None)
    return Cache("hit", key=plan.key, tier=tier, producer=producer, commit=commit)


def placeable(product: Product) -> Product:
    check_outputs(product.details.outputs)
    return product


def check_outputs(outputs: Mapping[str, Node]) -> None:
    """No build could have stored such outputs, so an Entry that holds one was tampered with."""
    for path, node in outputs.items():
        is_link = node.kind == LINK and is_safe_link(path, node.content)
        if not (is_safe_path(path) and (node.is_file or is_link)):
            raise Damaged(f"{path!r} cannot be an output")


def _is_no_nearer(
    context: Context, checker: Checker, entry: Entry, rejected: list[Difference]
) -> bool:
    """An older Entry mostly differs in the very file that has just been edited."""
    from cachesvc.pipeline.lookup.shortcuts import changed_among

    nearest = min(rejected, key=lambda each: each.distance)
    suspects = (nearest.inside or [])[:_MOST_SUSPECTS]
    return len(changed_among(context.store, checker, entry, suspects)) >= nearest.distance


def _is_large(context: Context, entry: Entry) -> bool:
    with contextlib.suppress(OSError):
        return os.path.getsize(context.store.blobs.path(entry.inside)) > _LARGE_BYTES
    return False


def _compare(
    context: Context, plan: Plan, checker: Checker, entry: Entry, *, same_tree: bool
) -> Difference:
    inside: list[Question] | None = []
    if not same_tree and entry.traced and _is_large(context, entry):
        from cachesvc.pipeline.lookup.shortcuts import changed_by_edits

        inside = changed_by_edits(context.store, checker, entry, plan.tree)
    if not (same_tree or inside):
        inside = changed_inside(context, plan, checker, entry)
    # The host is examined only where it decides, and later for the nearest Entry.
    return Difference(entry, inside, checker.changed_since(entry.outside) if inside == [] else [])


def changed_inside(
    context: Context, plan: Plan, checker: Checker, entry: Entry
) -> list[Question] | None:
    if entry.key in plan.keys:
        return []
    return (
        checker.changed_inside(observations.get(context.store, entry.inside))
        if entry.traced
        else None
    )
