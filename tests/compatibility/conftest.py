import pytest

from tests.compatibility.programs import RELEASES

assert RELEASES, "No release is recorded, so these tests would all be skipped."


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    """The folder of what was recorded of a release."""
    return request.param
