"""Servers take a second to start, so tests share one root and each makes a project in it."""

import itertools

import pytest

from tests.mcp.client import connect
from tests.workbench import HELLO, Workbench

NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    bench = Workbench(tmp_path_factory.mktemp("mcp"))
    (bench.path / "root").mkdir()
    return bench


@pytest.fixture
def new_project(shared):
    def make(files=HELLO):
        name = f"p{next(NUMBERS)}"
        project = shared.project(files, f"root/{name}")
        project.name = name
        return project

    return make


@pytest.fixture(scope="session")
def agent(shared):
    with connect(shared, shared.path / "root") as agent:
        yield agent


@pytest.fixture(scope="session")
def impatient(shared):
    """A second server on the same root, on the older protocol, that soon answers `running`."""
    with connect(shared, shared.path / "root", mode="legacy", impatient=True) as agent:
        yield agent


@pytest.fixture(params=["agent", "impatient"], ids=["auto", "legacy"])
def either(request):
    return request.getfixturevalue(request.param)
