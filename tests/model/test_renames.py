"""Which file of one build is which of the next."""

import pytest

from cachesvc.model.renames import earlier_paths, stem


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("dist/assets/index-BxT3k_9a.js", "dist/assets/index-D-wr-gTa.js"),  # Vite
        ("Settings-BxT3k_9a.js.map", "Settings-_9aBxT3k.js.map"),
        ("index-Bwertzui.js", "index-C2xT3k9a.js"),  # one hash reads like a word
        ("index-C2xT3k9a.js", "index-2wert5ui.js"),
        ("chunks/BxT3k_9a.js", "chunks/DiwrgTda.js"),
        ("main.3f2a1b4c5d6e7f8a9b0c.js", "main.0c9b8a7f6e5d4c1b2a3f.js"),  # webpack
        ("js/787.3f2a1b4c.chunk.js", "js/787.12345678.chunk.js"),
        ("app-ABCD2345.js", "app-QWERTZUI.js"),  # esbuild
        ("UIButton.3f2a1b4c.css", "UIButton.abcdefab.css"),  # Parcel
        ("static/x7Kq-2mPzR_9vLtY4nBcW/list.js", "static/Jd83kfPq0aZx_LmN-7TyU/list.js"),
        ("pkg-1.9-py3-none-any.whl", "pkg-2.0.dev3+g3f2a1b4.d20260101-py3-none-any.whl"),
        ("pkg-1.9rc1.tar.gz", "pkg-2.0.post1+g3f2a1b4.d20260101.tar.gz"),
        ("target/app-1.2-SNAPSHOT.jar", "target/app-1.2.1.jar"),
        ("app-1.2-SNAPSHOT-sources.jar", "app-1.3-sources.jar"),
        ("tool_1.2-1_amd64.deb", "tool_1.3-2_amd64.deb"),
        ("libz.so.1.2.13", "libz.so.1.3"),
        ("libz.1.2.13.dylib", "libz.1.3.dylib"),
        ("fw-v1.2.bin", "fw-v1.2-14-g3f2a1b4-dirty.bin"),  # git describe
        ("chunk-9k2xw7qz.js", "chunk-tzmwqh0r.js"),  # Bun
        ("dotnet.native.x7k2qwzm0p.wasm", "dotnet.native.rtuwqzmk3p.wasm"),
    ],
)
def test_a_hash_or_a_version_may_differ(old, new):
    assert earlier_paths({new: 2, "same": 1}, {old: 1, "same": 1}) == {new: old, "same": "same"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("page-settings.js", "page-overview.js"),
        ("UserList.js", "HomePage.js"),
        ("settings.3f2a1b4c.js", "overview.4c1b2a3f.js"),
        ("UIButton.3f2a1b4c.js", "UISlider.4c1b2a3f.js"),
        ("index-BxT3k_9a.js", "index-DiwrgTda.css"),
        ("a/index-BxT3k_9a.js", "b/index-DiwrgTda.js"),
        ("esp32-c3.bin", "esp32-s3.bin"),
        ("test1", "test2"),
        ("fw-stm32f401.bin", "fw-stm32f411.bin"),
        ("APIClientList.js", "UIButtonGroup.js"),
        ("app-1.2.jar", "app-1.3-sources.jar"),
        ("pkg-1.0-cp311-cp311-linux_x86_64.whl", "pkg-1.1-cp312-cp312-linux_x86_64.whl"),
    ],
)
def test_other_names_are_other_files(old, new):
    assert earlier_paths({new: 1}, {old: 1}) == {}


def test_chunks_of_one_stem_pair_by_size_and_the_smallest_is_left_over():
    old = {"chunk-AAAAAAA2.js": 10, "chunk-BBBBBBB2.js": 50, "chunk-CCCCCCC2.js": 7}
    new = {"chunk-DDDDDDD2.js": 60, "chunk-EEEEEEE2.js": 50, "chunk-CCCCCCC2.js": 7}
    assert earlier_paths(new | {"chunk-FFFFFFF2.js": 3}, old) == {
        "chunk-CCCCCCC2.js": "chunk-CCCCCCC2.js",
        "chunk-EEEEEEE2.js": "chunk-BBBBBBB2.js",
        "chunk-DDDDDDD2.js": "chunk-AAAAAAA2.js",
    }


def test_a_chunk_that_overtakes_others_keeps_all_of_its_growth():
    sizes = [int(10_000 * 1.04**rank) for rank in range(20)]
    old = {f"chunk-a{rank:07}.js": size for rank, size in enumerate(sizes)}
    new = {f"chunk-b{rank:07}.js": size + 3 for rank, size in enumerate([22_000, *sizes[1:]])}
    assert earlier_paths(new, old) == dict(zip(new, old, strict=True))


def test_a_stem_has_stars():
    assert stem("dist/index-BxT3k_9a.js") == "dist/index-*.js"
