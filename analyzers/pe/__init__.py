"""PE and COFF: the programs, DLLs and objects of Windows."""
