"""After a deliberate change to a tool or a record: python -m tests.mcp.pin_tools"""

import json
from pathlib import Path

from cachesvc.mcp.tools import TOOLS

with Path(__file__).with_name("tools.jsonl").open("w") as file:
    for tool in TOOLS:
        definition = tool.definition().model_dump(mode="json", by_alias=True, exclude_none=True)
        print(json.dumps(definition, separators=(",", ":")), file=file)
