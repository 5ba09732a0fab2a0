"""`python -m bench.ecosystems [rust|go|node|java|python]...`"""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

from bench import table
from bench.ecosystems.case import measure

print(table.HEADING)
for name in sys.argv[1:] or ("rust", "go", "node", "java", "python"):
    for case in import_module(f"bench.ecosystems.{name}").cases():
        with tempfile.TemporaryDirectory(prefix="cachesvc-bench-") as work:
            measure(case, Path(work))
