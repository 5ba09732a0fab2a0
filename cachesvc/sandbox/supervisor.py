"""The entry point of a job's supervisor process, run as `python -I -S supervisor.py`.

A script is compiled at every start, so the work is in supervision/, whose bytecode is cached.
"""

import os
import sys

if __name__ == "__main__":
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
    from cachesvc.sandbox.supervision.main import main

    main()
