"""Leads Meson to what cachesvc has downloaded. toolchains/c/downloads.py has a request's grammar.

Python runs this at its start, as it is on PYTHONPATH. It replaces the two methods with which Meson
uses the network. Meson still chooses the wraps, checks their hashes and applies their patches. If a
later Meson renames the methods, it tries the network and fails.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # every Python of the build runs this file, so it imports little
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_MODULE = "mesonbuild.wrap.wrap"


def _download(meson: Any, resolver: Any, lines: list[str]) -> str:
    """The file that answers a request."""
    import hashlib
    import shutil

    name = resolver.wrap.name
    request = "".join(f"{line}\n" for line in (f"name {name}", *lines)).encode()
    digest = hashlib.sha256(request).hexdigest()
    if os.path.exists(f"{_FOLDER}/downloads/{digest}"):
        return f"{_FOLDER}/downloads/{digest}"
    if os.path.exists(f"{_FOLDER}/failed/{digest}"):
        meson.mlog.warning(f"The wrap {name} could not be fetched.", fatal=False)
        raise meson.WrapException(f"The wrap {name} could not be fetched.")
    if "CACHESVC_REQUEST" in os.environ:
        with open(os.environ["CACHESVC_REQUEST"], "wb") as file:
            file.write(request)
    shutil.rmtree(resolver.dirname, ignore_errors=True)  # sources that still lack their patch
    # Meson would go on without an optional subproject after any error of its own.
    print(f"ERROR: cachesvc has not fetched {name}, since an earlier setup did not ask for it.")
    sys.stdout.flush()
    os._exit(1)


def _redirect(meson: Any) -> None:
    import hashlib
    import shutil
    import subprocess
    import tempfile

    def get_data(resolver: Any, url: str) -> Any:
        if _is_local(url):
            return read(resolver, url)
        wrap = resolver.wrap
        is_source = url in (wrap.values.get("source_url"), wrap.values.get("source_fallback_url"))
        part = "source" if is_source else "patch"
        keys = (key for key in (f"{part}_url", f"{part}_fallback_url") if key in wrap.values)
        lines = [
            *(f"url {wrap.get(key)}" for key in keys),
            f"hash SHA256={wrap.get(f'{part}_hash')}",
        ]
        download = _download(meson, resolver, lines)
        handle, copy = tempfile.mkstemp(dir=resolver.cachedir)
        os.close(handle)
        with open(shutil.copyfile(download, copy), "rb") as file:
            return hashlib.sha256(file.read()).hexdigest(), copy

    def get_git(resolver: Any, *rest: object) -> None:
        wrap = resolver.wrap
        if _is_local(wrap.get("url")):
            clone(resolver, *rest)
            return
        revision = "HEAD" if wrap.get("revision").lower() == "head" else wrap.get("revision")
        lines = [f"git {wrap.get('url')}", f"revision {revision}"]
        if wrap.values.get("depth"):
            lines.append(f"depth {wrap.get('depth')}")
        if wrap.values.get("clone-recursive", "").lower() == "true":
            lines.append("submodules recursive")
        unpack = ["sh", f"{_FOLDER}/unpack.sh", _download(meson, resolver, lines)]
        subprocess.run([*unpack, resolver.dirname], check=True)

    resolver = meson.Resolver
    data = "get_data_with_backoff" if hasattr(resolver, "get_data_with_backoff") else "get_data"
    git = "_get_git" if hasattr(resolver, "_get_git") else "get_git"
    read, clone = getattr(resolver, data, get_data), getattr(resolver, git, get_git)
    setattr(resolver, data, get_data)
    setattr(resolver, git, get_git)


def _is_local(address: str) -> bool:
    return address.startswith("file:") or ":" not in address.partition("/")[0]


class _Finder:
    """Changes Meson's module once it is loaded."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name != _MODULE:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is not None:
            load = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                load(module)
                _redirect(module)

            spec.loader.exec_module = exec_module
        return spec


def _run_the_hidden_one() -> None:
    """The system or the project may have a sitecustomize of its own."""
    from importlib.machinery import PathFinder

    spec: Any = PathFinder.find_spec(__name__, [each for each in sys.path if each != _FOLDER])
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
    _run_the_hidden_one()
