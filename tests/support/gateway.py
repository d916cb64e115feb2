"""The real gateway on real sockets, with a hub where the coordinator would be."""

import asyncio
import json
import os
import random
import shutil
import ssl
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import pytest
import uvloop

from inspan.actors.actor import Actor
from inspan.actors.gateway import serve
from inspan.bus.messages.gateway import Generate, ResolvedModel, ResolveModel
from inspan.bus.messages.workers import Hello, Progress
from inspan.bus.model.caller import Caller
from inspan.bus.model.conversation import (
    AssistantMessage,
    Image,
    SystemMessage,
    Text,
    Thinking,
    ToolCall,
    ToolDeclaration,
    ToolResultMessage,
    Usage,
    UserMessage,
)
from inspan.bus.model.models import ModelRef
from inspan.bus.transport.sockets import Hub, Routes
from inspan.common.agent_dir import AgentDir
from inspan.frontends.testing.scripted_model import Received, Response, ScriptedModel, chunk, ending, fail
from support.strict_model import StrictModel

APIS = ("openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai")
KEY = "sk-test-0123456789abcdef"
PICTURE = Image(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==", "image/png"
)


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


class GatewayHarness:
    """A real gateway with a stand-in for the coordinator.

    Both run on a loop in a thread, so that a test reads from top to bottom.
    """

    def __init__(self, folder: Path) -> None:
        self.agent_dir = AgentDir(folder)
        self.agent_dir.prepare()
        self.progress: list[Progress] = []
        self.actor = Actor(self.agent_dir, "gateway", 1)
        self._works = count()
        self._peer: Any = None
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> "GatewayHarness":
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
        temporary = self.agent_dir.path / "temporary"
        temporary.write_text(content if isinstance(content, str) else json.dumps(content))
        temporary.replace(self.agent_dir.path / name)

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

    def resolve(self, pattern: str | None = None, env: dict[str, str] | None = None, **fields: Any) -> ResolvedModel:
        return self.ask(ResolveModel(caller(**env or {}), pattern, **fields))

    def _listen(self) -> None:
        routes = Routes()
        self._peer = None
        routes.on(Hello, lambda peer, _: setattr(self, "_peer", peer))
        routes.on(Progress, lambda _, progress: self.progress.append(progress))
        self._hub = self._call(lambda: Hub(self._loop, self.agent_dir.endpoint("coordinator"), routes, epoch=1))
        wait_for(lambda: self._peer)

    def _call(self, function: Callable[[], Any]) -> Any:
        async def call() -> Any:
            return function()

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result(20)


def sse(*events: object) -> bytes:
    return b"".join(b"data: %b\n\n" % json.dumps(event, ensure_ascii=False).encode() for event in events)


def text_stream(api: str, text: str) -> tuple[bytes, bytes]:
    """A reply in any API: all that comes before its ending, and the ending."""
    if api == "openai-completions":
        return chunk({"content": text}), ending()
    if api == "openai-responses":
        delta = {"type": "response.output_text.delta", "output_index": 0, "delta": text}
        return sse(delta), sse({"type": "response.completed", "response": {"status": "completed"}})
    if api == "anthropic-messages":
        start = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
        delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}
        stop = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
        return sse(start, delta), sse(stop, {"type": "message_stop"})
    return sse({"candidates": [{"content": {"parts": [{"text": text}]}}]}), sse(
        {"candidates": [{"finishReason": "STOP"}]}
    )


def says(api: str, text: str = "ok") -> Response:
    return Response([b"".join(text_stream(api, text))])


def calls(api: str, name: str, arguments: dict[str, Any], seal: str) -> Response:
    """Signed thinking and then one call, in any API."""
    text = json.dumps(arguments)
    if api == "openai-completions":
        function = {"name": name, "arguments": text}
        body = chunk({"reasoning_details": [{"type": "reasoning.encrypted", "data": seal}]})
        body += chunk({"tool_calls": [{"index": 0, "id": "call_1", "function": function}]}) + ending("tool_calls")
    elif api == "openai-responses":
        thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": seal}
        call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": name, "arguments": text}
        body = sse({"type": "response.completed", "response": {"status": "completed", "output": [thought, call]}})
    elif api == "anthropic-messages":
        thought = {"type": "thinking", "thinking": "hm", "signature": seal}
        blocks = thought, {"type": "tool_use", "id": "call_1", "name": name, "input": arguments}
        starts = ({"type": "content_block_start", "index": at, "content_block": b} for at, b in enumerate(blocks))
        body = sse(*starts, {"type": "message_stop"})
    else:
        part = {"functionCall": {"name": name, "args": arguments}, "thoughtSignature": seal}
        body = sse({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]})
    return Response([body])


def assistant(*content: Any, api: str = APIS[0], model: str = "test/m", stop: Any = "stop") -> AssistantMessage:
    return AssistantMessage(content, api, *model.split("/", 1), Usage(), stop, timestamp=2)


def result(call_id: str, *content: Any, is_error: bool = False) -> ToolResultMessage:
    return ToolResultMessage(call_id, "read", content, is_error, timestamp=3)


class Server(StrictModel):
    """A scripted server with `pages` beside the model's endpoints, as local servers and catalogues have."""

    def __init__(self) -> None:
        super().__init__()
        self.pages: dict[str, object] = {}
        handler: Any = self.RequestHandlerClass
        self.RequestHandlerClass = type("Handler", (handler,), {"do_GET": handler.do_POST})

    def refusal(self, request: Received) -> Response | None:
        if request.path in self.pages:
            page = self.pages[request.path]
            return page if isinstance(page, Response) else Response([json.dumps(page).encode()])
        if not request.body or request.path.startswith("/api/"):  # a question that not every server answers
            return fail(404, "no such page")
        return super().refusal(request)


def make_certificate(folder: Path, names: str) -> tuple[str, str]:
    """The paths of a self-signed certificate and its key. `names` is as in `subjectAltName`."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    certificate = str(folder / "ca.pem")
    key = str(folder / "key.pem")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    command = [*make.split(), f"subjectAltName={names}", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


def serve_tls(server: ScriptedModel, folder: Path) -> str:
    """Call before it starts. Gives the path of its self-signed certificate, good for 127.0.0.1 and models.invalid."""
    certificate, key = make_certificate(folder, "IP:127.0.0.1,DNS:models.invalid")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return certificate


def signed_reply(api: str, **fields: Any) -> AssistantMessage:
    """Thinking, text and a call, with the signatures that this API's adapter gives them."""
    seal = "U0VBTA=="
    summary = [{"type": "summary_text", "text": "pondering"}]
    thinking, text, call = {
        "openai-completions": ([{"type": "reasoning.text", "text": "pondering", "signature": seal}], None, None),
        "openai-responses": (
            {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": seal},
            '{"v":1,"id":"msg_1","phase":"commentary"}',
            "fc_1",
        ),
        "anthropic-messages": (seal, None, None),
        "google-generative-ai": (seal, None, seal),
    }[api]
    thought = Thinking("pondering", thinking if isinstance(thinking, str) else json.dumps(thinking))
    return assistant(
        thought, Text("Looking.", text), ToolCall("call_1", "read", {"path": "é"}, call), api=api, **fields
    )


def random_history(seed: object) -> list[Any]:
    """Every kind of message and damage, in any order."""
    chance = random.Random(str(seed))
    pick = chance.choice

    def call_id() -> str:
        return pick(["call_1", "0", "", "call_a|fc_" + "x" * 80, "functions.read:0"])

    def content() -> tuple[Any, ...]:
        blocks = [Text("hello é"), Text(""), Text(" \n"), PICTURE, Image("broken", "image/bmp")]
        return tuple(chance.choices(blocks, k=chance.randint(0, 3)))

    def reply() -> AssistantMessage:
        api = pick(APIS)
        odd = [Text(" "), Thinking("unsigned"), Thinking("", "U0VBTA==", redacted=True)]
        odd += [ToolCall(call_id(), pick(["read", "", "a b"]), {}) for _ in range(3)]
        blocks = chance.choices([*signed_reply(api).content, *odd], k=chance.randint(0, 4))
        stop = pick(["stop", "toolUse", "toolUse", "length", "error", "aborted"])
        return assistant(*blocks, api=api, model=pick(["test/m", "test/m", "other/m"]), stop=stop)

    def patch() -> SystemMessage:
        tool = ToolDeclaration(pick(["read", "a b"]), "Does it.", pick([{}, {"anyOf": [{"properties": {"a": {}}}]}]))
        return SystemMessage(pick(["", "Be brief."]), {"rules": pick([None, "Be kind."])}, (tool,), timestamp=0)

    makers = [
        lambda: user(content()),
        reply,
        lambda: result(call_id(), *content(), is_error=pick([True, False])),
        patch,
    ]
    return [make() for make in chance.choices(makers, [3, 4, 4, 1], k=chance.randint(0, 14))]
