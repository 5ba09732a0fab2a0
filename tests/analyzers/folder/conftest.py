import pytest

from tests.analyzers.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)
