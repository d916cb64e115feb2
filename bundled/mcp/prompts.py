"""The servers' prompts as slash commands: `/mcp__SERVER__PROMPT ARGUMENT...`."""

import asyncio
import re
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from inspan.bundled.mcp.server import McpServer
from inspan.bundled.mcp.tools import qualified_name, unique_name
from inspan.extension import Context, Extension, ToolError

if TYPE_CHECKING:
    import mcp_types as types

_ARGUMENT = re.compile(r"""(?:([\w.-]+)=)?(?:"([^"]*)"|'([^']*)'|(\S+))""")
_LIST_SECONDS = 15


class PromptCommands:
    """The commands that are registered for the servers' prompts."""

    def __init__(self, ext: Extension, servers: dict[str, McpServer]) -> None:
        self._ext = ext
        self._servers = servers
        self._prompts: dict[str, tuple[McpServer, types.Prompt]] = {}  # by their commands' names

    def register(self) -> None:
        for name in self._prompts:
            self._ext.remove_command(name)
        self._prompts.clear()
        for server in self._servers.values():
            for prompt in server.prompts:
                name = unique_name(server.name, prompt.name, self._prompts)
                self._prompts[name] = (server, prompt)
                description = (prompt.description or prompt.title or prompt.name).strip().partition("\n")[0]
                self._ext.add_command(name, description, partial(self._send, name), argument_hint=_hint(prompt))

    async def expand_when_listed(self, typed: str) -> str | None:
        """The prompt that some typed text names, once its server has listed them. None if it is no such command."""
        name, *arguments = typed.split(maxsplit=1) or [""]
        owners = [each for each in self._servers.values() if name.startswith(f"/{qualified_name(each.name, '')}")]
        if not owners:
            return None
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(each.prompts_listed.wait() for each in owners)), _LIST_SECONDS)
        if name[1:] not in self._prompts:
            raise ToolError(f"There is no MCP prompt {name}; /mcp shows how its server stands.")
        return await self._expand(name[1:], "".join(arguments))

    async def _send(self, name: str, arguments: str, ctx: Context) -> None:
        await ctx.send_user_message(await self._expand(name, arguments))

    async def _expand(self, name: str, arguments: str) -> str:
        server, prompt = self._prompts[name]
        declared = prompt.arguments or []
        values = parse_arguments(arguments, [argument.name for argument in declared])
        if missing := [argument.name for argument in declared if argument.required and argument.name not in values]:
            raise ToolError(f"It needs {', '.join(missing)}. Use /{name} {_hint(prompt)}")
        text = await server.use(lambda connection: connection.get_prompt(prompt.name, values))
        if not text.strip():
            raise ToolError(f"The MCP server {server.name} gave an empty prompt.")
        return text if declared else f"{text}\n\n{arguments}".strip()


def parse_arguments(text: str, names: list[str]) -> dict[str, str]:
    """Values by name, from `name=value` or else in order. The last takes the rest of the words."""
    values: dict[str, str] = {}
    words: list[str] = []
    for found in _ARGUMENT.finditer(text):
        value = found[2] or found[3] or found[4] or ""
        if found[1] in names:
            values[found[1]] = value
        else:
            words.append(found[0] if found[1] else value)
    if unnamed := [name for name in names if name not in values]:
        values |= dict(zip(unnamed, words, strict=False))
        if rest := words[len(unnamed) - 1 :]:
            values[unnamed[-1]] = " ".join(rest)
    return values


def _hint(prompt: "types.Prompt") -> str:
    return " ".join(f"<{each.name}>" if each.required else f"[{each.name}]" for each in prompt.arguments or ())
