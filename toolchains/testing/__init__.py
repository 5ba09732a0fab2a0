"""What the ecosystems share in order to run tests and read their outcome. A build loads none of it.

Each ecosystem's own knowledge is in its `tests.py`, and `runners.py` puts questions to all of them.
"""
