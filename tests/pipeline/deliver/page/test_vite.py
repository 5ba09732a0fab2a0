"""A real Vite project, which is built for the address /shop/."""

import pytest

from tests import node_projects, pages

pytestmark = pytest.mark.heavy


def test_a_working_page_passes_and_a_broken_one_says_why(bench):
    bench.env |= node_projects.machine_settings()
    project = bench.project(pages.VITE)
    pages.lock(project.path)
    project.commit()
    smoke = project.build("--smoke-page", "dist/index.html", expect="miss")["smoke"]
    assert (smoke["status"], smoke["title"]) == ("passed", "Shop")
    assert (smoke["url"], smoke["failed_requests"]) == ("http://localhost/shop/", [])
    assert project.git("status", "--porcelain") == ""

    project.write(
        {
            "src/main.js": 'fetch("prices.json");\n'
            + pages.VITE["src/main.js"].replace("#app", "#typo")
        }
    )
    broken = project.build("--sandbox", "landlock", "--smoke-page", "dist/index.html")["smoke"]
    [error] = broken["console_errors"]
    assert error.startswith("Uncaught TypeError: Cannot set") and "(/shop/assets/index-" in error
    assert broken["failed_requests"] == ["GET /shop/prices.json: 404, no such file"]
    assert broken["status"] == "failed" and broken["screenshot"] != smoke["screenshot"]
