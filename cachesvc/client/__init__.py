"""Build a local checkout on a team server. Nothing here needs Linux."""
