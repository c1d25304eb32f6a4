"""One tool registry, served as HTTP and MCP, with the console and the scheduled sync beside it."""
