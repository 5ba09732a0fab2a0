"""A content-addressed build cache and artifact analyzer.

The public surface is the command line and the MCP server. These modules are internal.
"""

__version__ = "0.1.0"
