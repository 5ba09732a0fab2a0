"""Find the source map of a script or a style sheet, and break the file down by it.

A map is looked for only among files: a URL is never fetched, and counts by its last part.
"""

import base64
import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, unquote_to_bytes

from analyzers.debug_files import DebugFile, DebugFiles, Refusal
from analyzers.inspection import Surroundings
from analyzers.reading.binary import Damage
from analyzers.reading.files import File, Files
from analyzers.report import Row
from analyzers.symbols.ownership import merge_rows
from analyzers.web import modules
from analyzers.web.shares import Misfit, shares
from analyzers.web.source_map import NO_SOURCE, SourceMap

# For a bundle and for its map. A choice: several times the largest that applications have, and
# what the worker's memory allows.
_LARGEST = 256 << 20
_MARK = b"sourceMappingURL="
_OPENING = re.compile(rb"/[/*][#@][ \t]*\Z")
# Only other comments may follow, or it is some string in the code. Of URLs, only JSON with
# percent escapes may hold a quote.
_URL = re.compile(
    rb"(data:[\w/;=+-]*+,%\S*+|[^\s'\"`]++)[ \t]*(?:\*/)?(?:\s++(?://[^\n]*+|/\*[^\n]*\*/)?)*+\Z"
)
_DEBUG_ID = re.compile(rb"/[/*]# debugId=([\w-]+)")
_NEAR = 200  # bytes around the comment. A choice: room for its opening, or a line with a UUID
_REBUILD = "Make both in one build, and change neither afterwards"


class _Bundle(NamedTuple):
    code: bytes
    comment_size: int
    url: bytes
    debug_id: str


def search(path: str, surroundings: Surroundings, named: Sequence[str]) -> DebugFiles:
    """The first map that fits. `named` are the user's files and folders, which come first."""
    files, refused = Files(path, surroundings), {}
    url = _bundle(path).url
    for file in _candidates(files, url, named):
        is_inline = file is files.artifact
        lead = "has an inline source map that " * is_inline
        try:
            _sizes(path, file.stored_at, _stamps(path, file.stored_at))
        except Misfit:
            refused[file.path] = f"{lead}describes other code than the bundle has. {_REBUILD}"
        except (Damage, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) and error.strerror else error
            refused[file.path] = f"{lead}cannot be read: {cause}. {_REBUILD}"
        else:
            unfit = tuple(Refusal(*each) for each in refused.items() if each[0] in named)
            found = DebugFile(file.path, file.stored_at, "source_map")
            return DebugFiles((found,), used=(file.path,), refused=unfit)
    is_missing = url and not url.startswith(b"data:") and refused.keys() <= {*named}
    return DebugFiles(
        refused=tuple(Refusal(*each) for each in refused.items()),
        missing=(os.path.basename(_path_of(url)),) if is_missing else (),
    )


def rows(path: str, source_map: DebugFile, *, by_package: bool) -> tuple[Row, ...]:
    """They add up to the bundle's size. `source_map` is what `search` has found."""
    stored_at = source_map.stored_at
    sizes, comment_size = _sizes(path, stored_at, _stamps(path, stored_at))
    names = (modules.packages if by_package else modules.modules)([*sizes])
    comment = "[inline source map]" if stored_at == path else "[source map comment]"
    named = ((name, size, 0) for name, size in zip(names, sizes.values(), strict=True))
    return merge_rows([*named, (comment, comment_size, 0)])


def _candidates(files: Files, url: bytes, named: Sequence[str]) -> Iterator[File]:
    """A build may hide a map by leaving the comment out, so the usual name is tried too."""
    names = [os.path.basename(files.artifact.path) + ".map"]
    own = names[:]
    if url and not url.startswith(b"data:"):
        wanted = _path_of(url)
        names.insert(0, os.path.basename(wanted))
        own = names if "//" in wanted or os.path.isabs(wanted) else [wanted, *names]
    given = [*named, *(os.path.join(folder, name) for folder in named for name in names)]
    seen = {files.artifact.identity}
    for paths in (given, own):
        for file in map(files.find, paths):
            if file and file.identity not in seen:
                seen.add(file.identity)
                yield file
        if paths is given and url.startswith(b"data:"):
            yield files.artifact


def _path_of(url: bytes) -> str:
    return unquote(re.split(rb"[?#]", url[:4096])[0])


def _bundle(path: str) -> _Bundle:
    data = _read(path)
    at = data.rfind(_MARK)
    opening = _OPENING.search(data, max(0, at - _NEAR), max(0, at))
    url = _URL.match(data, at + len(_MARK)) if opening else None
    end = opening.start() if opening and url else len(data)
    ids = _DEBUG_ID.findall(data[max(0, end - _NEAR) : end] + data[-_NEAR:])
    debug_id = ids[-1].decode() if ids else ""
    return _Bundle(
        data[:end], len(data) - end, url[1].removesuffix(b"*/") if url else b"", debug_id
    )


def _read(path: str) -> bytes:
    if os.path.getsize(path) > _LARGEST:
        raise OSError(f"it is larger than {_LARGEST >> 20} MiB")
    with open(path, "rb") as file:
        return file.read(_LARGEST)


def _stamps(*paths: str) -> tuple[tuple[int, ...], ...]:
    return tuple((s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, paths))


@lru_cache(maxsize=4)  # the search and each view ask, for a bundle and for its base
def _sizes(path: str, map_path: str, _stamps: object) -> tuple[dict[str, int], int]:
    """The bytes of each source, "" for none, and those of the comment."""
    bundle = _bundle(path)
    source_map = SourceMap(_inline(bundle.url) if map_path == path else _read(map_path))
    ids = {each.lower().replace("-", "") for each in (bundle.debug_id, source_map.debug_id) if each}
    if len(ids) > 1:
        raise Misfit
    sizes: dict[str, int] = {}
    for index, size in shares(bundle.code, source_map).items():
        name = "" if index == NO_SOURCE else source_map.sources[index]
        sizes[name] = sizes.get(name, 0) + size
    if not any(sizes):
        raise Damage("it maps no code to any source")
    return sizes, bundle.comment_size


def _inline(url: bytes) -> bytes:
    kind, _, data = url.partition(b",")
    data = unquote_to_bytes(data)
    try:
        return base64.b64decode(data + b"==") if kind.endswith(b";base64") else data
    except ValueError:
        raise Damage("it is not base64") from None
