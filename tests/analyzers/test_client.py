import os
import re
import select
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from analyzers import formats, views
from analyzers.client import AnalysisFailed, Analyzer
from analyzers.inspection import Surroundings
from tests.analyzers.binaries import MINGW, build, library_names, run


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return str(build(tmp_path_factory.mktemp("program"), "gcc", "-lm", name="caf\udce9"))


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").write_text("hello")
    return str(tmp_path / "text")


@pytest.fixture
def analyzer():
    with closing(Analyzer()) as analyzer:
        yield analyzer


def test_threads_share_one_warm_worker(analyzer, program, text, capfd):
    analyzer.start()
    worker = analyzer._reader.process
    paths = [program, text] * 20
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(analyzer.analyze, paths)) == list(map(formats.analyze, paths))
    assert analyzer._reader.process is worker
    assert capfd.readouterr() == ("", "")


def test_an_inspection_and_a_view_do_not_wait_for_each_other(analyzer, program):
    analyzer.start_inspector()
    inspector = analyzer._inspector.process
    inspector.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(1) as pool:
        inspection = pool.submit(analyzer.inspect, program, Surroundings(program))
        try:
            assert analyzer.view(program, "symbols") == views.view(program, "symbols")
            assert not inspection.done()
        finally:
            inspector.send_signal(signal.SIGCONT)
        assert "libm.so.6" in [each.name for each in inspection.result().libraries]
    assert "lief" not in Path(f"/proc/{analyzer._reader.process.pid}/maps").read_text()
    analyzer.close()
    assert inspector.wait() == -signal.SIGKILL


def test_a_view_of_many_rows_arrives_whole(analyzer, tmp_path):
    source = "".join(f".type v{i},@object\nv{i}: .byte 1\n.size v{i},1\n" for i in range(5000))
    run("as", "-o", path := tmp_path / "many.o", input=".data\n" + source)
    rows = analyzer.view(str(path), "symbols")
    assert len(rows) > 5000 and rows == views.view(str(path), "symbols")


def test_an_unreadable_path_fails_only_its_own_call(analyzer, tmp_path, text):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("gone", "No such file"), ("pipe", "regular file"), (".", "regular file")]:
        with pytest.raises(AnalysisFailed, match=cause):
            analyzer.analyze(str(tmp_path / name))
    assert analyzer.analyze(text).size == 5


def test_a_stuck_worker_is_replaced(text):
    with closing(Analyzer(timeout=1.5)) as analyzer:
        analyzer.start()
        analyzer._reader.process.send_signal(signal.SIGSTOP)
        with pytest.raises(AnalysisFailed, match="took more than"):
            analyzer.analyze(text)
        assert analyzer.analyze(text).size == 5


@pytest.mark.parametrize("end", [lambda analyzer: analyzer._reader.process.kill(), Analyzer.close])
def test_a_worker_that_ends_during_a_call_is_replaced(analyzer, text, end):
    analyzer.start()
    analyzer._reader.process.send_signal(signal.SIGSTOP)
    threading.Timer(0.3, end, [analyzer]).start()
    with pytest.raises(AnalysisFailed, match="worker ended"):
        analyzer.analyze(text)
    assert analyzer.analyze(text).size == 5


def test_a_worker_that_died_while_idle_costs_no_call(analyzer, text):
    analyzer.start()
    analyzer._reader.process.kill()
    analyzer._reader.process.wait()
    assert analyzer.analyze(text).size == 5


def test_the_memory_limit_holds(tmp_path, text):
    source = "".join(f'.section .s{i},"a"\n.byte 1\n' for i in range(100000))
    run("as", "-o", tmp_path / "many.o", input=source)
    with closing(Analyzer(memory_limit=48 << 20)) as analyzer:
        with pytest.raises(AnalysisFailed, match="needs more memory"):
            analyzer.analyze(str(tmp_path / "many.o"))
        assert analyzer.analyze(text).size == 5


@pytest.mark.parametrize(("compiler", "library"), [("gcc", "libc.so.6"), (MINGW, "msvcrt.dll")])
def test_a_huge_binary_takes_little_memory(analyzer, tmp_path, compiler, library):
    path = build(tmp_path, compiler, "-lm")
    os.truncate(path, 1 << 30)
    analyzer.start()
    assert library in library_names(analyzer.analyze(str(path)))
    status = Path(f"/proc/{analyzer._reader.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s+(\d+)", status)[1]) < 150_000


def test_modules_of_the_current_folder_are_not_imported(analyzer, program, tmp_path, monkeypatch):
    for name in ("json", "lief", "analyzers"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "libm.so.6" in library_names(analyzer.analyze(os.path.relpath(program)))
    windows_program = build(tmp_path, MINGW, name="a.exe")
    inspection = analyzer.inspect(str(windows_program), Surroundings(str(windows_program)))  # lief
    assert "msvcrt.dll" in [each.name for each in inspection.libraries]


def test_the_worker_has_its_own_session_and_ends_with_its_parent(text):
    script = (
        "import sys; from analyzers.client import Analyzer; a = Analyzer(); a.analyze(sys.argv[1]);"
        "print(a._reader.process.pid, flush=True); input()"
    )
    command = [sys.executable, "-c", script, text]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        assert os.getsid(pid) == pid
        with open(os.pidfd_open(pid)) as ended:
            parent.kill()
            assert select.select([ended], [], [], 20)[0]


def test_the_modules_of_a_hit_import_nothing_heavy():
    script = "import sys, analyzers.client, analyzers.magic; print(*sys.modules)"
    loaded = run(sys.executable, "-c", script).split()
    assert not {"lief", "subprocess", "dataclasses", "logging"} & set(loaded)


def test_the_modules_that_other_packages_import_load_no_reader():
    public = {"client", "report", "magic", "inspection", "advice", "advice.subject"}
    modules = {f"analyzers.{name}" for name in public}
    loaded = run(sys.executable, "-c", f"import sys, {', '.join(modules)}; print(*sys.modules)")
    assert {name for name in loaded.split() if name.startswith("analyzers.")} == modules
