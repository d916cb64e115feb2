"""The gateway: credentials, HTTP and the wire APIs. Nothing above it knows a provider's shape.

It keeps nothing that matters. After a restart the coordinator repeats the request that was cut,
with the whole history.

    routes      answers the coordinator
    models/     which providers and models exist (data/ ships the catalogue), and which one a user means
    auth/       credentials: keys, sign-ins and the clouds'
    request/    a conversation as the bytes of a request, and one request from start to finish (`generation`)
    apis/       the wire formats, without I/O: each writes requests, and reads the events of a stream
    http/       addresses, proxies, certificates, connections and the framing of streams
    response/   a reply as it arrives, its cost, and how it can fail
"""

import asyncio
import gc
from contextlib import suppress
from importlib import import_module

from inspan.actors.actor import Actor
from inspan.actors.gateway.http.tls import empty_ssl_context
from inspan.actors.gateway.routes import Gateway
from inspan.common.gc_tuning import collect_seldom


async def serve(actor: Actor) -> None:
    gateway = Gateway(actor.agent_dir, lambda notice: link.send(notice))  # noqa: PLW0108
    actor.busy = gateway.is_busy
    link = actor.join("gateway", gateway.routes(), lambda _: gateway.reset())
    try:
        # The slowest import is not needed to pick a model, so it goes on behind the first answers.
        gc.disable()  # imports make no garbage
        await asyncio.to_thread(load_http)
        collect_seldom()
        gateway.preload()
        await asyncio.Future()
    finally:
        link.close()
        await gateway.close()


def load_http() -> None:
    """Imports httpx, and what httpx would leave for the first request to wait for."""
    import_module("inspan.actors.gateway.http.transport")
    with suppress(ImportError):
        for name in ("httpcore", "encodings.idna"):
            import_module(name)
        import anyio

        anyio.run(anyio.sleep, 0)  # its first use imports its asyncio backend
    empty_ssl_context()  # the first context sets OpenSSL up
