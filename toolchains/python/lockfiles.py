"""Reads the packages that the lockfiles of uv, Poetry, PDM, Pipenv and pip pin."""

import json
import posixpath
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from toolchains.locked import Lock, Package, git_repository, keys_by_name, rooted

_Entry = dict[str, Any]
_NAME = r"[A-Za-z0-9][\w.-]*"
_LOCAL = {"editable", "virtual", "directory"}


def read(path: str, texts: Mapping[str, str]) -> Lock:
    """No hashes: a version has one for each of its wheels, and which was used is not known."""
    name, text = posixpath.basename(path), texts[path]
    if name == "requirements.txt":
        return _requirements(text)
    if name == "Pipfile.lock":
        return _pipenv(json.loads(text))
    document = tomllib.loads(text)
    if name == "uv.lock":
        return _uv(document["package"])
    return _grouped(document["packages" if name == "pylock.toml" else "package"])


def _package(name: str, version: str, repository: str = "") -> Package:
    return Package("pypi", _normal(name), version, repository=repository)


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _requirements(text: str) -> Lock:
    """One that is not pinned has no version. Options, paths and bare URLs name no package."""
    line = rf"(?m)^[ \t]*({_NAME})[ \t]*(?:\[[^\]\n]*\][ \t]*)?"
    pin = r"(?:===?[ \t]*([\w.!+-]+)(?![^\s;,\\])|(?=[<>=!~;@#]|\r?$))"
    return {
        f"{name} {version}": _package(name, version)
        for name, version in re.findall(line + pin, text)
    }


def _pipenv(document: _Entry) -> Lock:
    groups = {"develop": document.get("develop", {}), "default": document["default"]}
    return {
        name: _package(
            name,
            entry.get("version", "").lstrip("="),
            git_repository(entry.get("git", ""), entry.get("ref", "")),
        )._replace(is_for_development=group == "develop")
        for group, entries in groups.items()
        for name, entry in entries.items()
        if "path" not in entry
    }


def _uv(entries: list[_Entry]) -> Lock:
    """A package that is wanted with an extra is taken to need that extra's packages everywhere."""
    own = [each for each in entries if _LOCAL & each["source"].keys()]
    others = {
        str(at): each for at, each in enumerate(entries) if not _LOCAL & each["source"].keys()
    }
    lock = {
        key: _package(e["name"], e.get("version", ""), git_repository(e["source"].get("git", "")))
        for key, e in others.items()
    }
    by_name = keys_by_name(lock)

    def keys(lists: Iterable[list[_Entry]]) -> Iterator[str]:
        for wanted in (each for listed in lists for each in listed):
            for key in by_name.get(wanted["name"], ()):
                if wanted.get("version") in (None, lock[key].version):
                    yield key

    def needs(entry: _Entry) -> tuple[str, ...]:
        extras = entry.get("optional-dependencies", {}).values()
        return tuple(keys([entry.get("dependencies", []), *extras]))

    return rooted(
        {key: package._replace(needs=needs(others[key])) for key, package in lock.items()},
        (key for each in own for key in needs(each)),
        (key for each in own for key in keys(each.get("dev-dependencies", {}).values())),
    )


def _grouped(entries: list[_Entry]) -> Lock:
    """Poetry's, PDM's and the standard's, which do not say what the project itself names."""
    lock, wanted = {}, {}
    for key, entry in ((str(at), each) for at, each in enumerate(entries)):
        source = entry.get("source") or entry.get("vcs") or {}
        if source.get("type") == "directory" or entry.keys() & {"directory", "path"}:
            continue
        url = source.get("url", "") if source.get("type") == "git" else entry.get("git", "")
        commit = (
            source.get("resolved_reference") or source.get("commit-id") or entry.get("revision")
        )
        package = _package(
            entry["name"], entry.get("version", ""), git_repository(url, commit or "")
        )
        groups = entry.get("groups") or [entry.get("category", "main")]
        lock[key] = package._replace(is_for_development={"main", "default"}.isdisjoint(groups))
        listed = (e["name"] if isinstance(e, dict) else e for e in entry.get("dependencies", ()))
        wanted[key] = [_normal(re.findall(_NAME, each)[0]) for each in listed]
    by_name = keys_by_name(lock)
    needs = {key: [k for name in wanted[key] for k in by_name.get(name, ())] for key in lock}
    indirect = {other for key in lock for other in needs[key] if other != key}
    return {
        key: package._replace(needs=tuple(needs[key]), is_direct=key not in indirect)
        for key, package in lock.items()
    }
