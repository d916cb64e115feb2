"""An MCP server for the tests: on stdio, or with a socket's descriptor as its argument, on streamable HTTP."""

import asyncio
import os
import socket
import sys

from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("toy", instructions="TOY-INSTRUCTIONS")


@server.tool()
def env(name: str) -> str:
    return os.environ[name]


@server.tool(name="who.am-i")
def who(ctx: Context) -> str:
    return ctx.request_context.request.headers["authorization"]


@server.tool()
def long() -> str:
    return "start" + "x" * 200_000 + "end"


@server.tool()
async def crawl(steps: int, pause: float, ctx: Context) -> str:
    for step in range(steps):
        await asyncio.sleep(pause)
        await ctx.report_progress(step, steps)
    return "arrived"


@server.tool()
def die() -> str:
    with open("died", "a") as file:
        file.write("once\n")
    os._exit(1)


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    await ctx.notify_tools_changed()
    return "done"


class Choice(BaseModel):
    colour: str


@server.tool()
async def ask(ctx: Context) -> str:
    return (await ctx.elicit("Which?", Choice)).action


@server.resource("toy://note")
def note() -> str:
    return "NOTE-TEXT"


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        config = uvicorn.Config(server.streamable_http_app(), log_level="error")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
