"""Flash and RAM, against the linker's own figures and against `size`."""

import re
import subprocess

import pytest

from analyzers.formats import analyze
from tests.analyzers import firmware

IN_RAM = """
__attribute__((section(".fast"))) int fast(int n) { return n * count; }
__attribute__((constructor)) static void start(void) { count++; }
"""


def run(folder, *command):
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def linked(folder, source, script=firmware.SCRIPT):
    (folder / "fw.c").write_text(source)
    (folder / "fw.ld").write_text(script)
    flags = *firmware.FLAGS.split(), "-Tfw.ld", "-Wl,--print-memory-usage"
    usage = run(folder, firmware.COMPILER, *flags, "fw.c", "-o", "fw.elf")
    used = {name: int(size) for name, size in re.findall(r"(\w+): +(\d+) B", usage)}
    return analyze(str(folder / "fw.elf")), used


@pytest.mark.parametrize("more", ["", IN_RAM])
@pytest.mark.parametrize("origin", ["0x08000000", "0x08004000"])  # the second follows a boot loader
def test_flash_and_ram_are_what_the_linker_prints(tmp_path, more, origin):
    script = firmware.SCRIPT.replace("0x08000000", origin)
    report, used = linked(tmp_path, firmware.source(buffer=1001) + more, script)
    assert (report.flash_size, report.ram_size) == (used["FLASH"], used["RAM"])


def test_without_gaps_they_are_what_size_prints(tmp_path):
    script = re.sub(r"ALIGN\(\d+\)", "", firmware.SCRIPT).replace("*) }", "*) . = ALIGN(16); }")
    report, _ = linked(tmp_path, firmware.source(), script)
    text, data, bss = map(int, run(tmp_path, "llvm-size", "fw.elf").splitlines()[1].split()[:3])
    assert (report.flash_size, report.ram_size) == (text + data, data + bss)


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc", firmware.COMPILER])
def test_a_static_program_for_linux_is_no_firmware(tmp_path, compiler):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    run(tmp_path, compiler, "-static", "main.c")
    report = analyze(str(tmp_path / "a.out"))
    assert (report.kind, report.flash_size, report.ram_size) == ("static", None, None)
