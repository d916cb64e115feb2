"""The real gateway on real sockets, with a hub where the coordinator would be."""

import asyncio
import json
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import uvloop

from inspan.actors.gateway import serve
from inspan.actors.runtime import Actor
from inspan.bus.caller import Caller
from inspan.bus.conversation import AssistantMessage, UserMessage
from inspan.bus.generation import Generate, Resolved, ResolveModel
from inspan.bus.home import Home
from inspan.bus.models import ModelRef
from inspan.bus.sockets import Hub, Routes
from inspan.bus.workers import Hello, Progress

APIS = ("openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai")
KEY = "sk-test-0123456789abcdef"


def caller(**variables: str) -> Caller:
    """Offline, so that no test looks at the ports where a developer's own servers may be."""
    return Caller.of({"PATH": os.environ["PATH"], "INSPAN_OFFLINE": "1", **variables})


def user(text: Any) -> UserMessage:
    return UserMessage(text, timestamp=1)


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


class GatewayRig:
    """Runs both ends on a loop in a thread, so that a test reads from top to bottom."""

    def __init__(self, folder: Path) -> None:
        self.home = Home(folder)
        self.home.prepare()
        self.progress: list[Progress] = []
        self.actor = Actor(self.home, "gateway", 1)
        self._works = count()
        self._peer: Any = None
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> "GatewayRig":
        self._thread.start()
        self._serving = self._call(lambda: asyncio.create_task(serve(self.actor)))
        self._listen()
        return self

    def __exit__(self, *_: object) -> None:
        async def stop() -> None:
            self._serving.cancel()
            with suppress(asyncio.CancelledError):
                await self._serving
            self._hub.close(0)
            await self._loop.shutdown_asyncgens()

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result(20)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def restart_coordinator(self) -> None:
        self._call(lambda: self._hub.close(0))
        self._listen()

    def write(self, name: str, content: object) -> None:
        draft = self.home.path / "draft"
        draft.write_text(content if isinstance(content, str) else json.dumps(content))
        draft.replace(self.home.path / name)

    def provide(self, url: str, api: str = APIS[0], provider: dict[str, Any] | None = None, **model: Any) -> None:
        """Makes `test/m` a model at that server."""
        models = [{"id": "m", "contextWindow": 200_000, "input": ["text", "image"], **model}]
        entry = {"baseUrl": f"{url}/v1", "api": api, "apiKey": KEY, "models": models, **(provider or {})}
        self.write("models.json", {"providers": {"test": entry}})

    def start(self, request: Any) -> Future[Any]:
        async def ask() -> Any:
            return await self._peer.ask(request)

        return asyncio.run_coroutine_threadsafe(ask(), self._loop)

    def ask(self, request: Any) -> Any:
        return self.start(request).result(30)

    def tell(self, notice: Any) -> None:
        self._call(lambda: self._peer.send(notice))

    def request(self, *messages: Any, model: str = "test/m", **fields: Any) -> Generate:
        fields = {"work": f"work-{next(self._works)}", "caller": caller(), **fields}
        history = messages if messages or "keep" in fields else (user("go"),)
        return Generate(model=ModelRef(*model.split("/", 1)), messages=history, **fields)

    def generate(self, *messages: Any, **fields: Any) -> AssistantMessage:
        return self.ask(self.request(*messages, **fields))

    def resolve(self, pattern: str | None = None, env: dict[str, str] | None = None, **fields: Any) -> Resolved:
        return self.ask(ResolveModel(caller(**env or {}), pattern, **fields))

    def _listen(self) -> None:
        routes, self._peer = Routes(), None
        routes.on(Hello, lambda peer, _: setattr(self, "_peer", peer))
        routes.on(Progress, lambda _, progress: self.progress.append(progress))
        self._hub = self._call(lambda: Hub(self._loop, self.home.endpoint("coordinator"), routes, epoch=1))
        wait_for(lambda: self._peer)

    def _call(self, function: Callable[[], Any]) -> Any:
        async def call() -> Any:
            return function()

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result(20)
