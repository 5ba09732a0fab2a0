import random
import subprocess
import sys

import pytest

from analyzers.client import AnalysisFailed, Analyzer
from analyzers.folder.settle import settle
from analyzers.formats import analyze
from analyzers.reading.binary import Binary
from analyzers.report import FolderUse
from tests.analyzers.binaries import MINGW
from tests.analyzers.garbling import garbled
from tests.analyzers.samples import llvm


@pytest.fixture
def analyzer():
    analyzer = Analyzer(memory_limit=100 << 20)
    yield analyzer
    analyzer.close()


def ask(analyzer, workspace, name, copy=None):
    path, copy = workspace.root / name, copy or workspace.copy
    return analyzer.settle_folder(str(path), "/workspace", str(workspace.root), str(copy))


def test_the_worker_writes_the_copy_and_never_the_output(workspace, analyzer):
    workspace.run("gcc -g -c src/twice.c")
    before = (workspace.root / "twice.o").read_bytes()
    assert ask(analyzer, workspace, "twice.o") == FolderUse(needed_for="", is_rewritten=True)
    assert workspace.copy.read_bytes() == before.replace(b"/workspace", b"./////////")
    with pytest.raises(AnalysisFailed, match="would replace it"):
        ask(analyzer, workspace, "twice.o", workspace.root / "twice.o")
    with pytest.raises(AnalysisFailed, match="No such file"):
        ask(analyzer, workspace, "missing")
    assert (workspace.root / "twice.o").read_bytes() == before


def test_a_file_with_no_mention_is_read_once(workspace, monkeypatch):
    workspace.write({"a.c": "char big[4000000] = {1};"})
    workspace.run("gcc -shared a.c -o a.so")
    sizes, read = [], Binary.read
    monkeypatch.setattr(Binary, "read", lambda *given: sizes.append(given[2]) or read(*given))
    assert workspace.settle("a.so") == ("", False)
    assert sum(sizes) < 1.01 * (workspace.root / "a.so").stat().st_size


def test_neither_lief_nor_pyelftools_is_loaded(workspace):
    workspace.run(f"{MINGW} -g -shared -nostdlib src/twice.c -o a.dll")
    script = (
        "import sys; from analyzers.folder.settle import settle;"
        "assert settle(*sys.argv[1:]).is_rewritten;"
        "assert not {'lief', 'elftools'} & set(sys.modules)"
    )
    arguments = (workspace.root / "a.dll", "/workspace", workspace.root, workspace.copy)
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)


@pytest.mark.heavy
@pytest.mark.parametrize("flags", ["", "--compress-debug-sections=zlib"])
def test_a_section_larger_than_the_workers_memory_is_rewritten(workspace, analyzer, flags):
    workspace.write({"a.s": '.section .debug_line\n.zero 110000000\n.asciz "/workspace/a"\n'})
    workspace.run(f"as {flags} a.s -o a.o")
    assert ask(analyzer, workspace, "a.o") == ("", True)


@pytest.mark.parametrize(
    "script",
    [
        "gcc -gdwarf-4 -shared -nostdlib src/twice.c -o out",
        "clang -g -gz -shared -nostdlib /workspace/src/twice.c -o out",
        "gcc -g -c src/twice.c; ar rcs out twice.o",
        "gcc -g -c src/twice.c; python3 -m zipfile -c out twice.o",
        "gcc -c src/twice.c; tar -cf out twice.o",
        f"{MINGW} -g -shared -nostdlib src/twice.c -o out.dll; mv out.dll out",
        "clang --target=wasm32 -g -c src/twice.c; wasm-ld --no-entry --export-all twice.o -o out",
        "clang --target=arm64-apple-macos11 -g -c src/twice.c;"
        "LD64 -arch arm64 -platform_version macos 11 11 -e _twice twice.o -o out",
    ],
    ids=["elf", "packed", "ar", "zip", "tar", "pe", "wasm", "macho"],
)
def test_a_garbled_file_gets_a_result(workspace, script):
    workspace.run(script.replace("LD64", llvm("ld64.lld")))
    path, targets = workspace.root / "out", []
    original = path.read_bytes()
    analyze(str(path), lambda name, *piece: name == "[padding]" or targets.append(piece))
    targets = targets or [(0, 1024)]  # a tar file has no Report
    for seed in range(60):
        path.write_bytes(garbled(original, targets, random.Random(seed)))
        use = settle(str(path), "/workspace", str(workspace.root), str(workspace.copy))
        assert workspace.copy.exists() == use.is_rewritten, seed
        workspace.copy.unlink(missing_ok=True)
