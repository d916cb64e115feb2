"""The agent's side of the protocol. Each session has a connection of its own to the fleet."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from tempfile import NamedTemporaryFile
from typing import Any

import acp
from acp import RequestError, schema
from msgspec.structs import replace

from inspan.bus import VERSION
from inspan.bus.codec import encode
from inspan.bus.messages.commands import ConfigChange, ModelSelector, SetMode, SetModel
from inspan.bus.messages.gateway import ResolveModel
from inspan.bus.messages.store import FindSession, ListSessions, ReadState
from inspan.bus.model.config import Config
from inspan.bus.model.modes import parse_mode
from inspan.bus.model.resources import Resources
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.ids import iso_time
from inspan.common.json_values import JsonObject
from inspan.frontends.acp import auth, content
from inspan.frontends.acp.options import config_options, modes
from inspan.frontends.acp.session import AcpSession
from inspan.frontends.acp.transport import StdioTransport
from inspan.frontends.client.connect import open_connection
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.locate import new_header
from inspan.frontends.client.session import Session
from inspan.frontends.shared.json_lines import READ_BYTES

_INTERNAL_ERROR = -32603
_AUTH_REQUIRED = -32000
_MAX_LISTED = 200


async def serve(change: ConfigChange, selector: ModelSelector) -> None:
    """Serves an editor until stdin ends. `change` applies to every session, and `selector` to new ones."""
    agent = AcpAgent(change, selector)
    transport = StdioTransport(*await acp.stdio_streams(READ_BYTES), on_sent=agent.on_sent)
    try:
        await acp.run_agent(agent, transport)  # type: ignore[arg-type]  # what it leaves out is "method not found"
    finally:
        await agent.close()


class AcpAgent:
    """Handles an editor's requests. The ACP library calls the method that has the request's name."""

    _editor: acp.Client

    def __init__(self, change: ConfigChange, selector: ModelSelector) -> None:
        self._change = change
        self._selector = selector
        self._agent_dir = AgentDir()
        self._sessions: dict[str, AcpSession] = {}
        self._files = ExitStack()
        self._has_forms = False

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    def on_sent(self, message: JsonObject) -> None:
        """Starts a new session's updates once the editor has been given its id. It would drop earlier ones."""
        match message:
            case {"result": {"sessionId": str(session_id)}} if session_id in self._sessions:
                self._sessions[session_id].start_updates()

    async def close(self) -> None:
        with self._files:
            await asyncio.gather(*(opened.close() for opened in self._sessions.values()))

    async def initialize(
        self, protocol_version: int, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        elicitation = client_capabilities.elicitation if client_capabilities else None
        self._has_forms = bool(elicitation and elicitation.form)
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": True},
            "sessionCapabilities": {"list": {}, "close": {}},
        }
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities.model_validate(capabilities),
            agent_info=schema.Implementation(name="inspan", version=VERSION),
            auth_methods=auth.methods(client_capabilities),
        )

    async def authenticate(self, method_id: str, **_: Any) -> schema.AuthenticateResponse:
        """Succeeds if there is a model to use. The login itself happens in a terminal."""
        if method_id != auth.METHOD:
            raise RequestError.invalid_params({"methodId": method_id})
        with _as_request_errors(), closing(await self._connect()) as connection:
            await connection.coordinator.ask(ResolveModel(connection.caller))
        return schema.AuthenticateResponse()

    async def new_session(self, cwd: str, mcp_servers: Any = None, **_: Any) -> schema.NewSessionResponse:
        with _as_request_errors():
            if not (os.path.isabs(cwd) and os.path.isdir(cwd)):
                raise InspanError(f"{cwd} is not the absolute path of a folder.")
            opened = await self._open(None, os.path.realpath(cwd), mcp_servers or ())
            problem = opened.session.opened.problem
            if problem and problem.code == "no_model":  # the editor offers its login, and then asks again
                await self.close_session(opened.session.id)
                raise InspanError(problem.message, problem.code)
            options = await config_options(opened.session)
            await opened.attach()
            return schema.NewSessionResponse(
                session_id=opened.session.id, config_options=options, modes=modes(opened.session)
            )

    async def load_session(self, session_id: str, mcp_servers: Any = None, **_: Any) -> schema.LoadSessionResponse:
        """Opens a session and replays it. A session stays in its own folder, whichever the editor names."""
        with _as_request_errors():
            await self.close_session(session_id)
            opened = await self._open(session_id, "", mcp_servers or ())
            options = await config_options(opened.session)
            await opened.replay()
            await opened.attach()
            opened.start_updates()
            return schema.LoadSessionResponse(config_options=options, modes=modes(opened.session))

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _as_request_errors(), closing(await self._connect()) as connection:
            states = await connection.store.ask(ListSessions(cwd and os.path.realpath(cwd), limit=_MAX_LISTED))
        return schema.ListSessionsResponse(
            sessions=[
                schema.SessionInfo(session_id=s.id, cwd=s.config.cwd, title=s.title, updated_at=iso_time(s.updated))
                for s in states
            ]
        )

    async def close_session(self, session_id: str, **_: Any) -> None:
        if opened := self._sessions.pop(session_id, None):
            await opened.close()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _as_request_errors():
            return await self._session(session_id).prompt(content.message_of(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        with _as_request_errors():
            await self._session(session_id).cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> schema.SetSessionModeResponse:
        with _as_request_errors():
            await self._session(session_id).session.do(SetMode(parse_mode(mode_id)))
        return schema.SetSessionModeResponse()

    async def set_config_option(
        self, config_id: str, session_id: str, value: Any, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        with _as_request_errors():
            session = self._session(session_id).session
            match config_id:
                case "model":
                    await session.do(SetModel(ModelSelector(value)))
                case "thinking":
                    await session.do(SetModel(ModelSelector(thinking=value)))
                case "mode":
                    await session.do(SetMode(parse_mode(str(value))))
                case _:
                    raise InspanError(f"There is no option {config_id}.")
            return schema.SetSessionConfigOptionResponse(config_options=await config_options(session))

    def _session(self, session_id: str) -> AcpSession:
        if session_id not in self._sessions:
            raise RequestError.session_not_found(session_id)
        return self._sessions[session_id]

    async def _connect(self) -> Connection:
        return await open_connection(asyncio.get_running_loop(), self._agent_dir)

    async def _open(self, handle: str | None, cwd: str, servers: Sequence[Any]) -> AcpSession:
        connection = await self._connect()
        try:
            if handle is None:
                session = await Session.open(
                    connection, new_header(Config(cwd)), self._change_with(servers), self._selector
                )
            else:
                state = await connection.store.ask(ReadState(await connection.store.ask(FindSession(handle))))
                # Attaching to a run changes nothing.
                change = ConfigChange() if state.busy else self._change_with(servers)
                session = await Session.open(connection, state.id, change)
        except BaseException:
            connection.close()
            raise
        self._sessions[session.id] = AcpSession(self._editor, session, has_forms=self._has_forms)
        return self._sessions[session.id]

    def _change_with(self, servers: Sequence[Any]) -> ConfigChange:
        """Adds the editor's MCP servers. They may come with keys, so the log gets only the name of a private file."""
        if not servers:
            return self._change
        file = self._files.enter_context(NamedTemporaryFile(dir=self._agent_dir.run, prefix="mcp-", buffering=0))  # noqa: SIM115
        file.write(encode(content.servers_of(servers)))
        own = self._change.resources or Resources()
        more = replace(own, extensions=(*own.extensions, "mcp"), flags=own.flags | {"mcp-config": file.name})
        return replace(self._change, resources=more)


@contextmanager
def _as_request_errors() -> Iterator[None]:
    try:
        yield
    except InspanError as error:
        raise RequestError(_AUTH_REQUIRED if error.code == "no_model" else _INTERNAL_ERROR, str(error)) from None
