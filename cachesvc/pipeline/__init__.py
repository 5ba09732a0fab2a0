"""The way of a request, with a folder for each stage. `flow.py` shows them in order."""
