"""After any change to a TypeScript project, the answer is that of a native clean build."""

from collections import Counter

import pytest

from tests.differential import driver, typescript


@pytest.mark.heavy
def test_every_answer_for_a_changing_typescript_project_equals_a_native_clean_build():
    counts, subject = Counter(), typescript.subject()
    driver.play(subject, driver.deal(subject, 1, thinning=10), counts)
    for kind in ("hit", "empty", "failed"):
        assert counts[kind], counts
