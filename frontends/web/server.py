"""Connects the parts, and runs uvicorn until a signal comes or the fleet is stopped."""

import asyncio
import os
import signal
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from inspan.bus.remote.access import Token
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.frontends.client.connect import open_connection
from inspan.frontends.client.connection import Connection
from inspan.frontends.web.access.address import Address
from inspan.frontends.web.access.devices import Devices
from inspan.frontends.web.app import build_app
from inspan.frontends.web.protocol import MAX_MESSAGE_BYTES
from inspan.frontends.web.services import Services
from inspan.frontends.web.sessions import Sessions
from inspan.frontends.web.task_feed import TaskFeed

_SHUTDOWN_SECONDS = 1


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
    """Serves on a listening socket. `on_ready` is called once the fleet has answered."""

    async def connect_for_session() -> Connection:
        extra = await open_connection(loop, agent_dir, connection.caller)
        extra.restarts_fleet = False  # the first connection does
        return extra

    loop = asyncio.get_running_loop()
    connection = await open_connection(loop, agent_dir)
    services = Services(
        address=address,
        devices=Devices(agent_dir),
        connection=connection,
        sessions=Sessions(connect_for_session),
        feed=TaskFeed(connection),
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
        await services.feed.load()
        following = services.background.spawn(services.feed.follow())
        following.add_done_callback(lambda _: server.stop())
        services.background.spawn(services.feed.keep_times_current())
        on_ready(services)
        await server.serve([listener])
        if following.done():
            following.result()
    finally:
        services.background.cancel()
        await services.sessions.close()
        connection.close()
