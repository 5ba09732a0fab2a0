"""Lend git's objects to a build that may have only those which its view leads to.

They are packed in layers. A layer holds what its tips reach and the earlier layers' tips do not, so
its name can be made of those, and one that is kept needs no check. The first layers end at
ancestors of HEAD that change ever more rarely, so a commit packs little. Then come the tags, and
last whatever else the view names.

Lending the repository's own packs would also show stashes and all that was ever staged. Finding out
whether it has any such object takes a walk of the whole history.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from tempfile import TemporaryFile

from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Observer
from cachesvc.pipeline.context import PAUSE_SECONDS, Call, Context, SourceChanged
from cachesvc.pipeline.plan import GitView, Plan
from cachesvc.pipeline.resolve.repository import Repository
from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.view import shows
from cachesvc.source import git
from cachesvc.source.digest import name_for
from cachesvc.store import kept
from cachesvc.store.blobs import Damaged
from cachesvc.store.kept.dependencies import Dependencies, share

# A choice: the whole history is packed once in 4,096 commits, and most commits pack fewer than 16.
_STRIDES = (4096, 256, 16)
_MOST_LAYERS = 24  # for each repository; a choice: those of a few worktrees
_KEPT_AS = " (git)"  # follows the repository's path, in the place of a project

_Shared = Callable[[str, Callable[[Dependencies], None]], Dependencies]


@contextlib.contextmanager
def lending(context: Context, call: Call, plan: Plan) -> Iterator[Plan]:
    """The Plan with all the mounts that its views need. They are safe from eviction meanwhile."""
    with _sharing(context, call.pause) as shared:
        mounts = list(plan.given.lent)
        for view in plan.given.views:
            if view.tips:
                mounts += _packs(context, call.observer, view, shared)
            if view.above:
                mounts += _way_in(plan, view.above, shared)
        yield plan._replace(given=plan.given._replace(lent=tuple(mounts)))


@contextlib.contextmanager
def packed(context: Context, observer: Observer, view: GitView) -> Iterator[list[Mount]]:
    """The packs of one view, for a caller that copies them."""
    with _sharing(context, partial(time.sleep, PAUSE_SECONDS)) as shared:
        yield _packs(context, observer, view, shared)


@contextlib.contextmanager
def _sharing(context: Context, pause: Callable[[], None]) -> Iterator[_Shared]:
    with contextlib.ExitStack() as stack:
        yield lambda name, fill: stack.enter_context(share(context.store, name, fill, pause))


def _way_in(plan: Plan, top: str, shared: _Shared) -> list[Mount]:
    """Leads from the repository's top to the view. The build's user does not own that folder."""

    inner = os.path.relpath(plan.action.place, top)
    texts = {"pointer": f"gitdir: {inner}/.git\n", "config": "[safe]\ndirectory = *\n"}

    def fill(place: Dependencies) -> None:
        for name, text in texts.items():
            with open(f"{place.folder}/{name}", "w") as file:
                file.write(text)
                os.fchmod(file.fileno(), 0o444)
        place.keep(_KEPT_AS, "git")

    if shows(top, plan.mounts, plan.hidden):  # its real .git is there, masked
        return []
    folder = shared(name_for(*texts.values()), fill).folder
    return [Mount(f"{folder}/pointer", f"{top}/.git"), Mount(f"{folder}/config", "/etc/gitconfig")]


def _packs(context: Context, observer: Observer, view: GitView, shared: _Shared) -> list[Mount]:
    common, named = git.common_folder(view.checkout), bytearray()
    try:
        context.store.blobs.stream(view.tips, named.extend)
    except Damaged as error:
        raise SourceChanged("git's data") from error
    tags, others = (line.split() for line in named.decode().split("\n"))
    basis, project = _basis(common), common + _KEPT_AS
    mounts, earlier = dict[str, Mount](), set[str]()
    for layer in (*([each] for each in _ancestors(context, view, basis)), tags, others):
        if tips := sorted({*layer} - earlier):
            revisions = "".join(f"{each}\n" for each in (*tips, *sorted(f"^{e}" for e in earlier)))
            fill = partial(_pack, context, observer, view, revisions, project)
            folder = shared(name_for(basis, revisions), fill).contents + "/pack"
            for name in os.listdir(folder):
                mounts[name] = Mount(f"{folder}/{name}", f"{view.objects}/pack/{name}")
            earlier.update(tips)
    layers = [each for each in kept.idle(context.store) if each.project.startswith(project)]
    for surplus in layers[_MOST_LAYERS:]:
        kept.discard(context.store, surplus.name)
    return list(mounts.values())


def _basis(common: str) -> str:
    """What a commit reaches also depends on how much a shallow or partial clone has fetched."""
    fetched = sorted(n for n in os.listdir(f"{common}/objects/pack") if n.endswith(".promisor"))
    return name_for(common, git.shallow_commits(common), *fetched)


def _ancestors(context: Context, view: GitView, basis: str) -> Sequence[str]:
    """Oldest first. They are counted from the root, so that later commits have the same."""
    if not view.head:
        return ()
    known, *found = (context.stamps.recall("layers", basis) or b"-").decode().split()
    if known != view.head:
        listing = "--no-replace-objects", "rev-list", "--first-parent", "--reverse", view.head, "--"
        line = Repository(context, view.checkout).git(*listing).split()
        found = [line[(len(line) - 1) // stride * stride] for stride in _STRIDES]
        context.stamps.learn("layers", basis, b"", " ".join((view.head, *found)).encode())
    return found


def _pack(
    context: Context,
    observer: Observer,
    view: GitView,
    revisions: str,
    project: str,
    place: Dependencies,
) -> None:
    objects = f"{git.common_folder(view.checkout)}/objects"
    repository = Repository(context, view.checkout)
    if not repository.is_trusted:
        _refuse_links(objects)
    observer.progress("stage", "Packing git's history")
    repository.write_objects_to(place.contents, objects)
    # pack-objects can walk by itself, but not past a tree that a partial clone lacks.
    walk = "--no-replace-objects", "rev-list", "--objects", "--missing=allow-promisor", "--stdin"
    pack = "pack-objects", "--quiet", "--non-empty", "--delta-base-offset"
    with (
        TemporaryFile(dir=place.folder) as tips,
        TemporaryFile(dir=place.folder) as reached,
        open(os.devnull, "wb") as nowhere,
    ):
        tips.write(revisions.encode())
        tips.seek(0)
        repository.git(*walk, files=(tips, reached))
        reached.seek(0)
        repository.git(*pack, f"{place.contents}/pack/pack", files=(reached, nowhere))
    for each in os.scandir(f"{place.contents}/pack"):
        os.chmod(each.path, 0o444)
    place.keep(project, "git")


def _refuse_links(folder: str) -> None:
    """git would follow one into another repository."""
    for each in os.scandir(folder):
        if each.is_symlink():
            raise CachesvcError(
                "git_failed",
                f"{each.path} is a link, so this build cannot be lent git's objects.",
                hint="Build in a plain clone.",
                fixable=False,
            )
        if each.is_dir():
            _refuse_links(each.path)
