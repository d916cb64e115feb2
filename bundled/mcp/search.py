"""`tool_search`, with which the model loads the deferred tools that it needs.

It only names them in its result. The session then declares them, and their calls pass the same gates as any other.
"""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from textwrap import shorten
from typing import Any, NamedTuple

from msgspec import json

from inspan.bundled.mcp.server import McpServer
from inspan.extension import Context, Extension, Text, ToolDeclaration, ToolResult

NAME = "tool_search"
_DESCRIPTION = (
    "Find and load more tools, which you can call from your next reply on. "
    "Search here before you say that something cannot be done. The tools come from these MCP servers:\n"
)
_DEFAULT_LIMIT = 5
_SCHEMA = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "Keywords, or tools' exact names. Empty to list the names"},
        "limit": {"type": "integer", "minimum": 1, "maximum": 20, "description": f"Default {_DEFAULT_LIMIT}"},
    },
    "required": ["query"],
}
_SERVERS_BYTES = 1100  # the declaration is in every request
_SUMMARY_BYTES = 400
_LOADED_BYTES = 40_000  # by one search, after its best match
_MAX_RUNNERS_UP = 15
_MAX_LISTED = 500
_WAIT_SECONDS = 60


def register(ext: Extension, servers: Sequence[McpServer], owners: Mapping[str, McpServer], *, active: bool) -> None:
    """Registers the tool. A deferred tool makes it active anyway; `active` is for servers that have yet to answer."""
    description = _DESCRIPTION + _server_list(servers)
    ext.add_tool(NAME, description, _SCHEMA, partial(_search, servers, owners), read_only=True, active=active)


class Match(NamedTuple):
    """A tool that a search found."""

    tool: ToolDeclaration
    score: float = 1


def ranked(query: str, tools: Sequence[ToolDeclaration], about: Mapping[str, str]) -> list[Match]:
    """The tools that have any of the query's words, best first. `about` describes each one's server."""
    import sqlite3

    words = _words(query).split()
    if not words:
        return []
    rows = [
        (index, _words(tool.name), tool.description, _words(" ".join([*_texts(tool.parameters), about[tool.name]])))
        for index, tool in enumerate(tools)
    ]
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE tools USING fts5(name, description, rest, tokenize='porter unicode61')")
        index.executemany("INSERT INTO tools (rowid, name, description, rest) VALUES (?, ?, ?, ?)", rows)
        any_word = " OR ".join(f'"{word}"' for word in words)
        best_first = "SELECT rowid, -bm25(tools, 8, 2, 1) AS score FROM tools WHERE tools MATCH ? ORDER BY score DESC"
        return [Match(tools[row], score) for row, score in index.execute(best_first, [any_word])]


async def _search(
    servers: Sequence[McpServer], owners: Mapping[str, McpServer], arguments: dict[str, Any], ctx: Context
) -> ToolResult:
    await asyncio.gather(*(server.wait(_WAIT_SECONDS) for server in servers if server.is_pending))
    active = (await ctx.snapshot()).tools  # so nothing is found that --tools leaves out
    tools = [tool.declaration for tool in active if tool.loaded_by == NAME or tool.name in owners]
    query = arguments["query"]
    about = {tool.name: owners[tool.name].config.description if tool.name in owners else "" for tool in tools}
    named = _named(query, tools)
    found = list(map(Match, named)) or ranked(query, tools, about)
    loaded = _to_load(found[: len(named) or int(arguments.get("limit", _DEFAULT_LIMIT))])
    if loaded:
        lines = ["These tools are loaded:", *(f"- {tool.name}: {_first_line(tool.description)}" for tool in loaded)]
        if others := [match.tool for match in found[len(loaded) :][:_MAX_RUNNERS_UP]]:
            lines.append(f"Other matches, which a search for their names loads: {_names(others)}")
    else:
        lines = [
            f"Nothing was loaded. A search for a name loads it: {_names(tools)}" if tools else "There are no tools."
        ]
    declared = {owners.get(tool.name) for tool in active if not tool.loaded_by}  # their instructions are a section
    for server in dict.fromkeys(owners.get(tool.name) for tool in loaded):
        if server and server.offering.instructions and server not in declared:
            lines.append(f"\nThe server {server.name} says:\n{server.offering.instructions}")
    for server in servers:
        if server.failure or server.is_pending:
            lines.append(f"\nThe server {server.name} is not connected: {server.failure or 'it has yet to answer.'}")
    return ToolResult((Text("\n".join(lines)),), loaded_tools=tuple(tool.name for tool in loaded))


def _named(query: str, tools: Sequence[ToolDeclaration]) -> list[ToolDeclaration]:
    """The tools that the query names, if it is nothing but names. One without its prefix must have several words."""
    names = query.replace(",", " ").replace("-", "_").split()
    found = [
        [tool for tool in tools if tool.name == name or ("_" in name and tool.name.endswith(f"__{name}"))]
        for name in dict.fromkeys(names)
    ]
    return [tool for matches in found for tool in matches] if all(found) else []


def _to_load(found: Sequence[Match]) -> list[ToolDeclaration]:
    """The matches that are near the best, while they fit. What is loaded is paid for in every later request."""
    kept = [match.tool for match in found if match.score >= found[0].score / 2]
    while len(kept) > 1 and len(json.encode(kept[1:])) > _LOADED_BYTES:
        kept.pop()
    return kept


def _server_list(servers: Sequence[McpServer]) -> str:
    share = min(_SUMMARY_BYTES, _SERVERS_BYTES // max(1, len(servers)))
    lines = (_cut(f"- {server.name}: {_summary(server)}", max(share, len(server.name) + 2)) for server in servers)
    return _cut("\n".join(line.rstrip(": ") for line in lines), _SERVERS_BYTES + len(servers))


def _summary(server: McpServer) -> str:
    """What a server offers. No prompt waits for a deferred one, so its own words would change the cached prefix."""
    if server.config.description or not server.config.exposures & {"auto", "direct"}:
        return " ".join(server.config.description.split())
    return f"{_first_line(server.offering.instructions)} {', '.join(tool.name for tool in server.tools)}".strip()


def _texts(schema: Any) -> Iterator[str]:
    """The names of a schema's properties and their descriptions, at any depth."""
    children = schema.items() if isinstance(schema, dict) else enumerate(schema) if isinstance(schema, list) else ()
    for key, value in children:
        if key == "description" and isinstance(value, str):
            yield value
        elif key == "properties" and isinstance(value, dict):
            yield from value
        yield from _texts(value)


def _words(text: str) -> str:
    """The text as words apart, with snake_case and camelCase split."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)))


def _names(tools: Sequence[ToolDeclaration]) -> str:
    more = f", and {len(tools) - _MAX_LISTED} more" if len(tools) > _MAX_LISTED else ""
    return ", ".join(tool.name for tool in tools[:_MAX_LISTED]) + more


def _first_line(text: str) -> str:
    return shorten(text.strip().partition("\n")[0], 150, placeholder="...")


def _cut(text: str, size: int) -> str:
    """At most `size` bytes of the text."""
    return text.encode()[:size].decode(errors="ignore")
