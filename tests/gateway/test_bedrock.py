"""ConverseStream: its frames, its replies and failures, and what each family of models is sent."""

import json
import random
import struct
import sys
from base64 import b64decode, b64encode
from itertools import pairwise
from pathlib import Path

import pytest

from inspan.actors.gateway.http.event_stream import FrameSplitter
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.bus.messages.gateway import ListModels
from inspan.bus.model.conversation import SystemMessage, Text, Thinking, ToolCall
from inspan.frontends.testing.scripted_model import Response
from support.clouds import BEARER, Bedrock, Vertex, converse, delta, frame
from support.gateway import PICTURE, assistant, caller, random_history, result, user
from support.hosted import answer

API = "bedrock-converse-stream"
CLAUDE = "amazon-bedrock/us.anthropic.claude-sonnet-4-6"
RECORDINGS = Path(__file__).parents[3] / "shared/cloud-recordings"
recorded = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="the recordings are not in this repository")


@pytest.fixture
def bedrock(hosted):
    return Bedrock(hosted)


@pytest.fixture
def ask(gateway, hosted, bedrock):
    def ask(*history, model=CLAUDE, env=None, **fields):
        shell = caller(**hosted.variables, AWS_BEARER_TOKEN_BEDROCK=BEARER, **env or {})
        return gateway.generate(*history, model=model, caller=shell, **fields)

    return ask


@recorded
@pytest.mark.parametrize("path", sorted(RECORDINGS.glob("*.eventstream")), ids=lambda path: path.stem)
def test_a_recording_reads_as_botocore_reads_it(ask, bedrock, path):
    from botocore.eventstream import EventStreamBuffer

    data = path.read_bytes()
    buffer = EventStreamBuffer()
    buffer.add_data(data)
    events = [{message.headers[":event-type"]: json.loads(message.payload)} for message in buffer]
    splitter = FrameSplitter()
    assert [json.loads(event) for at in range(len(data)) for event in splitter.feed(data[at : at + 1])] == events
    bedrock.play(Response([data]), converse())
    reply = ask()
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    reasoning = [each["reasoningContent"] for each in deltas if "reasoningContent" in each]
    thoughts = [block for block in reply.content if isinstance(block, Thinking)]
    assert "".join(b.text for b in reply.content if isinstance(b, Text)) == "".join(d.get("text", "") for d in deltas)
    assert "".join(block.thinking for block in thoughts) == "".join(each.get("text", "") for each in reasoning)
    seals = [each.get("signature") or each.get("redactedContent") for each in reasoning]
    assert [block.thinking_signature for block in thoughts if block.thinking_signature] == list(filter(None, seals))
    arguments = "".join(each["toolUse"]["input"] for each in deltas if "toolUse" in each)
    assert [call.arguments for call in reply.tool_calls] == ([json.loads(arguments)] if arguments else [])
    usage = events[-1]["metadata"]["usage"]
    assert (reply.usage.input, reply.usage.output) == (usage["inputTokens"], usage["outputTokens"])
    assert reply.stop_reason == ("toolUse" if arguments else "stop")
    assert not ask(user("go"), reply, user("more")).failed


def random_header(rng, name):
    """A header of any of the ten types."""
    kind = rng.randrange(10)
    value = rng.randbytes([0, 0, 1, 2, 4, 8, rng.randrange(300), 0, 8, 16][kind])
    value = ("é" * rng.randrange(200)).encode() if kind == 7 else value
    return struct.pack("B2sB", 2, name, kind) + (struct.pack(">H", len(value)) if kind in (6, 7) else b"") + value


@pytest.mark.parametrize("seed", range(3))
def test_any_frames_split_anywhere_read_as_botocore_reads_them_and_damage_is_never_passed_on(seed):
    from botocore.eventstream import EventStreamBuffer, ParserError

    def by_botocore(pieces):
        buffer = EventStreamBuffer()
        for piece in pieces:
            buffer.add_data(piece)
            yield from ({message.headers[":event-type"]: json.loads(message.payload)} for message in buffer)

    def by_us(pieces):
        splitter = FrameSplitter()
        return [json.loads(event) for piece in pieces for event in splitter.feed(piece)]

    rng = random.Random(seed)
    for _ in range(50):
        data = bytearray()
        for number in range(rng.randint(1, 5)):
            others = b"".join(random_header(rng, b"h%d" % at) for at in range(rng.randrange(6)))
            data += frame(f"kind{number}", {"text": "x" * rng.randrange(500)}, headers=others)
        ends = sorted(rng.choices(range(len(data)), k=8))
        spans = list(pairwise((0, *ends, rng.choice((len(data), ends[-1])))))
        pieces = [bytes(data[start:end]) for start, end in spans]
        assert by_us(pieces) == list(by_botocore(pieces))
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        with pytest.raises(ParserError):
            list(by_botocore([bytes(data)]))
        with pytest.raises(ProviderFailure):
            by_us([bytes(data)])


@recorded
def test_the_vertex_recording(gateway, hosted):
    Vertex(hosted).script = lambda _: Response([(RECORDINGS / "vertex-gemini.sse").read_bytes()])
    shell = caller(**hosted.variables, GOOGLE_CLOUD_API_KEY=Vertex.KEY)
    reply = gateway.generate(model="google-vertex/gemini-3-flash-preview", caller=shell)
    assert (reply.content[0].text, reply.usage.input, reply.usage.output) == ("OK", 5, 101)


def test_any_history_makes_a_request_that_bedrock_takes(ask, bedrock):
    models = [CLAUDE, "amazon-bedrock/openai.gpt-oss-120b", "amazon-bedrock/us.meta.llama3-3-70b-instruct-v1:0"]
    for seed in range(60):
        model = random.Random(seed).choice(models)
        assert not ask(*random_history(seed), model=model, conversation=str(seed), thinking="low").failed
    odd = assistant(Thinking("unsigned"), ToolCall("a b", "read", {"": 1, "in": [{"": 2}]}), api=API, model=CLAUDE)
    assert not ask(user("go"), odd, result("a b", PICTURE, is_error=True)).failed


def test_redacted_reasoning_in_pieces_and_cached_tokens_add_up(ask, bedrock, gateway):
    gateway.write("settings.json", {"cacheRetention": "long"})
    pieces = (delta(0, reasoningContent={"redactedContent": b64encode(part).decode()}) for part in (b"a", b"bcde"))
    bedrock.play(converse(*pieces, delta(1, text="ok"), cacheReadInputTokens=100, cacheWriteInputTokens=1000))
    reply = ask(SystemMessage("Be brief.", timestamp=0), user("go"), conversation="c")
    assert b64decode(reply.content[0].thinking_signature) == b"abcde" and reply.usage.prompt_tokens == 1110
    assert reply.usage.cost.cache_write == pytest.approx(reply.usage.cost.input * 200)
    assert bedrock.requests[0].body.count(b'{"cachePoint":{"type":"default","ttl":"1h"}}') == 2


def exception(name, message):
    return Response([delta(0, text="so far"), frame(name, {"message": message}, "exception")])


@pytest.mark.parametrize(
    ("response", "kind", "said"),
    [
        (exception("throttlingException", "Too many tokens, please wait."), "rateLimit", "Too many tokens"),
        (exception("modelStreamErrorException", "It broke."), "transient", "It broke"),
        (exception("validationException", "Input is too long for requested model."), "overflow", "too long"),
        (answer({"message": "Input is too long for requested model."}, 400), "overflow", "too long"),
        (answer({"Message": "You have no access to the model."}, 403), "auth", "no access to the model. Check"),
        (converse(stop="guardrail_intervened"), "refusal", "guardrail"),
        (converse(stop="malformed_tool_use"), "transient", "malformed"),
        (Response([delta(0, text="cut"), delta(0, text="off")[:20]]), "transient", "ended before"),
        (Response([delta(0, text="right").replace(b"right", b"wrong")]), "transient", "damaged"),
        (Response([b"<html>Sign in to the Wi-Fi</html>"]), "transient", "not the event stream"),
    ],
)
def test_a_failure_gets_its_kind(ask, bedrock, response, kind, said):
    bedrock.play(response)
    reply = ask()
    assert reply.error_kind == kind and said in reply.error_message


BINDING = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
ADAPTIVE = {"type": "adaptive", "display": "summarized"}
HIGH = {"output_config": {"effort": "high"}}


@pytest.mark.parametrize(
    ("model", "region", "fields"),
    [
        ("us.anthropic.claude-sonnet-4-6", "us-east-1", {"thinking": ADAPTIVE, **HIGH}),
        (
            "eu.anthropic.claude-opus-5-5",
            "eu-central-1",
            {"thinking": ADAPTIVE | BINDING, **HIGH, "anthropic_beta": ["thinking-binding-controls-2026-08-01"]},
        ),
        (
            "us.anthropic.claude-haiku-4-5-20251001-v1:0",
            "us-east-1",
            {
                "thinking": {"type": "enabled", "budget_tokens": 16384},
                "anthropic_beta": ["interleaved-thinking-2025-05-14"],
            },
        ),
        ("us-gov.anthropic.claude-opus-5-5", "us-gov-west-1", {"thinking": {"type": "adaptive"}, **HIGH}),
        ("arn:aws:bedrock:eu-west-1:1:application-inference-profile/x", "eu-west-1", {"thinking": ADAPTIVE, **HIGH}),
        ("openai.gpt-5.5", "us-east-1", {"reasoning": {"effort": "high"}}),
        ("openai.gpt-oss-120b", "us-east-1", {"reasoning_effort": "high"}),
        ("us.amazon.nova-2-lite-v1:0", "us-east-1", None),
    ],
)
def test_each_family_is_told_to_think_in_its_own_words(ask, bedrock, gateway, model, region, fields):
    own = [{"id": model, "name": "Claude Sonnet 4.6", "reasoning": True}] if model.startswith(("arn", "us-gov")) else []
    gateway.write("models.json", {"providers": {"amazon-bedrock": {"models": own}}})
    ask(model=f"amazon-bedrock/{model}", thinking="high")
    (request,) = bedrock.requests
    assert request.json.get("additionalModelRequestFields") == fields and region in request.headers["host"]


def test_a_damaged_config_file_does_not_send_prompts_to_another_region(ask, gateway, tmp_path):
    (config := tmp_path / "config").write_text("[default\nregion = eu-west-1\n")
    assert "Cannot read the region" in ask(env={"AWS_CONFIG_FILE": str(config)}).error_message
    assert gateway.ask(ListModels(caller(AWS_CONFIG_FILE=str(config), AWS_BEARER_TOKEN_BEDROCK=BEARER), "bedrock"))


def test_a_region_offers_its_own_profiles_and_cannot_name_another_host(gateway, ask):
    shell = caller(AWS_BEARER_TOKEN_BEDROCK=BEARER, AWS_REGION="eu-west-1")
    offered = {model.id for model in gateway.ask(ListModels(shell, "bedrock claude-opus-5-5"))}
    assert offered == {"eu.anthropic.claude-opus-5-5", "global.anthropic.claude-opus-5-5"}
    assert "not a valid AWS region" in ask(env={"AWS_REGION": "example.invalid/"}).error_message


@pytest.mark.parametrize(
    ("module", "provider", "variable", "extra"),
    [
        ("botocore", "amazon-bedrock", "AWS_PROFILE", "inspan[bedrock]"),
        ("google", "google-vertex", "GOOGLE_APPLICATION_CREDENTIALS", "inspan[vertex]"),
    ],
)
def test_a_missing_library_is_named_by_its_extra(gateway, monkeypatch, module, provider, variable, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert extra in gateway.resolve(env={variable: __file__, "GOOGLE_CLOUD_PROJECT": "p"}, provider=provider).unusable
    assert not gateway.resolve(env={"AWS_BEARER_TOKEN_BEDROCK": BEARER}, provider="amazon-bedrock").unusable
