"""Let the ecosystems look at a Tree, and key what they ask to have fetched."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping

import toolchains
from cachesvc.config.project import Project
from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context, SourceChanged
from cachesvc.pipeline.plan import Wanted
from cachesvc.source.digest import digest_of, encode, name_for, read_file
from cachesvc.source.tree import Folder, join
from cachesvc.store import garbage, kept

_PROBED = f"{garbage.NOTES}probed/"
_MOST_BYTES = 64 << 20  # a choice: several times the largest lockfiles, and safe to hold in memory


def sources_of(project: Project, tree: Folder) -> toolchains.Sources:
    known: dict[str, bytes] = {}

    def names(path: str) -> Collection[str]:
        folder = tree.folder(path)
        return folder.nodes.keys() if folder else ()

    def read(path: str) -> bytes:
        node = tree.find(path)
        if node is None or not node.is_file or node.compiled or node.size > _MOST_BYTES:
            return b""
        if path not in known:
            chunks: list[bytes] = []
            with contextlib.suppress(OSError):
                if (
                    read_file(project.file(path, node.content), chunks.append).digest
                    == node.content
                ):
                    known[path] = b"".join(chunks)
        if path not in known:
            raise SourceChanged(path)
        return known[path]

    return toolchains.Sources(
        names,
        read,
        lambda wanted, depth: _named(tree, "", wanted, depth),
        lambda name, top: _named(tree.folder(top), top, (name,), -1),
        lambda top: list(_files(tree.folder(top), top)),
    )


def wanted_by(
    uses: Mapping[str, toolchains.Use],
    tree: Folder,
    tools: Mapping[str, object],
    sandbox: str,
    image: str,
) -> tuple[Wanted, ...]:
    """What a build may do without is fetched only if its package manager is among the tools."""
    return tuple(
        Wanted(
            fetch_key(fetch, tree, tools, sandbox + image), fetch, name if use.is_optional else None
        )
        for name, use in uses.items()
        for fetch in use.fetches
        if image or not use.is_optional or tools.keys() >= {*fetch.tools}
    )


def keys_of(context: Context, project: Project, wanted: Iterable[Wanted]) -> dict[str, str]:
    """By package manager and folder."""
    keys = {title_of(each.fetch): keyed_as(context, project, each) for each in wanted}
    return {title: key for title, key in keys.items() if key}


def title_of(fetch: toolchains.Fetch) -> str:
    return f"{fetch.name} in {fetch.directory}" if fetch.directory else fetch.name


def fetch_key(
    fetch: toolchains.Fetch, tree: Folder, tools: Mapping[str, object], sandbox: str
) -> str:
    """Nothing of the user's registry settings is in it."""
    files = {path: tree.find(path) for path in fetch.keyed or fetch.files}
    named = {name: tools.get(name) for name in fetch.tools}
    parts = [fetch.name, fetch.directory, fetch.steps, fetch.install, dict(fetch.environment)]
    return digest_of(encode([*parts, fetch.salt, files, named, sandbox, os.uname().machine]))[:32]


def keyed_as(context: Context, project: Project, wanted: Wanted) -> str:
    """What stands for the dependencies in an Action.

    Where the registry chooses versions, that includes what it chose. Until they are fetched it is
    a value that no Entry has, and the request starts over after the fetch.

    What a probe finds has only its content in the Action. A hit takes the latest probe's word for
    it, and reads no declarations. That is "" for a project with none, and before the first probe.
    """
    if wanted.fetch.probe:
        name = probed_folder(context, latest_probe(project, wanted))
        return (kept.Folder(context.store, name).load() or b"").decode() if name else ""
    if not wanted.fetch.chosen:
        return wanted.key
    place = kept.Folder(context.store, name_for(wanted.key, project.identity))
    return f"{wanted.key} {(place.load() or b'unfetched').decode()}"


def latest_probe(project: Project, wanted: Wanted) -> str:
    """The subject under which the folder that the last miss used is noted."""
    return name_for(wanted.key, project.identity)


def probed_folder(context: Context, subject: str) -> str:
    return (context.store.index.get(_PROBED + subject) or b"").decode()


def note_probed_folder(context: Context, subject: str, name: str) -> None:
    if probed_folder(context, subject) != name:
        context.store.index.update(lambda txn: txn.put(_PROBED + subject, name.encode()))


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except toolchains.ToolchainError as error:
        fixable = error.code not in ("tool_missing", "toolchain_missing", "unknown_toolchain")
        raise CachesvcError(error.code, str(error), hint=error.hint, fixable=fixable) from error


def _named(top: Folder | None, path: str, wanted: Collection[str], depth: int) -> list[str]:
    """Shallowest first."""
    found = top.named(frozenset(wanted), depth) if top else ()
    return [join(path, each) for each in sorted(found, key=lambda each: each.count("/"))]


def _files(folder: Folder | None, path: str) -> Iterator[str]:
    for name in folder.nodes if folder else ():
        if folder and name in folder.folders:
            yield from _files(folder.folders[name], join(path, name))
        else:
            yield join(path, name)
