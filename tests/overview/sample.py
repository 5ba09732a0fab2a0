"""Real builds of one project, with something for each part of the page."""

import json
import re

from tests.workbench import wait_until

MARKUP = "<img src=x onerror=alert(1)>"
HEADER = "<i>&amp;.h"
SLOW = "".join(f"int f{n}(int x) {{ return x * {n} + x / {n + 1}; }}\n" for n in range(600))
FILES = {
    "Makefile": "app: main.o slow.o\n\t$(CC) -o app main.o slow.o\n\t@cat banner\n",
    "main.c": f'#include "{HEADER}"\nint main(void) {{ return 0; }}\n',
    HEADER: "\n",
    "slow.c": SLOW,
    "banner": f"</script>{MARKUP}\u202egnp.exe\n",
}
GROWTH = 50_000


def build(project, *flags):
    """Newest first: a hit, a failure, an edit that grows the program, a hit, and a cold build."""
    results = [project.build(*flags, expect="miss"), project.build(*flags, expect="hit")]
    grown = {HEADER: f"char table[{GROWTH}] = {{1}};\n"}
    project.write(grown)
    results.append(project.build(*flags, expect="miss"))
    project.write({"main.c": f"#error {MARKUP}\n"})
    results.append(project.build(*flags))
    project.write({"main.c": FILES["main.c"]})
    results.append(project.build(*flags, expect="hit"))
    return results[::-1]


def data_in(document):
    found = re.search(r'<script id="data" type="application/json">(.*?)</script>', document)
    return json.loads(found[1])


def written(project, *flags):
    return data_in(open_page(project, *flags).read_text())


def open_page(project, *flags):
    assert project.json("stats", "--html", "../stats.html", *flags)["html"].endswith("/stats.html")
    return project.bench.path / "stats.html"


def sign_in(browser, user):
    browser.open(f"{user.site.url}/")
    wait_until(lambda: browser.each("input:focus", "e.name"))
    browser.type(user.token)
    browser.events.clear()
    browser.press("Enter")
    browser.await_load()


def total(data, field):
    return sum(day[field] for each in data["overview"]["projects"] for day in each["days"])
