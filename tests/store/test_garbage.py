"""Garbage collection keeps the index itself within the cap."""

from cachesvc.store import garbage, stamps
from cachesvc.store.store import Store


def test_an_index_that_outgrew_a_lowered_cap_shrinks(tmp_path):
    store = Store(str(tmp_path), 1 << 20)
    store.prepare()
    store.index.remember({f"{stamps.PREFIX}{n}": bytes(1000) for n in range(3000)})
    assert garbage.size(store) > 3 << 20
    garbage.keep_within_cap(store)
    assert garbage.size(store) < 1 << 18
