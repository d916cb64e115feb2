"""The tools with which the model lists and reads the servers' resources."""

from collections.abc import Sequence
from typing import Any

from inspan.bundled.mcp.server import McpServer
from inspan.extension import Extension, ToolError, ToolResult


def register(ext: Extension, servers: Sequence[McpServer], *, loaded_by: str | None) -> None:
    """Registers the tools for those servers. Without any, they are not active."""
    by_name = {server.name: server for server in servers}

    def named(arguments: dict[str, Any]) -> McpServer:
        if arguments["server"] not in by_name:
            raise ToolError(f"That server has no resources. These have: {', '.join(by_name) or 'none'}.")
        return by_name[arguments["server"]]

    async def list_resources(arguments: dict[str, Any]) -> list[dict[str, Any]]:
        return await named(arguments).use(lambda connection: connection.list_resources())

    async def read_resource(arguments: dict[str, Any]) -> ToolResult:
        return await named(arguments).use(lambda connection: connection.read_resource(arguments["uri"]))

    server = {"server": {"type": "string", "description": f"One of: {', '.join(by_name)}"}}
    for name, description, properties, function in (
        ("list_mcp_resources", "List an MCP server's resources, and its templates for more.", server, list_resources),
        ("read_mcp_resource", "Read a resource of an MCP server.", server | {"uri": {"type": "string"}}, read_resource),
    ):
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        ext.add_tool(name, description, schema, function, read_only=True, active=bool(servers), loaded_by=loaded_by)
