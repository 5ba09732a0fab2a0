"""Debug information that is kept apart from the file that it describes.

`search` looks in the `places` where such a file may lie, and keeps one only if `matching` proves
that it belongs to the Artifact. `contents` reads its symbols and units for a view. `pdb` and
`split` read the two formats that no binary has.
"""
