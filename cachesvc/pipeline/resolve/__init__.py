"""From a request to its Plan: the root, the sources, the command, the tools and the Key."""
