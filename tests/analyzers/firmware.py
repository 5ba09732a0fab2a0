"""The sources of a small bare-metal program, with a board's linker script."""

from tests.analyzers.binaries import build

SCRIPT = """
MEMORY { FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 256K
         RAM (rw) : ORIGIN = 0x20000000, LENGTH = 64K }
ENTRY(reset)
SECTIONS {
  .text : { *(.text*) } > FLASH
  .rodata : ALIGN(64) { *(.rodata*) } > FLASH
  .init_array : { KEEP(*(.init_array)) } > FLASH
  .fast : { *(.fast) } > RAM AT> FLASH
  .data : { *(.data*) } > RAM AT> FLASH
  .bss (NOLOAD) : ALIGN(32) { *(.bss*) } > RAM
  .stack (NOLOAD) : { . += 1024; } > RAM
}
"""
COMPILER = "aarch64-linux-gnu-gcc"
FLAGS = "-Os -static -nostdlib -fno-pie -fno-asynchronous-unwind-tables -Wl,--build-id=none"


def source(table=96, buffer=1024):
    return (
        f"const char table[{table}] = {{1}};\nchar buffer[{buffer}];\nint count = 5;\n"
        "void reset(void) { for (;;) buffer[count++] = table[*(volatile int *)&count]; }\n"
    )


def linked(folder, *flags, table=96):
    (folder / "fw.ld").write_text(SCRIPT)
    return build(folder, COMPILER, *FLAGS.split(), "-Tfw.ld", *flags, source=source(table))
