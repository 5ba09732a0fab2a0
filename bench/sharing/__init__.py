"""A remote, a team server and workers, all on this machine."""
