from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from analyzers.reading.ranges import Claim, charge

SIZES = st.integers(0, 60)
CLAIMS = st.builds(Claim, st.sampled_from("abcd"), SIZES, SIZES, SIZES)


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(0, 80), st.lists(CLAIMS, max_size=8))
def test_each_byte_goes_to_its_first_claim(size, claims):
    def owner(byte):
        return next((c.name for c in claims if c.offset <= byte < c.offset + c.size), "[")

    charged = Counter()
    for row in charge(size, claims):
        charged[row.name[0]] += row.size
    assert charged == Counter(map(owner, range(size)))
