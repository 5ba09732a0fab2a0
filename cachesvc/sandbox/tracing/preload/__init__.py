"""The library that logs a program's read-only calls in its own process, and its supervisor side.

The cost of tracing is the number of notifications, and most come from a few functions of libc.
library.c replaces those. Whatever it does not catch still notifies, so it changes only the speed.
"""

import os


def library_path(machine: str) -> str:
    """Where the compiled library is, if the package was built with a C compiler."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), f"library-{machine}.so")
