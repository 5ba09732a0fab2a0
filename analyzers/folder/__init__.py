"""Find where an output names the folder that it was built in, and whether it needs that folder."""
