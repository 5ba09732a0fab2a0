"""ELF: the programs, libraries and objects of Linux."""
