"""Connects the parts, and runs uvicorn until a signal comes or the fleet is stopped."""

import asyncio
import os
import signal
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn

from inspan.bus.model.caller import Caller
from inspan.bus.remote.access import Token
from inspan.bus.transport.loop import ignore_result
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.frontends.client.connect import open_connection
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.remote_connection import RemoteConnection
from inspan.frontends.web.access.address import Address
from inspan.frontends.web.access.devices import Devices
from inspan.frontends.web.app import build_app
from inspan.frontends.web.fleet_status import FleetStatus
from inspan.frontends.web.protocol import MAX_MESSAGE_BYTES
from inspan.frontends.web.services import Services
from inspan.frontends.web.sessions import Sessions
from inspan.frontends.web.task_feed import TaskFeed

_SHUTDOWN_SECONDS = 1
_FIRST_ANSWER_SECONDS = 2  # time for the fleet to refuse a token, before a link is printed


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, connection: Connection) -> None:
        super().__init__(config)
        self._connection = connection

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise a signal again once it has stopped, before the sessions are detached from."""
        yield

    def stop(self) -> None:
        self.should_exit = True
        self._connection.restarts_fleet = False  # a Procfile's other lines are ending too


def tls_context(address: Address) -> ssl.SSLContext | None:
    """The user's certificate, ready to serve with. Raises InspanError if it cannot be used."""
    if not address.certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(address.certificate, address.private_key)
    except OSError as error:
        raise InspanError(
            f"Cannot use the certificate {address.certificate}: {error.strerror}. "
            "--cert and --key take a PEM certificate and the private key that belongs to it."
        ) from error
    return context


async def serve(
    agent_dir: AgentDir,
    address: Address,
    listener: socket.socket,
    tls: ssl.SSLContext | None,
    *,
    folder: str,
    on_ready: Callable[[Services], None],
) -> None:
    """Serves on a listening socket. `on_ready` is called once the fleet has answered, or seems to be offline."""

    async def connect_for_session() -> Connection:
        extra = await _connect(agent_dir, connection.caller)
        extra.restarts_fleet = False  # the first connection does
        return extra

    loop = asyncio.get_running_loop()
    connection = await _connect(agent_dir)
    services = Services(
        address=address,
        devices=Devices(agent_dir),
        connection=connection,
        sessions=Sessions(connect_for_session),
        feed=TaskFeed(connection),
        fleet=FleetStatus(connection),
        folder=None if connection.is_remote else folder,
        is_read_only=connection.is_remote and Token.parse(os.environ["INSPAN_JOIN"]).role == "watch",
    )
    config = uvicorn.Config(
        build_app(services),
        http="h11",
        ws="websockets-sansio",
        ws_max_size=MAX_MESSAGE_BYTES,
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        ssl_context_factory=(lambda *_: tls) if tls else None,
    )
    server = _Server(config, connection)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # nohup
            loop.add_signal_handler(number, server.stop)
    try:
        following = services.background.spawn(services.feed.follow())
        following.add_done_callback(lambda _: server.stop())
        loading = services.background.spawn(services.feed.loaded.wait())
        first_answer: list[asyncio.Future[Any]] = [following, loading]
        await asyncio.wait(first_answer, timeout=_FIRST_ANSWER_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not following.done():
            services.background.spawn(services.feed.keep_times_current())
            services.background.spawn(services.fleet.watch())
            on_ready(services)
            await server.serve([listener])
        if following.done():
            following.result()
    finally:
        services.background.cancel_all()
        await services.sessions.close()
        connection.close()


async def _connect(agent_dir: AgentDir, caller: Caller | None = None) -> Connection:
    """A connection to the fleet. One on another machine need not be in reach, now or later."""
    loop = asyncio.get_running_loop()
    if token := os.environ.get("INSPAN_JOIN"):
        connection = RemoteConnection(loop, agent_dir, caller, token, gives_up=False)
        ignore_result(connection.first_greeting)  # a refusal also fails every request
        return connection
    return await open_connection(loop, agent_dir, caller)
