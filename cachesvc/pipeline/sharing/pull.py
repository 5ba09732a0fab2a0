"""Look up in the remote, and bring a shared Entry into the store. A remote never fails a build."""

import contextlib
import json
from collections.abc import Iterator

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Call, Cancelled, Context
from cachesvc.pipeline.lookup import observations, reasons, search
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.lookup.reasons import Miss
from cachesvc.pipeline.notes import wording
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.sharing import pause
from cachesvc.remote import blobs, keys
from cachesvc.remote import entries as shared_entries
from cachesvc.remote.bucket import Abandoned, Bucket, Unreachable
from cachesvc.remote.entries import Shared
from cachesvc.source.digest import encode, name_for
from cachesvc.store import counters, entries
from cachesvc.store.asked import Asked
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Entry, Product


def pull(
    context: Context, call: Call, plan: Plan, miss: Miss, notes: list[str], near: list[Entry]
) -> Product | Miss:
    """`miss` is the store's own verdict. A dry run downloads no output and stores no Entry.

    `near` is as for `search.look_up`.
    """
    settings = context.settings.remote
    bucket = Bucket(
        settings.url or "", settings.timeout, call.cancel, writes=False, token=settings.token
    )
    try:
        keys.check_trusted(settings.trusted_keys)
        with counted(context, plan, bucket):
            remote = Search(context, plan, bucket, settings.trusted_keys)
            if found := remote.match():
                return _take(context, call, plan, bucket, found)
            near += remote.near() if plan.asked == Asked() else ()
            notes += remote.faults
            # After an edit, it goes without saying that nobody else has built this.
            other = None if miss.reason == "input_changed" else remote.nearest()
    except CachesvcError as error:
        notes.append(f"The remote was not used. {error} {error.problem.hint or ''}".strip())
        return miss
    except (Unreachable, Damaged) as error:
        notes.append(pause.begin(context, str(error)))
        return miss
    if other and other.reason not in ("new", "input_changed"):
        notes.append(f"The remote's nearest Entry does not fit: {wording.cause(*other)}.")
    return other if other and miss.reason == "new" else miss


def lists_of(plan: Plan) -> tuple[str, ...]:
    """Nearest first. A project has no name that all machines share; its top folders stand in."""
    plan = plan.plain
    project, action = name_for(*sorted(plan.tree.folders)), plan.action_digest
    return (
        f"key-{plan.key}",
        f"action-{name_for(action, project)}",
        f"action-{action}",
        f"project-{project}",
    )


@contextlib.contextmanager
def counted(context: Context, plan: Plan, bucket: Bucket) -> Iterator[None]:
    """Keeps garbage collection from what is moved meanwhile, and counts its bytes."""
    project = plan.project.identity
    try:
        with context.store.writers().held(shared=True):
            yield
    except Abandoned:
        raise Cancelled from None
    finally:
        moved = {"pulled_bytes": bucket.received, "pushed_bytes": bucket.sent}
        context.store.index.update(lambda txn: counters.add(txn, project, moved))


class Search:
    """Both stages of the look-up, with every Observation checked on this machine."""

    def __init__(
        self, context: Context, plan: Plan, bucket: Bucket, trusted: tuple[str, ...]
    ) -> None:
        self.faults: dict[str, None] = {}  # notes on the Entries that were passed over
        self._context, self._plan, self._bucket, self._trusted = context, plan, bucket, trusted
        self._checker = Checker(context, plan)
        self._rejected: list[reasons.Difference] = []
        self._near: list[Shared] = []
        of_engine = [f"key-{key}" for key in plan.keys[1:]]
        self._lists = shared_entries.listed(bucket, (*lists_of(plan), *of_engine))
        if of_engine:
            self._lists[0] += self._lists.pop()

    def match(self) -> Shared | None:
        plan, (of_key, of_project, of_action, _) = self._plan, self._lists
        recent = [name for name in dict.fromkeys(of_project + of_action) if name not in of_key]
        for names in (of_key, recent):
            found = self._read(names)
            self._near += (e for e in found if e.entry.name in of_key or e.entry.name in of_project)
            found = [
                e for e in found if e.entry.action == plan.action_digest or e.entry.key in plan.keys
            ]
            self._fetch([each for each in found if each.entry.key not in plan.keys], "inside")
            for shared in found:
                entry = shared.entry
                try:
                    inside = search.changed_inside(self._context, plan, self._checker, entry)
                    outside = []
                    if inside == []:
                        self._download(shared.sized(entry.outside))
                        outside = self._checker.changed_since(entry.outside)
                except Damaged as error:
                    self._pass_over(error)
                    continue
                if inside == [] and not outside:
                    return shared
                if entry.name in of_key or entry.name in of_project:
                    self._rejected.append(reasons.Difference(entry, inside, outside))
        return None

    def near(self) -> list[Entry]:
        """With its Details downloaded."""
        self._fetch(self._near[:1], "details")
        return [each.entry for each in self._near[:1]]

    def nearest(self) -> Miss | None:
        """Why no Entry matched."""
        if nearest := reasons.nearest_of(filter(self._is_akin, self._rejected)):
            return reasons.explained(nearest)
        found = [e for e in self._read(self._lists[-1]) if e.entry.tree == self._plan.tree.digest]
        self._fetch(found, "action")
        actions = []
        for shared in found:
            with contextlib.suppress(Damaged):
                actions.append(json.loads(self._context.store.blobs.get(shared.entry.action))[1])
        return reasons.other_action(actions, self._plan.action) if actions else None

    def _is_akin(self, rejected: reasons.Difference) -> bool:
        """Many projects have the same top folders. One whose sources are mostly not here is
        another, and the miss must not be blamed on its files."""
        if not rejected.inside:
            return True
        tree, answers = (
            self._plan.tree,
            observations.get(self._context.store, rejected.entry.inside),
        )
        are_here = [
            tree.find(path) is not None
            for (aspect, path), answer in answers.items()
            if path and aspect == observations.CONTENT and answer != observations.ABSENT
        ]
        return sum(are_here) * 2 > len(are_here) or not are_here

    def _read(self, names: list[str]) -> list[Shared]:
        def read(name: str) -> Shared | None:
            try:
                return shared_entries.get(self._bucket, name, self._trusted)
            except keys.Untrusted as signer:
                self._pass_over(f"its key, {signer}, is not among your trusted keys")
            except Damaged as error:
                self._pass_over(error)
            return None

        return [each for each in self._bucket.each(read, names) if each]

    def _fetch(self, found: list[Shared], field: str) -> None:
        """One Blob of each, together. Whichever is damaged is then missing from the store."""
        sizes = {(digest := getattr(each.entry, field)): each.sizes[digest] for each in found}
        try:
            self._download(sizes)
        except Damaged:
            for digest, size in sizes.items():
                with contextlib.suppress(Damaged):
                    self._download({digest: size})

    def _download(self, sizes: dict[str, int]) -> None:
        blobs.download(self._bucket, self._context.store.blobs, sizes)

    def _pass_over(self, why: object) -> None:
        self.faults[f"A shared Entry was passed over: {why}."] = None


def output_sizes(product: Product) -> dict[str, int]:
    return {node.content: node.size for node in product.details.outputs.values() if node.is_file}


def _take(context: Context, call: Call, plan: Plan, bucket: Bucket, shared: Shared) -> Product:
    store = context.store
    if not call.request.dry_run:
        context.analyzer.start()
        call.observer.progress("pull", "Downloading the outputs")
    product = read_product(context, bucket, shared)
    # Its Observations hold for this Tree, so it is this Key's as much as the producer's.
    entry = product.entry._replace(
        key=plan.key,
        action=plan.action_digest,
        tree=plan.tree.digest,
        project=plan.project.identity,
    )
    if not call.request.dry_run:
        with shared_entries.in_use(bucket, shared.entry.name):
            blobs.download(bucket, store.blobs, output_sizes(product))
            entries.publish(store, entry, encode(plan.action._asdict()), plan.tree, plan.plain.key)
    return product._replace(entry=entry)


def read_product(context: Context, bucket: Bucket, shared: Shared) -> Product:
    blobs.download(bucket, context.store.blobs, shared.sized(*shared.entry.blobs))
    return search.placeable(entries.product_of(context.store, shared.entry))
