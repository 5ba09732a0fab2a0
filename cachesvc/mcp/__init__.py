"""The MCP front end: tools and resources over the service, with no build logic of its own."""
