"""Real providers' responses, served again. They are kept outside the repository."""

import json
import random
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from inspan.actors.gateway.apis import adapter
from inspan.actors.gateway.http.sse import EventSplitter
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.actors.gateway.response.reply import ProviderReply
from inspan.bus.model.conversation import AssistantMessage, Text, Thinking
from inspan.bus.model.cost import priced
from inspan.bus.model.models import Prices
from inspan.frontends.testing.scripted_model import Response
from support.gateway import assistant, result, says, user

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "recordings"


def each(pattern):
    return pytest.mark.parametrize("file", sorted(FOLDER.glob(pattern)), ids=lambda f: f"{f.parent.name}/{f.stem}")


def api_of(file):
    return file.parent.name.replace("google-gemini", "google-generative-ai")


def response_for(expectation):
    name = str(expectation).removesuffix(".expected.json")
    if (stream := Path(f"{name}.sse")).exists():
        return Response([stream.read_bytes()])
    error = json.loads(Path(f"{name}.error.json").read_text())
    return Response([error["body"].encode()], error["status"], error["headers"])


@each("*/*.expected.json")
def test_a_recording_is_read_as_expected(gateway, server, file):
    expected = json.loads(file.read_text())
    gateway.provide(server.url, api_of(file), reasoning=True)
    server.play(response_for(file), says(api_of(file)))
    reply = gateway.generate()

    assert reply.stop_reason == expected["stopReason"], reply.error_message
    assert "".join(b.text for b in reply.content if isinstance(b, Text)) == expected.get("text", "")
    assert "".join(b.thinking for b in reply.content if isinstance(b, Thinking)) == expected.get("thinking", "")
    for call, wanted in zip(reply.tool_calls, expected.get("toolCalls", []), strict=True):
        assert (call.id, call.name) == (wanted["id"] or call.id, wanted["name"])
        assert (None if call.arguments_error else call.arguments) == wanted["arguments"]
    usage = msgspec.to_builtins(reply.usage)
    assert all(count in (None, usage[name]) for name, count in (expected.get("usage") or {}).items()), usage
    if error := expected.get("error"):
        assert error["contains"] in reply.error_message
        assert reply.error_kind in (("other", "transient") if error["kind"] == "other" else (error["kind"],))
        if "retryAfterSeconds" in error:
            assert reply.retry_after_ms == error["retryAfterSeconds"] * 1000
    signatures = expected.get("signatures", [])
    assert all(signature in msgspec.json.encode(reply).decode() for signature in signatures)
    if signatures and reply.stop_reason != "error" and (expected.get("text") or reply.tool_calls):
        gateway.generate(user("go"), reply, *(result(call.id, Text("done")) for call in reply.tool_calls))
        places = [server.requests[1].body.index(signature.encode()) for signature in signatures]
        assert places == sorted(places)


def read(api, pieces):
    reply = ProviderReply()
    splitter = EventSplitter()
    failure = None
    reader = adapter(api).reader(reply)
    try:
        for piece in pieces:
            if not reply.closed:
                reader.read(splitter.feed(piece))
        if not reply.closed:
            reader.read(splitter.finish())
    except ProviderFailure as error:
        failure = error.kind, str(error)
    blocks = [(b.kind, b.name, "".join(b.pieces), b.signature) for b in reply.blocks]
    return blocks, reply.usage, reply.stop, failure


@each("*/*.sse")
def test_a_stream_reads_the_same_however_it_is_split(file):
    data = file.read_bytes()
    chance = random.Random(file.name)
    whole = read(api_of(file), [data])
    assert whole[2] or whole[3]
    for pieces in (len(data), 2, 5, 50, len(data) // 7):
        cuts = [0, *sorted(chance.sample(range(1, len(data)), pieces - 1)), len(data)]
        assert read(api_of(file), map(data.__getitem__, map(slice, cuts, cuts[1:]))) == whole


@each("*/*.sse")
def test_a_stream_that_is_cut_short_is_never_whole_with_less(file):
    data = file.read_bytes()
    chance = random.Random(file.name)
    blocks, _, _, failed = read(api_of(file), [data])
    for cut in chance.sample(range(len(data)), 20):
        partial, _, stop, failure = read(api_of(file), [data[:cut]])
        assert failed or failure or not stop or partial == blocks


def spoil(value, chance):
    """The same JSON with one value, at any depth, replaced."""
    if isinstance(value, dict | list) and value and chance.random() < 0.85:
        place = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[place] = spoil(value[place], chance)
        return value
    return chance.choice([None, None, "", "x", -1, 1.5, 10**30, True, [], [None], {}, {"type": None}])


@each("*/*.sse")
def test_any_value_anywhere_gives_a_reply_or_a_failure(file):
    splitter = EventSplitter()
    chance = random.Random(file.name)
    events = [event for event in splitter.feed(file.read_bytes()) + splitter.finish() if event != b"[DONE]"]
    events = events[:12] + events[12:][-12:]
    for _ in range(60):
        spoilt = list(events)
        reply = ProviderReply()
        at = chance.randrange(len(events))
        spoilt[at] = json.dumps(spoil(json.loads(events[at]), chance)).encode()
        with suppress(ProviderFailure):
            adapter(api_of(file)).reader(reply).read(spoilt)
        message = assistant(*reply.content())
        sent = replace(message, usage=priced(reply.usage, Prices(1, 1), charged=reply.charged))
        assert msgspec.json.decode(msgspec.json.encode(sent), type=AssistantMessage) == sent
        assert all(0 <= count < 2**53 for count in msgspec.structs.astuple(sent.usage)[:-1])
        assert sent.usage.cost.total >= 0
