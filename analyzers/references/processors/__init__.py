"""Find the addresses in machine code. Each processor's module has a function `scan`."""
