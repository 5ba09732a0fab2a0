"""Which earlier file each artifact is compared with."""

import os
from collections.abc import Collection, Mapping

from cachesvc.model.errors import CachesvcError
from cachesvc.model.renames import earlier_paths, stem
from cachesvc.pipeline.notes.wording import some
from cachesvc.service.reports.files.subjects import Subject, Subjects
from cachesvc.source.tree import Node


def named(artifact: str, paths: Collection[str], holder: str = "The build") -> str:
    found = alike(artifact, paths)
    if len(found) == 1:
        return found[0]
    raise CachesvcError(
        "unknown_artifact",
        f"{holder} has {'several artifacts' if found else 'no artifact'} named {artifact}.",
        field="artifact",
        hint=f"Choose among: {some(found or [*paths], 10)}." if paths else "It made no outputs.",
    )


def alike(name: str, paths: Collection[str]) -> list[str]:
    wanted = os.path.normpath(name)
    found = [wanted] if wanted in paths else [p for p in paths if p.endswith("/" + wanted)]
    return found or [p for p in paths if f"/{stem(p)}".endswith(f"/{stem(wanted)}")]


def paired(
    current: Subjects, paths: list[str], base: Subjects, *, is_whole: bool
) -> list[tuple[Subject | None, Subject | None]]:
    """Builds pair up by path. A lone file pairs with the only artifact, or that of its name.

    Either way, a hash or a version in a name may differ.
    """
    news = {path: current.by_path[path] for path in paths}
    olds = {path: old._replace(surroundings=base.around(old)) for path, old in base.by_path.items()}
    if current.record and base.record:
        return _by_path(current.by_path, olds, paths, is_whole=is_whole)
    (lone,), many = (olds.values(), news) if current.record else (news.values(), olds)
    ending = [path for path in many if lone.file.endswith("/" + path)]
    ending = ending or [path for path in many if stem(lone.file).endswith("/" + stem(path))]
    if len(many) == 1 or len(ending) == 1:
        other = many[(ending or [*many])[0]]
    else:
        other = many[named(os.path.basename(lone.path), many)]
    return [(other, lone) if current.record else (lone, other)]


def _by_path(
    news: Mapping[str, Subject], olds: Mapping[str, Subject], paths: list[str], *, is_whole: bool
) -> list[tuple[Subject | None, Subject | None]]:
    earlier = earlier_paths(_sizes(news), _sizes(olds))
    partners = {new: olds[old] for new, old in earlier.items()}
    kept = set(earlier.values())
    gone = [(None, old) for path, old in olds.items() if is_whole and path not in kept]
    return [*((news[path], partners.get(path)) for path in paths), *gone]


def _sizes(subjects: Mapping[str, Subject]) -> dict[str, int]:
    return {path: each.size for path, each in subjects.items()}


def previous(current: Subjects, path: str) -> Subject | None:
    subject = current.by_path[path]
    digest = (current.record.previous or {}).get(path) if current.record else None
    if digest is None or subject.node is None:
        return None
    file = subject.context.store.blobs.path(digest)
    if not os.path.exists(file):
        return None
    node: Node = subject.node._replace(content=digest, size=os.path.getsize(file))
    return subject._replace(file=file, node=node)
