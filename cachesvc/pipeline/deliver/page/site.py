"""Work out which folder a page is served from, and at which address.

A bundler writes the address of the site into the page: `/assets/a.js`, or with Vite's `base`
`/shop/assets/a.js` or `https://cdn.example/assets/a.js`. So of the folders above the page, and of
the beginnings of those addresses, the pair is taken under which most of them name a file.
"""

import itertools
import os
import re
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin

from cachesvc.pipeline.deliver.lay_out import Outputs
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.sandbox.view import within
from cachesvc.source.tree import parents

_LOCAL = "http://localhost/"  # browsers give it the rights of a site with TLS
_LOADED = {"stylesheet", "modulepreload", "preload", "icon"}
_ADDRESS = re.compile(r"https?://[\w.-]+(:\d{1,4})?/[^?#]*", re.ASCII)
# Choices, far above a real page's. They bound the search.
_MOST_BYTES, _MOST_REFERENCES, _DEEPEST = 4 << 20, 50, 8


class NoPage(Exception):
    """Its text names the pages that there are."""


class Site(NamedTuple):
    folder: str  # in the workspace; "" is its top
    base: str  # the folder's address, which ends with a slash
    url: str  # the page's


def of(workspace: str, plan: Plan, outputs: Outputs) -> Site:
    top = os.path.realpath(workspace)

    def is_file(path: str) -> bool:
        real = "" if "\0" in path else os.path.realpath(os.path.join(top, path))
        return within(real, top) and os.path.isfile(real)

    found = next((each for each in _readings(plan) if is_file(each[0])), None)
    if found is None:
        pages = sorted(path for path in outputs if path.endswith((".html", ".htm")))
        built = f"The build made {some(pages)}." if pages else "The build made no HTML file."
        raise NoPage(f"{plan.smoke_page[:200]} is neither an output nor a source. {built}")
    page, suffix = found
    with open(f"{top}/{page}", "rb") as file:
        references = _references(file.read(_MOST_BYTES).decode(errors="replace"))
    # The sources must not make up for what a built folder lacks.
    folders = sorted(parents(page), key=len, reverse=True)
    folders = [each for each in folders if each] + [""] * (page not in outputs or "/" not in page)

    def site(folder: str, base: str) -> Site:
        path = re.sub(r"(^|/)index\.html$", r"\1", page[len(folder) :].lstrip("/"))
        return Site(folder, base, base + quote(os.fsencode(path)) + suffix)

    def served(site: Site) -> int:
        inside = (url for url in _addresses(site.url, references) if url.startswith(site.base))
        paths = (os.path.join(site.folder, unquote(url[len(site.base) :])) for url in inside)
        return sum(map(is_file if site.base.startswith(_LOCAL) else outputs.__contains__, paths))

    addresses = list(_addresses(_LOCAL, references))
    local = [url for url in addresses if url.startswith(_LOCAL)]
    bases = {_LOCAL, *(base for url in local or addresses for base in _beginnings(url))}
    in_order = sorted(bases, key=lambda base: (base != _LOCAL, len(base), base))
    return max(itertools.starmap(site, itertools.product(folders, in_order)), key=served)


def _readings(plan: Plan) -> Iterator[tuple[str, str]]:
    """What the name may mean: a path from the project's root, and a query or fragment."""
    whole = plan.smoke_page.removeprefix(plan.project.root + "/")
    start = re.split("[?#]", whole, maxsplit=1)[0]
    for name, folder in itertools.product((whole, start), (plan.action.directory, "")):
        for path in (name, f"{name or '.'}/index.html"):
            path = os.path.normpath(os.path.join(folder, path))
            if path.partition("/")[0] not in ("", ".."):
                yield path, whole[len(name) :]


def _addresses(page: str, references: list[str]) -> Iterator[str]:
    for reference in references:
        try:
            if address := _ADDRESS.match(urljoin(page, reference)):
                yield address[0]
        except ValueError:
            continue


def _beginnings(url: str) -> list[str]:
    return [url[: slash.end()] for slash in re.finditer("/", url)][2:_DEEPEST]


def _references(html: str) -> list[str]:
    """The addresses of the scripts, styles and pictures that it loads."""
    found: list[str | None] = []

    class Parser(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            values = dict(attrs)
            if tag in ("script", "img"):
                found.append(values.get("src"))
            elif tag == "link" and _LOADED & set((values.get("rel") or "").lower().split()):
                found.append(values.get("href"))

    Parser().feed(html.replace("<![", "<!"))  # it raises at a marked section that it does not know
    return [each.strip() for each in found if each][:_MOST_REFERENCES]
