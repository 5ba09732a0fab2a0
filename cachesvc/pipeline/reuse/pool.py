"""Choose a workspace for a build, bring it to the Tree, and put it back afterwards."""

import contextlib
import os
import subprocess
import time
from collections.abc import Iterable, Iterator

from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.execute.stage import stage, staged_time_ns
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.reuse import StartEmpty, state
from cachesvc.pipeline.reuse.damage import stamps_of
from cachesvc.pipeline.reuse.state import State
from cachesvc.sandbox.view import build_owner
from cachesvc.source.tree import FOLDER, Change, Node, changes, parents
from cachesvc.store import disk, entries, kept
from cachesvc.store.blobs import Damaged
from cachesvc.store.kept import caches, workspaces
from cachesvc.store.kept.workspaces import RecordFiles, Workspace

PER_PROJECT = 4  # a choice: a debug and a release build in each of two worktrees


class Lease:
    """A claimed workspace. `state` is None while what it holds is unknown."""

    def __init__(self, context: Context, call: Call, plan: Plan, workspace: Workspace) -> None:
        self.context, self.call, self.plan, self.workspace = context, call, plan, workspace
        self.state: State | None = None
        self.edits: list[Change] = []  # from the Tree that it holds to the one to build
        self.record: RecordFiles | None = None  # of the build that it holds, if a Patch can use it
        self.source_bytes = self.emptied_ns = 0
        self.is_new_copy = False  # every source in it was copied for this request
        is_usable = not context.rights.pushing  # no signature vouches for what it holds
        # Other users may get this clean build, so it takes not even the copy of the sources.
        is_usable = is_usable and not (call.lineage and call.request.clean)
        if is_usable and workspace.previous and _is_owned(workspace.contents, plan):
            with contextlib.suppress(Damaged):
                load = entries.listing_loader(context.store)
                self.edits = list(changes(workspace.previous.tree, plan.tree, load))
                self.state = state.load(workspace)
        if self.state:
            self.source_bytes, self.emptied_ns = self.state.source_bytes, self.state.emptied_ns
            if call.lineage:
                call.lineage.use_folder(workspace)

    @property
    def has_same_action(self) -> bool:
        previous = self.workspace.previous
        return previous is not None and previous.action == self.plan.setting

    def require_intact(self) -> None:
        if self.state and self.state.stamps != stamps_of(
            self.workspace.contents, self.state.trusted
        ):
            raise StartEmpty("a file that the last build made is damaged")

    def update(self, unmade: Iterable[str], retimed: Iterable[str] = ()) -> None:
        """Apply the edits, and undo what builds did to these paths and to these folders' times."""
        assert self.state
        before, self.state = self.state, None
        tree, edited = self.plan.tree, {change.path for change in self.edits}
        restaged, gone = [], set[str]()
        for path in sorted(unmade):
            if gone.isdisjoint(parents(path)):
                disk.remove(f"{self.workspace.contents}/{path}")
                gone.add(path)
            if path not in edited and (node := tree.find(path)):
                restaged.append(Change(path, None, node))
        if self.source_bytes < 0 or any(old and old.kind == FOLDER for _, old, _ in self.edits):
            self.source_bytes = -1  # measured when it is put back
        else:
            self.source_bytes += sum(_bytes(new) - _bytes(old) for _, old, new in self.edits)
        edits, self.edits = self.edits, []
        stage(self.call, self.plan, self.workspace.contents, [*edits, *restaged])
        # A folder's time gets into archives, and into make's decisions.
        around = {change.path.rpartition("/")[0] for change in (*edits, *restaged)}
        for path in (around - before.differences.retimed).union(retimed):
            if (node := tree.find(path)) and node.kind == FOLDER:
                os.utime(f"{self.workspace.contents}/{path}", ns=(staged_time_ns(node),) * 2)

    def freshen(self, paths: Iterable[str]) -> None:
        for path in paths:
            os.utime(f"{self.workspace.contents}/{path}", follow_symlinks=False)

    def clear_scratch(self) -> None:
        """Leave nothing in /tmp or the home folder."""
        disk.remove(self.workspace.scratch)
        os.mkdir(self.workspace.scratch)

    def make_empty(self) -> None:
        """Leave the sources alone in it, copying only those that it lacks."""
        workspace, tree = self.workspace, self.plan.tree
        self.clear_scratch()
        self.emptied_ns = time.time_ns()
        if self.state:
            found = self.state.differences
            self.update(found.unmade, found.retimed)
            return
        self.call.observer.progress("stage", f"Copying {tree.file_count:,} files")
        disk.remove(workspace.contents)
        self.is_new_copy = True
        everything = [Change("", None, tree.find("")), *changes(None, tree, str.encode)]
        self.edits, self.source_bytes = [], sum(_bytes(change.new) for change in everything)
        stage(self.call, self.plan, workspace.contents, everything)

    def put_back(self) -> None:
        """Keep it for the next build, if what it holds is known."""
        plan, workspace, store = self.plan, self.workspace, self.context.store
        if self.state is None or not self.context.rights.trusts_build:
            return
        found = self.state.differences
        made = sum(map(disk.blocks, found.made.values())) + disk.BLOCK * len(found.extras)
        if self.source_bytes < 0:
            self.source_bytes = max(0, disk.usage(workspace.contents) - made)
        stamps = stamps_of(workspace.contents, self.state.trusted)
        state.save(
            workspace,
            self.state._replace(
                source_bytes=self.source_bytes, emptied_ns=self.emptied_ns, stamps=stamps
            ),
        )
        workspace.save_record(self.record)
        if self.call.lineage:
            self.call.lineage.leave_in(workspace)
        own = sum(disk.usage(e.path) for e in os.scandir(workspace.folder) if e.name != "work")
        store.index.update(lambda txn: entries.put_tree(txn, plan.tree))
        root = plan.project.checkout
        earlier = workspace.previous.roots if workspace.previous else ()
        workspace.keep(
            plan.project.identity,
            plan.setting,
            plan.tree.digest,
            self.source_bytes + made + own + disk.BLOCK,
            (root, *(each for each in earlier if each != root))[:PER_PROJECT],
        )
        for surplus in workspaces.of_project(store, plan.project.identity)[PER_PROJECT:]:
            kept.discard(store, surplus.name)
        caches.discard_surplus(store, plan.project.identity)


@contextlib.contextmanager
def claim(context: Context, call: Call, plan: Plan) -> Iterator[Lease]:
    """One of the same Action if possible, and among those this checkout's own."""
    root = plan.project.checkout
    is_kept = context.rights.trusts_build  # else it would use up one that is
    pool = workspaces.of_project(context.store, plan.project.identity) if is_kept else []
    alike = [each for each in pool if each.action == plan.setting]
    alike.sort(key=lambda each: each.roots[0] != root)
    is_full = len(pool) >= PER_PROJECT
    with contextlib.ExitStack() as stack:
        # In a full pool the oldest gives way, and its copy of the sources is still of use.
        candidates = alike + pool[::-1] if is_full else alike
        workspace = stack.enter_context(workspaces.claim(context.store, candidates))
        previous = workspace.previous
        if previous and root in previous.roots[1:] and not is_full:
            # Two worktrees keep taking it from each other, so each gets its own from here on.
            original = workspace
            workspace = stack.enter_context(workspaces.claim(context.store, []))
            _copy(original, workspace, previous)
        yield Lease(context, call, plan, workspace)


def _copy(original: Workspace, copy: Workspace, record: kept.Record) -> None:
    arguments = ["/bin/cp", "-a", "--reflink=auto", f"{original.folder}/.", copy.folder]
    if subprocess.run(arguments, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0:
        copy.previous = record._replace(roots=())
        known = state.load(copy)
        if known and known.stamps == stamps_of(original.contents, known.trusted):
            stamps = stamps_of(copy.contents, known.trusted)
            state.save(copy, known._replace(stamps=stamps))
    original.keep(record.project, record.action, record.tree, record.size, record.roots[:1])


def _is_owned(folder: str, plan: Plan) -> bool:
    """Root's builds are another user's in one sandbox, and root's own in the next."""
    uid, _ = build_owner(plan.runs_in) or (os.geteuid(), 0)
    return os.path.isdir(folder) and os.stat(folder).st_uid == uid


def _bytes(node: Node | None) -> int:
    if node is None:
        return 0
    return disk.BLOCK if node.kind == FOLDER else disk.blocks(node.size)
