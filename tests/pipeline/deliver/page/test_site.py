"""Where a page is served, and what is said when no browser can open it."""

from types import SimpleNamespace

import pytest

from cachesvc.pipeline.deliver.page import site
from tests.pages import CLICKER, copied

LOCAL = "http://localhost/"
CDN = "https://cdn.invalid/v1/"


@pytest.mark.parametrize(
    ("named", "page", "script", "folder", "url"),
    [
        ("dist/index.html", "dist/index.html", "/assets/a.js", "dist", LOCAL),
        ("dist", "dist/index.html", "./assets/a.js?v=1", "dist", LOCAL),
        ("dist/#/cart", "dist/index.html", "/x/y/assets/a.js", "dist", LOCAL + "x/y/#/cart"),
        ("dist", "dist/index.html", CDN + "assets/a.js", "dist", CDN),
        ("dist", "dist/index.html", CDN + "jquery.js", "dist", LOCAL),
        ("dist/b c/p.html", "dist/b c/p.html", "/x/assets/a.js", "dist", LOCAL + "x/b%20c/p.html"),
        ("dist/b", "dist/b/index.html", "../assets/a.js", "dist", LOCAL + "b/"),
        ("dist", "dist/index.html", "/src/main.js", "dist", LOCAL),  # which is then a 404
        ("dist", "dist/index.html", "http://[", "dist", LOCAL),
        ("index.html", "index.html", "dist/assets/a.js", "", LOCAL),
    ],
)
def test_a_page_is_served_where_its_scripts_are_found(bench, named, page, script, folder, url):
    outputs = {page: f'\ufeff<![odd]><script src="{script}"></script>', "dist/assets/a.js": ""}
    project = bench.project(outputs | {"src/main.js": ""})
    plan = SimpleNamespace(
        smoke_page=named,
        project=SimpleNamespace(root="/checkout"),
        action=SimpleNamespace(directory=""),
    )
    served = site.of(str(project.path), plan, outputs)
    assert (served.folder, served.url) == (folder, url)


def test_a_page_that_is_not_the_projects_fails_and_the_pages_are_named(bench):
    outside = bench.project({"secret.html": ""}, "outside") / "secret.html"
    project = bench.project(copied(CLICKER))
    (project / "link.html").symlink_to(outside)
    for name in ("dist/nope.html", "../outside/secret.html", outside, "link.html"):
        result = project.build("--smoke-page", name)
        assert (result["status"], result["smoke"]["status"]) == ("failed", "failed")
        assert result["smoke"]["reason"].endswith("made dist/cart.html, dist/index.html.")


def test_with_no_browser_it_is_not_run_and_the_command_is_given(bench):
    project = bench.project(copied(CLICKER))
    result = project.build("--smoke-page", "dist", "--", "/usr/bin/make", env={"PATH": "/nowhere"})
    assert (result["status"], result["smoke"]["status"]) == ("success", "not_run")
    assert "playwright install" in result["summary"]
