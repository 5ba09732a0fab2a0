"""Find who refers to whom in a linked file, by scanning its code and data.

graph     the entry point for the edges between owners
program   what the scan needs to know of a native file; `elf` and `pe` fill it in
scan      the addresses that each place refers to; `x86` and its peers decode the code
places    the owner of an address, and the pieces that no symbol covers
"""
