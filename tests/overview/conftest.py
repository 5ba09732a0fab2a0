import pytest

from tests.overview import sample
from tests.workbench import Workbench


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A project and the results of its builds. No test may change its store."""
    project = Workbench(tmp_path_factory.mktemp("built")).project(sample.FILES)
    return project, sample.build(project)
