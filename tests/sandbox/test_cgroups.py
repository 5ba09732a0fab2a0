"""Groups that a killed supervisor left behind. A plain folder stands in for the hierarchy."""

from cachesvc.sandbox.supervision import cgroups


def test_a_new_group_reclaims_stale_ones_and_spares_the_rest(tmp_path):
    live = cgroups._make(str(tmp_path), 1, {})
    [live_folder] = tmp_path.iterdir()
    (tmp_path / "cachesvc-stale").mkdir()
    (tmp_path / "foreign").mkdir()
    cgroups._make(str(tmp_path), 1, {}).remove()
    assert set(tmp_path.iterdir()) == {live_folder, tmp_path / "foreign"}
    live.remove()
    assert not live_folder.exists()


def test_a_group_that_refuses_its_limit_is_not_used(tmp_path):
    assert cgroups._make(str(tmp_path), 2, {"memory.max": "1"}) is None
    assert list(tmp_path.iterdir()) == []
