"""The server as a shared cache: for cachesvc at /remote/, and for other build tools."""
