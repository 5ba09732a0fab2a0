"""The tables that Go's linker puts in a program, be it ELF, PE or Mach-O."""
