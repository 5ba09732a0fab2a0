"""Real projects, built by their own commands and then by cachesvc with no configuration."""
