"""Says which crates a build needs, and how to fetch them."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from toolchains.host_files import read_settings
from toolchains.interface import Task
from toolchains.project_paths import join_within_root, upwards
from toolchains.records import DEPENDENCIES, MAX_QUOTED_NAME, Fetch, Sources, ToolchainError

_CONFIGS = ("config", "config.toml")
CARGO_HOME, _FETCHED = f"{DEPENDENCIES}/cargo", ".fetched/cargo"
_REGISTRY_TABLES = ("source", "registries", "registry", "net", "http", "credential-alias")
_DEPENDENCY_TABLES = r"(?:(?:dev|build)[-_])?dependencies"
# A crate from git may read any file of its repository, and `cargo vendor` copies only the crate's
# own. So the copy becomes a link into the whole checkout, which gets the copy's manifest: that one
# needs no workspace. The checkout is named by its commit alone, since a mirror changes the rest.
_KEEP_REPOSITORIES = r"""
set -eu
fetched=$1 checkouts=${CARGO_HOME:-$HOME/.cargo}/git/checkouts
shift
for manifest; do
    cargo metadata --locked --all-features --format-version=1 --manifest-path="$manifest" >~/json
    grep -oE '"name":"[^"]*","version":"[^"]*","id":|"manifest_path":"[^"]*"' ~/json |
    while IFS='"' read -r _ key _ value _ _ _ version _; do
        if [ "$key" = name ]; then crate=$fetched/crates/$value-$version; continue; fi
        case $value in "$checkouts"/*) inner=${value#"$checkouts"/} ;; *) continue ;; esac
        if [ -L "$crate" ] || [ ! -d "$crate" ]; then continue; fi
        repository=${inner%%/*} inner=${inner#*/}
        commit=${inner%%/*} folder=repositories/${inner%/Cargo.toml}
        if [ ! -d "$fetched/repositories/$commit" ]; then
            mkdir -p "$fetched/repositories"
            cp -a "$checkouts/$repository/$commit" "$fetched/repositories/"
            find "$fetched/repositories/$commit" -name .git -prune -exec rm -rf {} +
        fi
        echo '{"files":{},"package":null}' >"$crate/.cargo-checksum.json"
        mv -f "$crate/Cargo.toml" "$crate/.cargo-checksum.json" "$fetched/$folder/"
        rm -rf "$crate"
        ln -s "../$folder" "$crate"
    done
done
"""


def parse_toml(data: bytes) -> dict[str, Any]:
    """Nothing for a damaged file: cargo will say what is wrong with it."""
    import tomllib

    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return {}


def subtable(table: Mapping[str, Any], name: str) -> dict[str, Any]:
    return found if isinstance(found := table.get(name), dict) else {}


def package_folders(task: Task) -> list[str]:
    words = " ".join(word for step in task.steps for word in step) if task.is_direct else ""
    named = re.findall(r"--manifest-path[= ](.*?)Cargo\.toml", words)
    return [join_within_root(task.folders[0], each) for each in named] or list(task.folders)


def locked_folder(sources: Sources, folder: str) -> str | None:
    """The folder whose lockfile names crates to fetch for a build in this one, if any does."""
    for above in upwards(folder):
        configs = (posixpath.join(above, ".cargo", name) for name in _CONFIGS)
        if re.search(
            rb"(?m)^\s*(directory|local-registry)\s*=", b"".join(map(sources.read, configs))
        ):
            return None  # the project holds its crates itself
    packages = [above for above in upwards(folder) if "Cargo.toml" in sources.names(above)]
    manifests = {each: sources.read(posixpath.join(each, "Cargo.toml")) for each in packages}
    tops = [each for each in packages if re.search(rb"(?m)^\W*\[workspace\b", manifests[each])]
    # A package that its workspace excludes has a lockfile of its own.
    is_member = tops and b"exclude" not in manifests[tops[0]]
    for top in tops[:1] if is_member else (*packages[:1], *tops[:1]):
        if lockfile := sources.read(posixpath.join(top, "Cargo.lock")):
            return top if b'\nsource = "' in lockfile else None
    texts = [*manifests.values()][:1]
    texts += map(sources.read, sources.named("Cargo.toml", tops[0]) if tops else ())
    for name, wanted in _dependencies(texts):
        if "path" not in wanted and "workspace" not in wanted:
            raise ToolchainError(
                "no_lockfile",
                f"The project depends on the crate {name[:MAX_QUOTED_NAME]}, "
                "but the build sees no Cargo.lock.",
                "Run `cargo generate-lockfile`. If git ignores Cargo.lock, track it, or put "
                'include = ["Cargo.lock"] in cachesvc.toml.',
            )
    return None


def _dependencies(manifests: list[bytes]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for top in (parse_toml(text) for text in manifests if b"dependencies" in text):
        for _, listed in dependency_tables(top):
            yield from ((name, subtable(listed, name)) for name in listed)


def dependency_tables(top: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those of a manifest, each with its name, such as dev-dependencies."""
    targets = subtable(top, "target")
    for table in (top, subtable(top, "workspace"), *(subtable(targets, t) for t in targets)):
        yield from ((k, subtable(table, k)) for k in table if re.fullmatch(_DEPENDENCY_TABLES, k))


def fetch_for(sources: Sources, folders: list[str]) -> Fetch:
    """`cargo vendor`, since the folders of `cargo fetch` are named after the registry's host."""
    lockfiles = tuple(posixpath.join(folder, "Cargo.lock") for folder in folders)
    manifests = sources.named("Cargo.toml", "")
    first, *others = (posixpath.join(folder, "Cargo.toml") for folder in folders)
    options = (f"--manifest-path={first}", *(f"--sync={each}" for each in others))
    vendor = ("cargo", "vendor", "--locked", "--respect-source-config", "--versioned-dirs")
    steps = [(*vendor, *options, f"{_FETCHED}/crates")]
    if from_git := [
        posixpath.join(folder, "Cargo.toml")
        for folder, lockfile in zip(folders, lockfiles, strict=True)
        if b'\nsource = "git+' in sources.read(lockfile)
    ]:
        steps.append(("sh", "-c", _KEEP_REPOSITORIES, "sh", _FETCHED, *from_git))
    return Fetch(
        name="cargo",
        directory="",
        files=(*manifests, *lockfiles),
        steps=tuple(steps),
        shown=lambda _: {CARGO_HOME: _FETCHED},
        tools=("cargo",),
        keyed=lockfiles,
        manifests=tuple(manifests),
        made_up=lambda sources: _made_up(sources, manifests, lockfiles),
        variables=tuple(f"CARGO_{table.upper()}_" for table in _REGISTRY_TABLES),
        user_files=_user_files,
        cure="If Cargo.lock is out of date, run `cargo fetch` to update it.",
    )


def _made_up(sources: Sources, manifests: list[str], locks: tuple[str, ...]) -> dict[str, bytes]:
    """The settings that lead a build to the crates, and empty sources: cargo wants a target."""
    from urllib.parse import parse_qsl

    locked = [
        (str(package.get("name")), package["source"].partition("#")[0])
        for path in locks
        if isinstance(packages := parse_toml(sources.read(path)).get("package"), list)
        for package in packages
        if isinstance(package, dict) and isinstance(package.get("source"), str)
    ]
    # Cargo knows its default registry by name, and refuses a second name for it.
    origins = {name: source for name, source in locked if not source.endswith("/crates.io-index")}
    replaced: dict[str, dict[str, str]] = {"crates-io": {}}
    for source in {source for _, source in locked if not source.endswith("/crates.io-index")}:
        url, _, query = source.removeprefix("git+").partition("?")
        is_git = source.startswith("git+")
        registry = {"registry": source.removeprefix("registry+")}
        replaced[source] = {"git": url, **dict(parse_qsl(query))} if is_git else registry
    replaced = {name: each | {"replace-with": "fetched"} for name, each in sorted(replaced.items())}
    registries = {
        str(wanted["registry"]): {"index": origin.removeprefix("registry+")}
        for name, wanted in _dependencies([*map(sources.read, manifests)])
        if "registry" in wanted and (origin := origins.get(str(wanted.get("package", name))))
    }
    replaced["fetched"] = {"directory": "cargo/crates"}
    config = _as_toml({"source": replaced, "registries": registries})
    stubs = {path: b"" for path in sources.files("") if path.endswith(".rs")}
    return stubs | {f"{_FETCHED}/config.toml": config}


def _user_files(home: str) -> dict[str, bytes]:
    """Only what is about registries: a [patch] or a compiler wrapper would not work in there."""
    folder = os.environ.get("CARGO_HOME") or f"{home}/.cargo"
    files = {}
    for name in (*_CONFIGS, "credentials", "credentials.toml"):
        if settings := parse_toml(os.fsencode(read_settings(f"{folder}/{name}"))):
            for source in subtable(settings, "source").values():
                for key in {"directory", "local-registry"}.intersection(source):
                    source[key] = os.path.join(os.path.dirname(folder), str(source[key]))
            files[f".cargo/{name}"] = _as_toml(
                {key: subtable(settings, key) for key in _REGISTRY_TABLES}
            )
    return files


def _as_toml(table: Mapping[str, Any], above: str = "") -> bytes:
    import json

    lines = []
    for name, value in table.items():
        key = above + json.dumps(name, ensure_ascii=False)
        text = json.dumps(value, ensure_ascii=False, default=str)
        lines.append(
            _as_toml(value, f"{key}.") if isinstance(value, dict) else f"{key} = {text}\n".encode()
        )
    return b"".join(lines)
