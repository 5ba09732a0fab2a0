"""The server's disk: what takes it, and the cap on all of that."""
