"""The program's entry point. `python -m cachesvc` is the same as `cachesvc`."""

import gc
import os


def run() -> None:
    # Collecting garbage during the imports, and taking the interpreter apart afterwards, would be
    # a fifth of a hit's time. Every write is flushed as it is made.
    gc.set_threshold(50_000)
    from cachesvc.cli import main

    os._exit(main())


if __name__ == "__main__":
    run()
