"""Find who refers to whom in a linked file, by scanning its code and data.

There are two entry points: `graph` gives every edge between owners, and `anonymous` charges the
data that no symbol covers to its user. Both get a Scan from `scans`, which asks the module of the
file's format. `elf`, `pe` and `macho` describe a Program, in which `native` finds the addresses
with the help of `processors`, `numbers` and `unwinding`. `wasm` needs none of those.
"""
