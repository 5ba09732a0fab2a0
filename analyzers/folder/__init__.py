"""Find where an output names the folder that it was built in, and whether it needs that folder.

settle      the walk through a file and its members, and the argument for why it is right
layouts     which bytes of each format are debug information
mentions    the search for the folder's name
data        whether a mention outside debug information is harmless
debug       the rewrite of debug information
references  which strings of DWARF share their bytes with the folder's name
seals       the checksums and signatures that a rewrite must keep true
zips        the members of a zip file, and writing it anew
packing     compressed data
draft       the copy, and the scratch files
"""
