"""Reads the packages that the lockfiles of npm, pnpm and Yarn pin."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from toolchains.locked import Lock, Package, git_repository, integrity_hashes, rooted
from toolchains.node.manifests import LOCKFILES, Manifest, json_object, table
from toolchains.project_paths import upwards

_NEEDED = ("dependencies", "optionalDependencies")
_MODULES = "node_modules/"
_LOCAL = ("file:", "link:", "workspace:", "portal:")
# A choice: pnpm nests six deep, and PyYAML's parser in C would crash on some thousands.
_DEEPEST_YAML = 50


def read(path: str, texts: Mapping[str, str]) -> Lock:
    manager = LOCKFILES[posixpath.basename(path)]
    if manager == "yarn":
        folder = posixpath.dirname(path)
        manifests = (json_object(texts[p]) for p in texts if _is_manifest_below(p, folder))
        return _yarn(texts[path], [each for each in manifests if each])
    return _npm(json.loads(texts[path])) if manager == "npm" else _pnpm(_yaml(texts[path]))


def _is_manifest_below(path: str, folder: str) -> bool:
    return posixpath.basename(path) == "package.json" and folder in upwards(path)


def _package(name: str, version: str, url: str, integrity: str, needs: Iterable[str]) -> Package:
    """For a package from outside a registry, some lockfiles have its URL for a version."""
    url = url or version
    repository = git_repository(url) if url.startswith("git") or ".git#" in url else ""
    version = version if re.fullmatch(r"[\w.+-]+", version) else ""
    return Package("npm", name, version, tuple(needs), integrity_hashes(integrity), repository)


def _split(specifier: str) -> tuple[str, str]:
    """A name, which may start with @ itself, and what follows the next."""
    name, _, rest = specifier[1:].partition("@")
    return specifier[:1] + name, rest


def _npm(document: Manifest) -> Lock:
    is_first_version = document["lockfileVersion"] == 1
    entries = dict(_flattened(document, "")) if is_first_version else document["packages"]

    def needs(folder: str, *fields: str) -> Iterator[str]:
        for name in (name for field in fields for name in table(entries[folder], field)):
            places = (posixpath.join(above, _MODULES + name) for above in upwards(folder))
            yield next((place for place in places if place in entries), "")

    own = {folder for folder in entries if _MODULES not in folder}
    fields = (*_NEEDED, "peerDependencies")
    direct = {key for folder in own for key in needs(folder, *fields, "devDependencies")}
    return {
        folder: _package(
            entry.get("name") or folder.rpartition(_MODULES)[2],
            entry.get("version", ""),
            entry.get("resolved") or "",
            entry.get("integrity", ""),
            needs(folder, *fields),
        )._replace(is_direct=folder in direct or not own, is_for_development=bool(entry.get("dev")))
        for folder, entry in entries.items()
        if folder not in own and not entry.get("link") and not entry.get("extraneous")
    }


def _flattened(entry: Manifest, folder: str) -> Iterator[tuple[str, Manifest]]:
    """npm 6's nested entries, in the form of later versions."""
    for name, inner in table(entry, "dependencies").items():
        place, version = posixpath.join(folder, _MODULES + name), inner.get("version", "")
        if version.startswith("npm:"):
            name, version = _split(version.removeprefix("npm:"))
        more = {"name": name, "version": version, "link": version.startswith(_LOCAL)}
        yield place, inner | more | {"dependencies": table(inner, "requires")}
        yield from _flattened(inner, place)


def _yaml(text: str) -> Any:
    """The last document, with every value as a string. An earlier one pins pnpm itself."""
    import yaml

    loader, depth = getattr(yaml, "CBaseLoader", yaml.BaseLoader), 0
    try:
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST_YAML:
                raise ValueError(f"it nests more than {_DEEPEST_YAML} deep")
        return [*yaml.load_all(text, loader)][-1]
    except yaml.YAMLError as error:
        raise ValueError("it is not YAML") from error


def _pnpm(document: Manifest) -> Lock:
    """Versions 6 and 9 of the format. A key is `name@version(peers)`, in 6 after a slash."""
    if float(document["lockfileVersion"]) < 6:
        raise NotImplementedError("it is of pnpm 7 or earlier")
    described = table(document, "packages")
    snapshots = table(document, "snapshots") or described

    def needs(entry: Manifest, *fields: str) -> Iterator[str]:
        for name, wanted in (pair for field in fields for pair in table(entry, field).items()):
            version = wanted["version"] if isinstance(wanted, dict) else wanted
            keys = (f"{name}@{version}", f"/{name}@{version}", version)  # the last, for an alias
            yield next((key for key in keys if key in snapshots), "")

    lock = {}
    for key, snapshot in snapshots.items():
        plain = key.partition("(")[0]
        entry = described.get(key) or table(described, plain)
        name, version = _split(plain.removeprefix("/"))
        origin = table(entry, "resolution")
        lock[key] = _package(
            entry.get("name", name),
            entry.get("version", version),
            f"git+{origin['repo']}#{origin.get('commit')}" if "repo" in origin else "",
            origin.get("integrity", ""),
            needs(snapshot, *_NEEDED),
        )
    own = (table(document, "importers") or {".": document}).values()
    return rooted(
        lock,
        (key for each in own for key in needs(each, *_NEEDED)),
        (key for each in own for key in needs(each, "devDependencies")),
    )


def _yarn(text: str, manifests: list[Manifest]) -> Lock:
    """It does not say what is for development, so the project's package.json files do."""
    entries = _yarn_entries(text)
    entries.pop("__metadata", None)
    keys = {wanted.strip('" '): heading for heading in entries for wanted in heading.split(",")}

    def needs(entry: Manifest, *fields: str) -> Iterator[str]:
        for name, wanted in (pair for field in fields for pair in table(entry, field).items()):
            # Under `resolutions`, later Yarns list only the version that they put in its place.
            exact = keys.get(f"{name}@{wanted}") or keys.get(f"{name}@npm:{wanted}")
            yield from [exact] if exact else by_name.get(name, ())

    by_name: dict[str, list[str]] = {}
    for wanted, heading in keys.items():
        by_name.setdefault(_split(wanted)[0], []).append(heading)
    lock = {}
    for heading, entry in entries.items():
        name, wanted = _split(entry.get("resolution") or heading.split(",")[0].strip('"'))
        if wanted.startswith("npm:") and "@" in wanted[5:]:  # an alias
            name = _split(wanted.removeprefix("npm:"))[0]
        if not wanted.startswith(_LOCAL) or "resolved" in entry:
            lock[heading] = _package(
                name,
                entry["version"],
                entry.get("resolved", wanted),
                entry.get("integrity", ""),
                needs(entry, *_NEEDED),
            )
    return rooted(
        lock,
        (key for each in manifests for key in needs(each, *_NEEDED)),
        (key for each in manifests for key in needs(each, "devDependencies")),
    )


def _yarn_entries(text: str) -> dict[str, Manifest]:
    """Yarn 1 writes `name "value"`, and later ones `name: value`, indented alike."""
    entries: dict[str, Manifest] = {}
    levels: list[dict[str, Any]] = [entries]
    for line in text.splitlines():
        words = line.strip()
        if not words or words.startswith("#"):
            continue
        depth = (len(line) - len(line.lstrip(" "))) // 2
        parent, levels = levels[depth], levels[: depth + 1]
        if words.endswith(":"):
            levels.append(parent.setdefault(words[:-1].strip('"') if depth else words[:-1], {}))
        elif depth:
            name, _, value = words.partition(" ")
            parent[name.strip('":')] = value.strip('" ')
        else:
            raise ValueError("a line belongs to no package")
    return entries
