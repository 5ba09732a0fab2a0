"""How fast and how exact the reports on binaries are."""
