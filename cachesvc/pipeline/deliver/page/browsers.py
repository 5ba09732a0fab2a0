"""Find Playwright and the browsers that it could drive, with what the sandbox must show of them."""

import glob
import importlib.util
import json
import os
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.view import within

INSTALL = "`playwright install --with-deps --only-shell chromium` installs one."
_ON_PATH = (
    *("chromium-headless-shell", "chrome-headless-shell", "chromium", "chromium-browser"),
    *("google-chrome", "google-chrome-stable", "chrome"),
)
# Fonts, and the settings without which the start scripts of Debian, Fedora and Arch fail.
_SETTINGS = (
    "/etc/fonts",
    "/var/cache/fontconfig",
    "/etc/chromium.d",
    "/etc/chromium/chromium.conf",
)
_OWN_PROGRAMS = ("chrome-headless-shell", "headless_shell", "chrome")


class Missing(Exception):
    """Its text gives the command that installs what is missing."""


class Tools(NamedTuple):
    node: str
    package: str  # playwright-core
    browsers: tuple[str, ...]  # to be tried in order: a snap, for one, cannot start in a sandbox
    mounts: tuple[Mount, ...]


def find(home: str, checkout: str) -> Tools:
    spec = importlib.util.find_spec("playwright")
    driver = os.path.realpath(f"{os.path.dirname(spec.origin or '')}/driver") if spec else ""
    if not (driver and os.path.isfile(f"{driver}/node")):
        raise Missing(
            "Playwright is not installed beside cachesvc. Run `pip install playwright` in its "
            f"environment. If there is no Chromium either, {INSTALL}"
        )
    # What a checkout puts on the PATH must not choose what the sandbox shows.
    path = [p for p in os.get_exec_path() if os.path.isabs(p) and not within(p, checkout)]
    on_path = (shutil.which(name, path=os.pathsep.join(path)) for name in _ON_PATH)
    found = (*_playwrights_own(f"{driver}/package", home), *filter(None, on_path))
    browsers = tuple(dict.fromkeys(map(os.path.realpath, found)))
    if not browsers:
        raise Missing(f"There is no Chromium on the PATH, nor one of Playwright's. {INSTALL}")
    paths = {driver, *map(_home_of, browsers), *filter(os.path.exists, _SETTINGS)}
    mounts = tuple(Mount(path, path) for path in sorted(paths))
    return Tools(f"{driver}/node", f"{driver}/package", browsers, mounts)


def _playwrights_own(package: str, home: str) -> Iterator[str]:
    """Those of this version's revision, in the places of playwright.dev/docs/browsers."""
    cache = os.environ.get("XDG_CACHE_HOME") or f"{home}/.cache"
    folder = os.environ.get("PLAYWRIGHT_BROWSERS_PATH") or f"{cache}/ms-playwright"
    folder = f"{package}/.local-browsers" if folder == "0" else folder
    with open(f"{package}/browsers.json", "rb") as file:
        revisions = {each["name"]: each["revision"] for each in json.load(file)["browsers"]}
    for name in ("chromium-headless-shell", "chromium"):
        top = glob.escape(f"{folder}/{name.replace('-', '_')}-{revisions.get(name)}")
        for program in _OWN_PROGRAMS:
            yield from glob.glob(f"{top}/*/{program}")


def _home_of(browser: str) -> str:
    """Its folder, if that is the browser's own and not one such as ~/bin."""
    folder = os.path.dirname(browser)
    return folder if os.path.exists(f"{folder}/icudtl.dat") else browser
