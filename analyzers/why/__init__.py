"""Say why a part of a linked file is there, and what would go with it.

answers   the entry point for a name, and `causes` for the difference between two files
program   the file as nodes, with their sizes and the references between them
listing   what its symbol table says of each symbol and of the objects that were linked
inputs    the archives and objects of the link; `objects` and `coff` read one
origins   where each node came from, and which are the project's own
keeping   what makes the linker keep each node, which is more than the references;
              `relinking` adds what the inputs tell, and `roots` what is left to infer
lookup    the nodes that a name stands for
doubts    how much more may go than can be shown
chains    the way from the project's own code to them
"""
