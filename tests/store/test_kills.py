"""After SIGKILL at any step, the next request is right and no file of the user's is lost."""

import pytest

from tests import kills

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("trial", ["storing", "restoring", "restoring-then-going-back"])
def test_a_kill_at_each_step_loses_nothing(tmp_path, trial):
    report = kills.run(tmp_path, trial)
    assert (report["lost"], report["wrong"]) == ([], [])
    assert report["kills"] == report["steps"] >= 20
