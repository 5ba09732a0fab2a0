"""Reads the crates that a Cargo.lock pins."""

import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from toolchains.locked import Lock, Package, git_repository, hex_hash, rooted
from toolchains.rust.crates import dependency_tables, parse_toml, subtable


def read(path: str, texts: Mapping[str, str]) -> Lock:
    """It does not say what is for development, so the project's Cargo.toml files do."""
    entries = {
        f"{each['name']} {each['version']} ({each.get('source', '').partition('#')[0]})": each
        for each in tomllib.loads(texts[path])["package"]
    }
    # A dependency is named by as many of a key's three words as it takes to tell it apart.
    keys = {" ".join(key.split(" ")[:count]): key for key in entries for count in (1, 2, 3)}
    manifests = [parse_toml(texts[p].encode()) for p in texts if p.endswith("Cargo.toml")]
    for_tests = dict(_for_tests(manifests))
    lock, needed, for_development = {}, list[str](), list[str]()
    for key, entry in entries.items():
        needs = tuple(keys[each] for each in entry.get("dependencies", ()))
        if source := entry.get("source"):
            checksum = hex_hash(f"sha256:{entry.get('checksum')}")
            repository = git_repository(source) if source.startswith("git+") else ""
            lock[key] = Package(
                "cargo", entry["name"], entry["version"], needs, checksum, repository
            )
            continue
        for each in needs:
            is_for_tests = entries[each]["name"] in for_tests.get(entry["name"], ())
            (for_development if is_for_tests else needed).append(each)
    return rooted(lock, needed, for_development)


def _for_tests(manifests: list[dict[str, Any]]) -> Iterator[tuple[str, set[str]]]:
    """Each package of the project, with the crates that it has only as dev-dependencies."""
    shared: dict[str, Any] = {}
    for manifest in manifests:
        shared |= subtable(subtable(manifest, "workspace"), "dependencies")
    for manifest in manifests:
        crates = {True: set[str](), False: set[str]()}
        for kind, listed in dependency_tables({**manifest, "workspace": {}}):
            for name in listed:
                wanted = subtable(shared if "workspace" in subtable(listed, name) else listed, name)
                crates[kind.startswith("dev")].add(wanted.get("package", name))
        yield subtable(manifest, "package").get("name", ""), crates[True] - crates[False]
