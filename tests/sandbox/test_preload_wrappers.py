"""The library's functions give what glibc's give, on both CPUs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from cachesvc.sandbox.tracing.preload import build, logs, offers
from tests.sandbox.test_traced_paths import last_step

SOURCE = Path(__file__).with_name("wrappers.c")


def test_the_wrappers_agree_with_glibc(sandbox):
    probe = sandbox.install("probe", SOURCE.read_text())
    script = f"mkdir run; cd run; {probe} >../$0; cd ..; rm -r run"
    assert sandbox.run(("sh", "-c", script, "glibc")).exit_code == 0
    outcome = sandbox.run(("sh", "-c", script, "library"), trace=True)
    # The bad pointers end the trace and close the log, so they come after the rest.
    assert outcome.exit_code == 0
    assert "memory" in outcome.untraced
    glibc, library = ((sandbox.workspace / n).read_bytes() for n in ("glibc", "library"))
    assert library.splitlines() == glibc.splitlines()


def test_the_wrappers_leave_the_trace_that_glibc_leaves(sandbox):
    probe = sandbox.install("probe", SOURCE.read_text(), "-DVALID_POINTERS_ONLY")
    traces = []
    for preload in (False, True):
        traces.append(last_step(sandbox.trace("rm -rf ./*", (probe,), preload=preload)))
    assert len(traces[0]) > 60
    assert traces[1] == traces[0]


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_clang_compiles_a_library_that_needs_no_version_of_glibc(tmp_path, monkeypatch, machine):
    commands = [words for words in build._commands(machine) if words[0] == "clang"]
    monkeypatch.setattr(build, "_commands", lambda _: commands)
    library = build.compile_library(machine, str(tmp_path))
    needed = subprocess.check_output(["llvm-nm", "-Duj", library], text=True).split()
    assert set(needed) == {"_IO_fopen", "__chk_fail", "__errno_location", "fdopen", "malloc"}


@pytest.mark.heavy
def test_the_aarch64_library_agrees_with_glibc_and_logs(tmp_path):
    library = build.compile_library("aarch64", str(tmp_path))
    probe, log, folder = tmp_path / "probe", tmp_path / "log", tmp_path / "run"
    subprocess.run(["aarch64-linux-gnu-gcc", "-w", SOURCE, "-o", probe], check=True)
    log.write_bytes(bytes(16 + logs.RING_BYTES))
    # A plain file stands in for the supervisor's log. Nobody drains it, so it also runs full.
    container = ["bwrap", "--bind", "/", "/", "--dev", "/dev", "--bind", log, offers.LOG]
    outputs = []
    for options in ([], ["-E", f"LD_PRELOAD={library}"]):
        folder.mkdir()
        qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", *options, probe]
        done = subprocess.run([*container, *qemu], cwd=folder, capture_output=True, check=True)
        outputs.append((done.stdout.splitlines(), done.stderr))
        shutil.rmtree(folder)
    assert outputs[1] == outputs[0]
    records = log.read_bytes()[16:].split(b"\0")
    assert {bytes([kind]) + os.fsencode(folder / "f") for kind in b"RrSsPp"} <= set(records)
