"""After any change, the answer is that of a native clean build. bench/ has the long run."""

from collections import Counter

import pytest

from tests.differential import driver, image, sharing
from tests.differential.c import habits, shapes

# Each seed with its number of answers.
SLICE = {"make-0": 35, "recursive-0": 20, "shell-0": 25, "cmake-ninja-0": 5}


def test_every_answer_for_generated_builds_equals_a_native_clean_build():
    counts = Counter()
    for seed, answers in SLICE.items():
        _play(seed, answers, counts)
    for kind in ("hit", "patch", "replay", "empty", "failed"):
        assert counts[kind], counts


@pytest.mark.heavy
@pytest.mark.parametrize("seed", ["cmake-make-0", "meson-0", "automake-0"])
def test_so_does_every_answer_for_a_build_with_a_slow_configure_stage(seed):
    counts = Counter()
    _play(seed, 6, counts)
    assert counts["patch"] + counts["replay"], counts


@pytest.mark.heavy
def test_so_does_every_answer_in_an_image():
    counts = Counter()
    with image.made() as setting:
        for seed, answers in {"make-1": 20, "shell-1": 10}.items():
            _play(seed, answers, counts, **setting)
    for kind in ("hit", "patch", "replay"):
        assert counts[kind], counts


@pytest.mark.heavy
def test_so_does_every_answer_under_landlock():
    counts = Counter()
    for seed, answers in {"make-2": 25, "shell-2": 15, "cmake-ninja-1": 5}.items():
        _play(seed, answers, counts, config='sandbox = "landlock"')
    for kind in ("hit", "patch", "replay"):
        assert counts[kind], counts


@pytest.mark.heavy
def test_so_does_every_answer_from_shared_steps(tmp_path):
    counts, subject = Counter(), sharing.through(tmp_path / "remote", shapes.subject("make-3"))
    driver.play(subject, driver.deal(subject, 3), counts, 10)
    assert counts["shared"], counts


def test_no_two_habits_share_a_target_or_a_source():
    targets = [rule.target for habit in habits.HABITS.values() for rule in habit.rules]
    sources = [name for habit in habits.HABITS.values() for name in habit.files]
    assert [name for name, count in Counter(targets + sources).items() if count > 1] == []


def _play(seed, answers, counts, **setting):
    subject = shapes.subject(seed)._replace(**setting)
    try:
        driver.play(subject, driver.deal(subject, seed), counts, answers)
    except AssertionError as wrong:
        flags = " --image" * bool(subject.image) + " --landlock" * bool(subject.config)
        wrong.add_note(f"Repeat it: python -m bench differential --only {seed}{flags}")
        raise
