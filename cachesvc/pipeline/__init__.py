"""The way of a request, a file for each stage. `flow.py` shows them in order."""
