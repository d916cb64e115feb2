"""Registers the servers' tools. A small set is declared to the model; a large one is left to `tool_search`."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Container
from functools import partial
from typing import Any

from inspan.bundled.mcp import resources, search
from inspan.bundled.mcp.memory import ListedTool
from inspan.bundled.mcp.server import McpServer
from inspan.extension import Context, Extension, ToolResult

_MAX_NAME = 64
_MAX_AUTO_CHARACTERS = 12_000  # of declarations: about 3,000 tokens
_MAX_DECLARED = 100  # OpenAI refuses more than 128 tools, and others need room
_MAX_DESCRIPTION = 10_000
_NO_DEADLINE = 86_400  # a call has its own, which progress puts off


class ToolOffer:
    """The tools and instructions that are registered for the servers."""

    def __init__(self, ext: Extension, servers: dict[str, McpServer]) -> None:
        self.deferred = Counter[str]()  # how many of its tools, by server
        self._ext = ext
        self._servers = servers
        self._owners: dict[str, McpServer] = {}  # by a tool's registered name
        self._searched: dict[str, McpServer] = {}  # the servers that `tool_search` tells of
        self.register()  # so that `--tools` knows the search and resource tools

    def register(self) -> None:
        """Registers what the servers offer now, in the order of `mcp.json`, whichever connected first."""
        for name in self._owners:
            self._ext.remove_tool(name)
        self._owners.clear()
        self.deferred.clear()
        declared = self._to_declare()
        for server in self._servers.values():
            for tool in server.tools:
                self._add(server, tool, is_declared=(server.name, tool.name) in declared)
            is_deferred = not self._is_declared_from(server)
            self._ext.section(_section_name(server), None if is_deferred else server.offering.instructions)
        pending = [each for each in self._servers.values() if each.is_pending and each.config.exposures != {"hidden"}]
        self._searched |= {
            each.name: each for each in self._servers.values() if self.deferred[each.name] or each in pending
        }
        searched = [server for name, server in self._servers.items() if name in self._searched]
        search.register(self._ext, searched, self._owners, active=bool(pending))
        with_resources = [server for server in self._servers.values() if server.offering.has_resources]
        is_declared = any(map(self._is_declared_from, with_resources))
        resources.register(self._ext, with_resources, loaded_by=None if is_declared else search.NAME)

    def _is_declared_from(self, server: McpServer) -> bool:
        """Whether the model learns of the server without a search."""
        if server.tools:
            return self.deferred[server.name] < len(server.tools)
        return bool(server.config.exposures & {"auto", "direct"})

    def _to_declare(self) -> set[tuple[str, str]]:
        """The servers and tools to declare: the direct ones, and those of `auto` if all of them are small."""

        def exposed(server: McpServer, exposure: str) -> list[ListedTool]:
            return [tool for tool in server.tools if server.config.exposure_of(tool.name) == exposure]

        servers = self._servers.values()
        chosen = [(server.name, tool.name) for server in servers for tool in exposed(server, "direct")]
        if sum(_size(tool) for server in servers for tool in exposed(server, "auto")) <= _MAX_AUTO_CHARACTERS:
            chosen += [(server.name, tool.name) for server in servers for tool in exposed(server, "auto")]
        return set(chosen[:_MAX_DECLARED])

    def _add(self, server: McpServer, tool: ListedTool, *, is_declared: bool) -> None:
        name = unique_name(server.name, tool.name, self._owners)
        self._ext.add_tool(
            name,
            _description(tool),
            tool.input_schema,
            partial(_call, server, tool.name),
            read_only=server.config.is_read_only(tool.name),
            timeout=_NO_DEADLINE,
            loaded_by=None if is_declared else search.NAME,
        )
        self._owners[name] = server
        self.deferred[server.name] += not is_declared


async def _call(server: McpServer, tool: str, arguments: dict[str, Any], ctx: Context) -> ToolResult:
    return await server.use(lambda connection: connection.call_tool(tool, arguments, ctx.progress))


def qualified_name(server: str, name: str) -> str:
    return re.sub(r"\W", "_", f"mcp__{server}__{name}", flags=re.ASCII)


def unique_name(server: str, name: str, taken: Container[str]) -> str:
    """The name of a server's tool or prompt in the session."""
    plain = qualified_name(server, name)
    if len(plain) <= _MAX_NAME and plain not in taken:
        return plain
    return f"{plain[: _MAX_NAME - 9]}_{zlib.crc32(ascii((server, name)).encode()):08x}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _section_name(server: McpServer) -> str:
    return f"mcp-{qualified_name(server.name, '').removeprefix('mcp__').strip('_').lower()}"


def _size(tool: ListedTool) -> int:
    return len(json.dumps([tool.name, _description(tool), tool.input_schema]))


def _description(tool: ListedTool) -> str:
    return (tool.description or tool.name)[:_MAX_DESCRIPTION]
