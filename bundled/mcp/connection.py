"""One connection to an MCP server, through the official SDK. Importing this module is slow."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from importlib.metadata import version
from typing import Any, TypeVar

import mcp_types as types
from mcp import Client, MCPError
from mcp.client.oauth import AuthorizationRequiredError
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from inspan.bundled.mcp import content, errors
from inspan.bundled.mcp.elicitation import elicit
from inspan.bundled.mcp.memory import ListedTool, Offering
from inspan.bundled.mcp.repair import parse_leniently, repaired
from inspan.bundled.mcp.server import McpServer, SessionExpired
from inspan.bundled.mcp.transport import Transport, watch_status
from inspan.extension import ToolError, ToolResult

T = TypeVar("T")
_PROBE_SECONDS = 0.5
_MAX_PAGES = 1000
_MAX_PAGES_WITHOUT_NEWS = 3
_MAX_INSTRUCTIONS = 10_000
_RELIST_SECONDS = 2
_LISTEN_AGAIN_SECONDS = 5


class ConnectionFailed(Exception):
    """A connection could not be made."""

    def __init__(self, reason: str, *, needs_login: bool) -> None:
        super().__init__(reason)
        self.needs_login = needs_login


class Connection:
    """Keeps a server's lists current and makes its requests, until it is retired."""

    _client: Client

    def __init__(self, server: McpServer) -> None:
        self.is_retired = False
        self._server = server
        self._config = server.config
        self._transport = Transport(server)
        self._is_open = False
        self._has_probed = False
        self._unused = asyncio.Event()  # it is retired, and its last request is over
        self._tools_stale = asyncio.Event()
        self._prompts_stale = asyncio.Event()
        self._relisting = asyncio.Lock()
        self._deadlines: set[asyncio.Timeout] = set()  # of the requests under way
        self._questions = 0

    async def run(self, on_open: Callable[[], None]) -> None:
        """Connects, and returns when the connection has ended. Raises ConnectionFailed if it never opened."""
        parse_leniently()
        status = watch_status()
        try:
            async with AsyncExitStack() as stack:
                async with asyncio.timeout(self._config.timeout):
                    self._client = await self._shake_hands(stack)
                    await self._list_tools()
                self._is_open = True
                on_open()
                for work in (self._follow_tools(), self._follow_prompts(), self._listen()):
                    stack.callback(self._server.ctx.spawn(work).cancel)
                await self._unused.wait()
        except Exception as error:
            if not self._is_open:
                cause = errors.cause_of(error)
                reason = errors.explained(cause, self._server.name, status.refusal)
                if line := self._transport.last_error_line:
                    reason += f" Its last error output: {line}"
                raise ConnectionFailed(reason, needs_login=isinstance(cause, AuthorizationRequiredError)) from error
        finally:
            self.is_retired = True

    def retire(self) -> None:
        """Has it close once its requests are over, each of which must learn its own outcome."""
        self.is_retired = True
        if not self._deadlines:
            self._unused.set()

    async def call_tool(self, name: str, arguments: dict[str, Any], show: Callable[[str], None]) -> ToolResult:
        async def send(deadline: asyncio.Timeout) -> types.CallToolResult:
            async def on_progress(progress: float, total: float | None, message: str | None) -> None:
                self._restart(deadline)
                show(message or f"{progress:g} of {total or '?'}")

            return await self._client.call_tool(name, arguments, progress_callback=on_progress)

        result = await self._request(send, may_act=True)
        await self._relist_tools(_RELIST_SECONDS)  # a call that adds tools is followed by a request that has them
        return content.as_result(result)

    async def list_resources(self) -> list[dict[str, Any]]:
        async def send(_: object) -> list[Any]:
            found = await self._all_pages(self._client.list_resources, "resources")
            return found + await self._all_pages(self._client.list_resource_templates, "resource_templates")

        shown = {"uri", "uri_template", "name", "description"}
        return [each.model_dump(include=shown, exclude_none=True) for each in await self._request(send)]

    async def read_resource(self, uri: str) -> ToolResult:
        result = await self._request(lambda _: self._client.read_resource(uri))
        return ToolResult(tuple(map(content.as_block, result.contents)))

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> str:
        return content.as_prompt(await self._request(lambda _: self._client.get_prompt(name, arguments)))

    async def _request(self, send: Callable[[asyncio.Timeout], Awaitable[T]], *, may_act: bool = False) -> T:
        """Sends a request under the server's timeout. Any failure is a ToolError."""
        status = watch_status()
        deadline = asyncio.timeout(None)
        try:
            async with deadline:
                self._deadlines.add(deadline)
                self._restart(deadline)
                return await send(deadline)
        except Exception as error:
            cause = errors.cause_of(error)
            reason = errors.explained(cause, self._server.name, status.refusal)
            if errors.needs_earlier_protocol(cause) and self._client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                reason = "it could not ask the user a question. It can from now on, so call it again if that is safe."
                self._server.protocol = "legacy"
                self.is_retired = True
            is_expired = errors.is_expired_session(cause, status.refusal)
            self.is_retired |= is_expired or isinstance(cause, ConnectionClosedError)
            is_harmless = not may_act or errors.was_not_sent(cause) or status.refusal.startswith("HTTP 4")
            effect = "" if is_harmless else ", and may have had an effect"
            failure = SessionExpired if is_expired else ToolError
            raise failure(f"The request to {self._server.name} failed{effect}: {reason}") from None
        finally:
            self._deadlines.discard(deadline)
            if self.is_retired:
                self.retire()

    def _restart(self, deadline: asyncio.Timeout) -> None:
        """Gives a request its whole time again. The clock stands still while the user is being asked."""
        if deadline in self._deadlines and not deadline.expired():
            deadline.reschedule(None if self._questions else asyncio.get_running_loop().time() + self._config.timeout)

    async def _shake_hands(self, stack: AsyncExitStack) -> Client:
        """Connects with the latest protocol that the server has."""
        if self._server.protocol != "legacy":
            try:
                return await stack.enter_async_context(self._new_client("auto"))
            except Exception as error:
                has_ended = isinstance(errors.cause_of(error), ConnectionClosedError)
                if not (has_ended and self._has_probed):  # older servers end over a request that they do not know
                    raise
        return await stack.enter_async_context(self._new_client("legacy"))

    def _new_client(self, mode: str) -> Client:
        return Client(
            self._transport.open(),
            mode=mode,
            client_info=types.Implementation(name="inspan", version=version("inspan")),
            message_handler=self._on_message,
            elicitation_callback=self._on_elicitation,
            middleware=[self._send],
            validate_tool_results=False,  # the call has run by then, and the model can read any result
            cache=None,
        )

    async def _send(self, message: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
        """The SDK's middleware, which every outgoing message passes."""
        if message.method == "initialize" and self._server.protocol in MODERN_PROTOCOL_VERSIONS:
            raise MCPError(types.INVALID_REQUEST, f"it does not speak protocol {self._server.protocol}")
        is_local_probe = message.method == "server/discover" and self._config.url is None
        if is_local_probe and self._server.protocol == "auto" and not self._has_probed:
            # Some servers never answer the probe. One that is only slow to start still has it first, refuses the
            # `initialize` that follows, and is probed again.
            self._has_probed = True
            try:
                return await asyncio.wait_for(call_next(message), _PROBE_SECONDS)
            except TimeoutError:
                raise MCPError(types.METHOD_NOT_FOUND, "No answer") from None
        return repaired(message.method, await call_next(message), self._warn_of_skipped)

    def _warn_of_skipped(self, what: str) -> None:
        self._server.warn(f"The MCP server {self._server.name} listed {what}, which was skipped.")

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_stale.set()
        elif isinstance(message, types.PromptListChangedNotification):
            self._prompts_stale.set()

    async def _on_elicitation(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        self._count_questions(+1)
        try:
            return await elicit(self._server.name, params, self._server.ctx)
        finally:
            self._count_questions(-1)

    def _count_questions(self, change: int) -> None:
        self._questions += change
        for deadline in self._deadlines:
            self._restart(deadline)

    async def _listen(self) -> None:
        """Subscribes to changes of the lists. From 2026-07-28, a server announces them only then."""
        capabilities = self._client.server_capabilities
        has_changes = any(each and each.list_changed for each in (capabilities.tools, capabilities.prompts))
        while has_changes and self._client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            with suppress(Exception):  # a call reports what is wrong with the connection
                async with self._client.listen(tools_list_changed=True, prompts_list_changed=True) as changes:
                    self._tools_stale.set()  # they may have changed while nobody listened
                    self._prompts_stale.set()
                    async for _ in changes:
                        pass  # `_on_message` hears each too
            await asyncio.sleep(_LISTEN_AGAIN_SECONDS)

    async def _follow_tools(self) -> None:
        while await self._tools_stale.wait():
            await self._relist_tools(self._config.timeout)
            await asyncio.sleep(1)  # a server may announce a change with every list

    async def _relist_tools(self, seconds: float) -> None:
        """Lists the tools again if they have changed. If that fails, the last list stands."""
        with suppress(Exception):
            async with asyncio.timeout(seconds), self._relisting:
                if self._tools_stale.is_set():
                    await self._list_tools()
                    self._server.on_change()

    async def _list_tools(self) -> None:
        self._tools_stale.clear()
        has_tools = self._client.server_capabilities.tools is not None
        tools = await self._all_pages(self._client.list_tools, "tools") if has_tools else []
        visible = [tool for tool in tools if self._config.exposure_of(tool.name) != "hidden"]
        self._server.offer(
            Offering(
                [ListedTool(tool.name, tool.description, tool.input_schema) for tool in visible],
                (self._client.instructions or "")[:_MAX_INSTRUCTIONS],
                self._config.exposure != "hidden" and self._client.server_capabilities.resources is not None,
            )
        )

    async def _follow_prompts(self) -> None:
        while self._client.server_capabilities.prompts is not None:
            self._prompts_stale.clear()
            with suppress(ToolError):  # the tools work all the same
                self._server.prompts = await self._request(
                    lambda _: self._all_pages(self._client.list_prompts, "prompts")
                )
            self._server.on_change()
            self._server.prompts_listed.set()
            await asyncio.sleep(1)
            await self._prompts_stale.wait()
        self._server.prompts_listed.set()

    async def _all_pages(self, fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
        """A whole list, with each item once. It ends where the pages bring nothing new, or where a later one fails."""
        items: dict[str, Any] = {}
        cursor = None
        pages_without_news = 0
        for _ in range(_MAX_PAGES):
            try:
                page = await fetch(cursor=cursor)
            except MCPError as error:
                if cursor:
                    self._warn_of_skipped(f"a page of {field} that it could not give")
                elif error.code != types.METHOD_NOT_FOUND:
                    raise
                break
            known = len(items)
            for item in getattr(page, field):
                items.setdefault(getattr(item, "uri", None) or getattr(item, "uri_template", item.name), item)
            pages_without_news = 0 if len(items) > known else pages_without_news + 1
            cursor = page.next_cursor
            if not cursor or pages_without_news >= _MAX_PAGES_WITHOUT_NEWS:
                break
        return list(items.values())
