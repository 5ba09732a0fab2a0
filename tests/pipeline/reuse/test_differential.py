"""After any change, the answer is that of a native clean build. bench/ has the long run."""

from collections import Counter

import pytest

from tests.differential import c, driver

pytestmark = pytest.mark.heavy


def test_every_answer_for_a_changing_c_project_equals_a_native_clean_build():
    counts = Counter()
    for steps in driver.scripts(c.SUBJECT, count=1, number=1, thinning=4):
        driver.play(c.SUBJECT, steps, counts)
    for kind in ("hit", "warm", "empty", "failed", "server", "newcomer", "command_line"):
        assert counts[kind], counts
