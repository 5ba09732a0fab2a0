"""Which images the patterns of `allowed_images` admit. No engine is on PATH, so none is pulled."""

import pytest


@pytest.mark.parametrize(
    ("pattern", "image", "is_allowed"),
    [
        ("gcc:*", "gcc:14", True),
        ("gcc:*", "gcc:5000/x", False),
        ("gcc*", "gcc.invalid/x", False),
        ("*.invalid/*", "a.invalid/team/x:1", True),
        ("*.invalid/*", "other.test/a.invalid/x", False),
        ("*", "a.invalid:5000/x", True),
    ],
)
def test_a_wildcard_does_not_reach_another_registry(bench, pattern, image, is_allowed):
    bench.config.write_text(f'allowed_images = ["{pattern}"]\n')
    target = f'[targets.default]\ncommand = "make"\nimage = "{image}"\n'
    result = bench.project({"cachesvc.toml": target}).build(env={"PATH": str(bench.path)})
    assert (result["error"]["code"] != "image_not_allowed") == is_allowed
