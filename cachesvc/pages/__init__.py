"""The HTML pages, which the command line writes and the team server serves."""
