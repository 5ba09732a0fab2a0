"""A checkout as a Tree: which files count, and their Digests."""
