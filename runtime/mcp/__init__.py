"""What sessions and `inspan mcp` share of MCP servers: their entries in `mcp.json`, and their logins."""
