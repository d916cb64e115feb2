"""Offers the tools, resources and prompts of the MCP servers in `mcp.json`. They connect in the background.

server        one server as the session knows it, whether or not it is connected
memory        what earlier sessions learned of a server
tools         which tools are declared, and which are left to `tool_search`
search        that tool
resources     the tools that list and read resources
prompts       prompts as slash commands

These import the SDK, which is slow, so they are loaded only if there is a server:

connection    one connection: its lists and requests
transport     the process or the HTTP client
errors        why a request or a connection failed
repair        replies that the SDK would refuse whole
content       results as the model gets them
elicitation   a server's questions
"""

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path

from inspan.bundled.mcp.prompts import PromptCommands
from inspan.bundled.mcp.server import McpServer, import_sdk
from inspan.bundled.mcp.tools import ToolOffer, counted, qualified_name
from inspan.extension import Block, Context, Extension, InspanError, ToolError, events
from inspan.mcp_config import ServerList, read_servers, written_secrets

ext = Extension()
ext.flag("mcp-config", "")  # one more file of servers
_WAIT_SECONDS = {"direct": 10, "auto": 5, "deferred": 0, "hidden": 0}  # of the first prompt, by exposure
_servers: dict[str, McpServer] = {}
_unused: list[str] = []  # what /mcp says of the rest of the files
_tools = ToolOffer(ext, _servers)
_prompts = PromptCommands(ext, _servers)
_awaited: list[McpServer] = []  # those that the first prompt waits for
_ready = asyncio.Event()  # the servers have connected, or were waited for long enough


@ext.on("session_start")
async def start(ctx: Context) -> None:
    listed = await _read_files(ctx)
    for problem in listed.skipped:
        ctx.notify(problem, "warning")
    _unused.extend([*(f"{name}: disabled" for name in listed.disabled), *listed.skipped, *listed.ignored])
    _servers.update({name: McpServer(name, config, ctx, _on_change) for name, config in listed.enabled.items()})
    state = (await ctx.snapshot()).state
    ctx.spawn(_connect([tool.name for registered in state.registrations for tool in registered.tools], ctx))
    if state.run:  # after a restart, a call may be waiting for its tool
        await _ready.wait()


@ext.on("before_agent_start")
async def wait_for_tools(ctx: Context) -> None:
    if names := ", ".join(server.name for server in _awaited if server.is_connecting and not _ready.is_set()):
        ctx.set_status("mcp", f"Waiting for MCP: {names} (/mcp skip to go on)")
    try:
        await _ready.wait()
    finally:
        ctx.set_status("mcp", None)
    signed_in = [server for server in _servers.values() if await server.has_new_login()]
    for server in signed_in:
        server.connect()
    await asyncio.gather(*(server.wait(_WAIT_SECONDS["direct"]) for server in signed_in))


@ext.on("input")
async def expand_early_prompt(typed: events.Input) -> str | Block | None:
    """Expands a server's prompt that was typed before its command was there, as in `inspan -p`."""
    try:
        return await _prompts.expand_when_listed(typed.text)
    except ToolError as error:
        return Block(str(error))


@ext.command("mcp", argument_hint="[reconnect NAME|skip]")
async def show(arguments: str) -> str:
    """Show the status of the MCP servers, or reconnect to one."""
    action, _, name = arguments.partition(" ")
    if action in ("login", "logout"):
        raise ToolError(f"Run `inspan mcp {action} {name or 'NAME'}` in a terminal. It applies from the next prompt.")
    if action == "skip":
        _ready.set()
        _on_change()
        return "No prompt waits for an MCP server now. A server's tools will come when it answers."
    if action:
        if action != "reconnect" or name not in _servers:
            raise ToolError(
                f"Use /mcp, /mcp skip, or /mcp reconnect with one of: {', '.join(_servers) or 'no servers'}."
            )
        _servers[name].connect()
    await _ready.wait()
    await asyncio.gather(*(server.wait(_WAIT_SECONDS["auto"]) for server in _servers.values()))
    return "\n".join([*map(_status_line, _servers.values()), *_unused]) or "No MCP server is set up."


async def _connect(earlier_tools: list[str], ctx: Context) -> None:
    """Connects to the servers, and offers their tools once those that the first request needs are there.

    It waits only for a server that it knows nothing of.
    """

    def seconds_for(server: McpServer) -> float:
        # A resumed session would lose the tools that it has declared, and with them its cached prefix.
        was_used = any(name.startswith(qualified_name(server.name, "")) for name in earlier_tools)
        return max(_WAIT_SECONDS[each] for each in (("direct",) if was_used else server.config.exposures))

    _awaited.extend(server for server in _servers.values() if server.is_worth_waiting_for and seconds_for(server))
    try:
        for server in _servers.values():
            server.connect()
        if _awaited:
            await import_sdk()
            await asyncio.gather(*(server.wait(seconds_for(server)) for server in _awaited))
        for server in (server for server in _awaited if server.is_connecting):
            server.note_slow()
            server.warn(f"Still connecting to the MCP server {server.name}; its tools will come when it answers.")
    finally:
        _ready.set()
    _on_change()


def _on_change() -> None:
    _prompts.register()
    if _ready.is_set():  # each registration of tools is logged whole, so the first waits for all
        _tools.register()


def _status_line(server: McpServer) -> str:
    if server.is_connecting or server.failure:
        return f"{server.name}: {'connecting' if server.is_connecting else f'failed: {server.failure}'}"
    parts = ["connected", counted(len(server.tools), "tool")]
    parts += [f"{deferred} deferred"] if (deferred := _tools.deferred[server.name]) else []
    parts += [counted(len(server.prompts), "prompt")] if server.prompts else []
    return f"{server.name}: {', '.join(parts)}"


async def _read_files(ctx: Context) -> ServerList:
    files = [ctx.project_mcp]
    try:
        files.insert(0, ctx.user_file("mcp.json"))
    except InspanError as error:
        ctx.notify(f"Its MCP servers were skipped: {error}", "warning")
    if path := str(ctx.flag("mcp-config")):
        with suppress(FileNotFoundError):  # an editor's list lasts only as long as the editor is attached
            files.append(json.loads(Path(path).read_bytes()))
            await ctx.mask(*written_secrets(files[-1], os.environ))  # the session itself masks the other files'
    return read_servers(*files)
