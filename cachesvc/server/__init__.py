"""The team server: MCP and uploads over HTTP, for many users who do not trust each other."""
