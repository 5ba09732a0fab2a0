import gzip

from analyzers.formats import analyze
from tests.analyzers.binaries import assert_adds_up


def test_a_web_asset_is_known_by_its_own_name(tmp_path):
    path = tmp_path / "blob"
    path.write_text("".join(f"let a{n} = {n * n};\n" for n in range(70000)))
    assert analyze(str(path)).compressed_size is None
    report = analyze(str(path), name="dist/app.min.js")
    assert report.compressed_size == len(gzip.compress(path.read_bytes(), 6))
    assert_adds_up(report, path)
