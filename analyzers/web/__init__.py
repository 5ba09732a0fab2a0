"""Web assets, which are known by their names and not by their bytes."""
