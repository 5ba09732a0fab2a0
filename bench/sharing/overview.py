"""How soon the page of a store or a team is drawn in Chromium, with 5,000 Builds behind it."""

import statistics
import time
from pathlib import Path

from bench import table
from cachesvc.store import history
from tests.cli.browser import Browser, chromium
from tests.overview import past, sample
from tests.server.site import Site, User, http

_BUILDS, _DAYS, _USERS, _ROUNDS = 5000, 28, 25, 5
_UNITS = 40
# Each miss has many Steps and warnings, so that its records are as large as a real project's.
_FILES = sample.FILES | {
    **{f"part{n}.c": f"void part{n}(void) {{ int unused; }}\n" for n in range(_UNITS)},
    "Makefile": "CFLAGS = -Wall\napp: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n",
}


def overview(work: Path) -> None:
    site = Site(work)
    with site.serving(), chromium(work / "profile") as browser:
        first = site.user(files=_FILES)
        sample.build(first.laptop, "--server", site.url)
        real = _store_of(first)
        records = history.newest(real, None, 0)

        def filled(count: int, *, as_released: bool = False) -> User:
            user = site.user()
            page = http(site, user.token, "GET", "/")  # which makes the store
            page.raise_for_status()
            store = _store_of(user)
            root = records[0].build.root.replace(real.place, store.place)
            own = [r._replace(build=r.build._replace(root=root, project=root)) for r in records]
            past.repeat(store, own, count, _DAYS, as_released=as_released, steps_in=real)
            return user

        for _ in range(_USERS):
            filled(_BUILDS // _USERS)
        _served(browser, site.user("admin"), f"an admin's, {_BUILDS:,} Builds of {_USERS} users")
        past.repeat(real, records, _BUILDS - len(records), _DAYS)
        _served(browser, first, f"one user's, {_BUILDS:,} Builds")
        _served(browser, filled(_BUILDS, as_released=True), "the same, as 0.1.0 stored them")

        file, env = work / "stats.html", {"CACHESVC_DIR": real.place}

        def write() -> float:
            start = time.perf_counter()
            site.operator.json("stats", "--html", file, env=env)
            return time.perf_counter() - start

        written = statistics.median(write() for _ in range(_ROUNDS))
        table.figure(f"`stats --html`, {_BUILDS:,} Builds: writing", table.seconds(written))
        table.within("The same: opening the file", _drawn(browser, file.as_uri()), 1)


def _store_of(user: User):
    return past.store_at(user.site.bench.store / "server/users" / user.name)


def _served(browser: Browser, user: User, what: str) -> None:
    sample.sign_in(browser, user)
    table.within(f"The server's page: {what}", _drawn(browser, f"{user.site.url}/"), 1)
    browser.events.clear()
    browser.click("#sign-out button")
    browser.await_load()


def _drawn(browser: Browser, url: str) -> float:
    """From the request until the page is laid out."""

    def once() -> float:
        browser.open("about:blank")
        start = time.perf_counter()
        browser.open(url)
        browser.value("document.body.offsetHeight")
        seconds = time.perf_counter() - start
        builds = int(browser.each("#figures dd")[-1].replace(",", ""))
        if builds < _BUILDS or browser.faults():
            raise SystemExit(f"The page counts {builds} Builds. Faults: {browser.faults()}")
        return seconds

    return statistics.median(once() for _ in range(_ROUNDS))
