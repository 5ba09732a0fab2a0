"""Pair the files of two containers, or several files with those of a base."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from analyzers.contents import names_archive
from analyzers.magic import name_class
from cachesvc.model.errors import CachesvcError
from cachesvc.model.renames import earlier_paths
from cachesvc.service.reports.files.containers import Container, Opener, is_folder
from cachesvc.service.reports.files.subjects import Subject, Subjects

_PYTHON_TAG = re.compile(r"\.(?:cp|pypy|abi3)[^./]*(?=\.(?:so|pyd)$)")


def earlier_names(new: Mapping[str, int], old: Mapping[str, int]) -> dict[str, str]:
    """By the path below each side's top folder, then by the whole path, then by the name alone.

    The first comes first since it settles most of two releases' files without a search for hashes.
    """
    pairs = {name: name for name in new if name in old}
    for keys in ((_below_top(new), _below_top(old)), (str, str), (posixpath.basename,) * 2):
        came = _by_key(new.keys() - pairs.keys(), keys[0])
        went = _by_key(old.keys() - pairs.values(), keys[1])
        found = earlier_paths(
            {key: new[name] for key, name in came.items()},
            {key: old[name] for key, name in went.items()},
        )
        pairs |= {came[key]: went[earlier] for key, earlier in found.items()}
    return pairs


def _below_top(names: Collection[str]) -> Callable[[str], str]:
    top = posixpath.commonpath([*map(posixpath.dirname, names)] or [""])
    return lambda name: _PYTHON_TAG.sub("", name[len(top) :].lstrip("/"))


def _by_key(names: Collection[str], key: Callable[[str], str]) -> dict[str, str]:
    """Less those that share one."""
    counts = Counter(map(key, names))
    return {key(name): name for name in names if counts[key(name)] == 1}


def is_needed(*sides: Subjects) -> bool:
    """Whether a side is more than a build or one file."""
    given = [side.by_path.values() for side in sides if not side.record]
    return any(len(files) > 1 or any(map(is_folder, files)) for files in given)


def paired(
    opener: Opener, current: Subjects, paths: Sequence[str], base: Subjects
) -> list[tuple[Subject, Subject | Container | None]]:
    """A file is compared with the base's file of its name, and a folder with its part of it.

    An archive that the base does not hold is compared with the base itself.
    """
    news = [current.by_path[path] for path in paths]
    is_alone = len(current.by_path) == 1 and not current.record
    olds = _of_outputs(base)
    if not base.record:
        (old,) = base.by_path.values()
        if is_folder(old) or (is_alone and is_folder(news[0])):
            olds = opener.open(base, old) or _refuse(f"{old.path} is no folder or archive.")
            if is_alone and is_folder(news[0]):
                return [(news[0], olds)]
    earlier = earlier_names({new.path: new.size for new in news if not is_folder(new)}, olds.sizes)
    pairs: list[tuple[Subject, Subject | Container | None]] = []
    for new in news:
        if is_folder(new):
            place = os.path.relpath(new.file, base.surroundings.place)
            part = _part(olds, place if base.record else os.path.basename(new.file))
            pairs.append((new, olds if is_alone and not part.sizes else part))
        else:
            pairs.append((new, olds.member(earlier[new.path]) if new.path in earlier else None))
    if is_alone and pairs[0][1] is None:
        if opener.open(current, news[0]):
            return [(news[0], olds)]
        _refuse(f"It has no file named {os.path.basename(news[0].path)}.")
    return pairs


def _refuse(reason: str) -> Container:
    hint = "Compare a file with a file, and a folder with a folder."
    message = f"The base cannot be compared. {reason}"
    raise CachesvcError("unknown_base", message, field="against", hint=hint)


def _of_outputs(base: Subjects) -> Container:
    files = {
        path: old._replace(surroundings=base.around(old)) for path, old in base.by_path.items()
    }
    reported = (
        path
        for path, old in files.items()
        if (old.node and old.node.compiled) or names_archive(path) or name_class(path)
    )
    sizes = {path: old.size for path, old in files.items()}
    return Container("folder", sizes, tuple(reported), files.get)


def _part(whole: Container, folder: str) -> Container:
    top = "" if folder == "." else f"{folder}/"
    return whole._replace(
        sizes={name[len(top) :]: n for name, n in whole.sizes.items() if name.startswith(top)},
        reported=tuple(name[len(top) :] for name in whole.reported if name.startswith(top)),
        member=lambda name: whole.member(top + name),
    )
