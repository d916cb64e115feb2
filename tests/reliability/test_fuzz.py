"""Seeded damage to what each of our parsers reads.

FUZZ_ROUNDS=30000 FUZZ_SEED=7 pytest --timeout 0 tests/reliability/test_fuzz.py    goes further
"""

import json
import os
import random
from contextlib import suppress

import msgspec
import pytest

from inspan.actors.executor.fs.edit_match import Edit, apply, plan
from inspan.actors.executor.resources.parsing import read_skill, read_template, read_theme
from inspan.actors.gateway.apis import adapter
from inspan.actors.gateway.http.sse import EventSplitter
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.actors.gateway.response.reply import ProviderReply
from inspan.bus.codec import encode
from inspan.bus.messages import commands, store
from inspan.bus.model.caller import Caller
from inspan.bus.model.config import Config
from inspan.bus.model.conversation import ReplyBlock, UserMessage
from inspan.bus.model.records import Created, Notified, Record
from inspan.bus.model.state import SessionState
from inspan.bus.remote.access import Token
from inspan.bus.transport import wire
from inspan.bus.transport.loop import SmallLoop
from inspan.bus.transport.sockets import Peer, Routes
from inspan.common.config_file import read_config, update_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.frontends.client.batch import parse_tasks
from inspan.frontends.export.formats import render
from inspan.frontends.rpc.protocol import COMMANDS
from inspan.frontends.rpc.tasks import TASK_COMMANDS
from inspan.runtime.templates import expand_template
from inspan.store.files.importer import Importer
from inspan.store.files.session_file import SessionFile
from inspan.store.projections.branch import Branch
from inspan.store.projections.messages import entry_time
from inspan.store.projections.repair import TargetModel, repair

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1000"))
DEEP = b"[" * 990 + b"]" * 990
SPLINTERS = [
    *(bytes([byte]) for byte in b'{}[]",:\\\n\r\0 -$#&*!|\xff\xc3'),
    *(b"\xef\xbb\xbf", b"\xe2\x80\xa8", b"\\ud800", b"\\U99999999", b"\\u0000", b"1e999", b"NaN", b"null", b"9" * 5000),
    *(b"/*", b"//", b"---\n", b"\n\n", b"data: ", b"${", b"${@:", b":-", DEEP),
]
ODD_JSON = [b"null", b"true", b"0", b"-1", b"1.5", b"1e308", b"1e999", b"9" * 30, b"9" * 400, b"NaN", b'""', b'"x"']
ODD_JSON += [b'"\\ud800"', b'"\\u0000"', b"[]", b"[null]", b'["x"]', b"[{}]", b"{}", b'{"type":"x"}', b'"../x"', DEEP]


@pytest.fixture
def chance(request):
    return random.Random(request.node.name + os.environ.get("FUZZ_SEED", ""))


def damaged(data, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randint(0, len(data))
        end, elsewhere = start + chance.choice((0, 0, 1, 1, 5, 40)), chance.randint(0, len(data))
        data = data[:start] + chance.choice((*SPLINTERS, b"", b"", data[elsewhere : elsewhere + 30])) + data[end:]
    return data


def with_odd_value(value, chance):
    """As JSON, with one value anywhere in it left out or replaced by one that does not belong."""

    def marked(value):
        if not (value and isinstance(value, dict | list)) or chance.random() < 0.05:
            return "HERE"
        copy, key = value.copy(), chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        copy[key] = marked(value[key])
        if chance.random() < 0.08:
            del copy[key]
        return copy

    return json.dumps(marked(value)).encode().replace(b'"HERE"', chance.choice(ODD_JSON))


def spoilt(value, chance):
    return with_odd_value(value, chance) if chance.random() < 0.7 else damaged(json.dumps(value).encode(), chance)


def test_a_bus_request_is_handled_or_refused_and_always_answered(chance):
    submit = commands.Submit(UserMessage("hello", timestamp=1), "steer")
    samples = [
        commands.Command("s", "c", Caller(b"A=1"), submit),
        store.Append("s", "a", 1, [Record(1, 1, Created("s", "t", Config("/"))), Record(2, 1, Notified("w"))], True),
    ]
    routes, handled, sent = Routes(), [], []
    for sample in samples:
        routes.on(type(sample), lambda _, message: handled.append(message))
    peer = Peer(SmallLoop(), routes, b"t", sent.append)
    for _ in range(ROUNDS):
        sample = chance.choice(samples)
        header = b"1 t %b 7\n" % type(sample).__name__.encode()
        body = spoilt(json.loads(encode(sample)), chance)
        before = len(handled)
        peer.receive(*wire.unpack(header + body)[2:])
        assert wire.unpack(sent.pop())[2:4] == (b"ok" if len(handled) > before else b"failed", 7)
        with suppress(ValueError):
            peer.receive(*wire.unpack(damaged(header, chance) + body)[2:])
    assert 0 < len(handled) < ROUNDS


def _chat(**delta):
    return {"id": "r", "model": "m", "choices": [{"index": 0, "delta": delta}]}


def _output(kind, index, **fields):
    return {"type": f"response.{kind}", "output_index": index, **fields}


_FUNCTION = {"type": "function_call", "id": "f", "call_id": "c", "name": "read", "arguments": '{"a": 1}'}
STREAMS = {
    "openai-completions": [
        _chat(reasoning="hm", reasoning_details=[{"type": "reasoning.text", "index": 0, "text": "h"}] * 2),
        _chat(content="hi"),
        _chat(tool_calls=[{"index": 0, "id": "c", "function": {"name": "read", "arguments": '{"a": 1}'}}]),
        {"choices": [{"finish_reason": "tool_calls"}], "usage": {"prompt_tokens": 9, "completion_tokens": 2}},
    ],
    "anthropic-messages": [
        {"type": "message_start", "message": {"id": "r", "model": "m", "usage": {"input_tokens": 9}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "s"}},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "c", "name": "read"}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": '{"a": 1}'}},
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ],
    "openai-responses": [
        _output("output_item.added", 0, item={"type": "reasoning", "id": "t"}),
        _output("reasoning_summary_text.delta", 0, delta="hm"),
        _output("output_item.done", 0, item={"type": "reasoning", "id": "t", "encrypted_content": "e", "summary": []}),
        _output("output_item.added", 1, item=_FUNCTION | {"arguments": ""}),
        _output("function_call_arguments.delta", 1, delta='{"a": 1}'),
        _output("output_item.done", 1, item=_FUNCTION),
        {"type": "response.completed", "response": {"id": "r", "status": "completed", "usage": {"input_tokens": 9}}},
    ],
    "google-generative-ai": [
        {"candidates": [{"content": {"parts": [{"text": "hm", "thought": True, "thoughtSignature": "s"}]}}]},
        {"candidates": [{"content": {"parts": [{"functionCall": {"name": "read", "args": {"a": 1}}}]}}]},
        {"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 9}},
    ],
}


@pytest.mark.parametrize("api", STREAMS)
def test_a_stream_gives_a_reply_that_can_be_logged_or_a_failure(api, chance):
    def read(events, step):
        stream, reply, splitter = (
            b"".join(b"data: %b\n\n" % event for event in events),
            ProviderReply(),
            EventSplitter(),
        )
        reader = adapter(api).reader(reply)
        with suppress(ProviderFailure):
            for start in range(0, len(stream), step):
                reader.read(splitter.feed(stream[start : start + step]))
                reply.measure()
                encode(reply.take_deltas())
            reader.read(splitter.finish())
        return reply

    clean = [json.dumps(event).encode() for event in STREAMS[api]]
    assert read(clean, 7).stop == "stop" and read(clean, 7).content()[-1].arguments == {"a": 1}
    for _ in range(ROUNDS):
        events, at = list(clean), chance.randrange(len(clean))
        events[at] = spoilt(STREAMS[api][at], chance)
        events.insert(chance.randint(0, len(events)), chance.choice([b"", b"[DONE]", *clean]))
        reply = read(events, chance.randint(50, 500))
        assert msgspec.json.decode(encode(reply.content()), type=tuple[ReplyBlock, ...]) == reply.content()
        assert reply.usage.is_plausible


_USAGE = {"input": 9, "output": 2, "totalTokens": 11, "cost": {"total": 0.5}}
_CALL = {"type": "toolCall", "id": "c", "name": "edit", "arguments": {"path": "a", "edits": [{"oldText": "a"}]}}
_REPLY = {"api": "a", "provider": "p", "model": "m", "usage": _USAGE, "stopReason": "toolUse", "timestamp": 2}
_RESULT = {"toolCallId": "c", "toolName": "edit", "isError": False, "details": {"diff": "+a"}, "timestamp": 3}
_BLOCKS = [{"type": "text", "text": "hello"}, {"type": "image", "data": "AAAA", "mimeType": "image/png"}]
_ENTRIES = [
    {"type": "model_change", "provider": "p", "modelId": "m"},
    {"type": "message", "message": {"role": "user", "content": _BLOCKS, "timestamp": 1}},
    {"type": "message", "message": {"role": "assistant", "content": [_BLOCKS[0], _CALL], **_REPLY}},
    {"type": "message", "message": {"role": "toolResult", "content": _BLOCKS, **_RESULT}},
    {"type": "compaction", "summary": "s", "firstKeptEntryId": "e1", "tokensBefore": 5, "usage": _USAGE},
    {"type": "context_edit", "targetId": "e3", "replacement": {"content": _BLOCKS}},
    {"type": "label", "targetId": "e1", "label": "l"},
    {"type": "custom_message", "customType": "t", "content": "c", "display": True, "details": {"a": 1}, "other": 1},
    {"type": "branch_summary", "fromId": "e1", "summary": "s"},
    {"type": "session_info", "name": "n"},
]
SESSION = [{"type": "session", "version": 3, "id": "s", "timestamp": "2026-01-01T00:00:00Z", "cwd": "/"}] + [
    entry | {"id": f"e{at}", "parentId": f"e{at - 1}" if at else None, "timestamp": "2026-01-01T00:00:00Z"}
    for at, entry in enumerate(_ENTRIES)
]


def spoilt_session(chance, **header):
    values = [SESSION[0] | header, *SESSION[1:]]
    lines, at = [json.dumps(value).encode() for value in values], chance.randrange(len(values))
    lines[at] = spoilt(values[at], chance)
    return b"\n".join(lines)


def test_a_session_file_is_refused_or_can_be_stored_and_sent(chance):
    taken = 0
    for _ in range(ROUNDS):
        try:
            entries = list(SessionFile("file", spoilt_session(chance).split(b"\n"), id).entries())
        except InspanError:
            continue
        taken += 1
        copy = Importer.into_new(Created("s", "2026-01-01T00:00:00Z", Config("/")), 0, 1)
        copy.add([(entry, raw, entry_time(entry)) for _, entry, raw in entries])
        assert msgspec.json.decode(encode(copy.state), type=SessionState) == copy.state
        encode(repair(Branch(entry for _, entry, _ in entries).model_messages, TargetModel("p", "a", "m")))
        for kind in ("jsonl", "markdown", "html") if taken % 3 == 0 else ():
            assert b"".join(render(copy.state, [msgspec.Raw(raw) for *_, raw in entries], kind))
    assert ROUNDS // 2 < taken < ROUNDS


def test_whatever_was_imported_leaves_the_library_working(harness, chance):
    for number in range(ROUNDS // 4):
        (harness.project / f"{number}.jsonl").write_bytes(spoilt_session(chance, id=f"s{number}"))
    assert "Internal error" not in harness.run("import", harness.project, status=None).stderr
    assert len(harness.json("sessions", "list", "--all", "-n", ROUNDS)) > ROUNDS // 8
    assert harness.json("search", "hello")
    for command in (["usage"], ["sessions", "list", "--all"], ["sessions", "rebuild"]):
        harness.run(*command)


def test_every_rpc_line_gets_a_response(harness, chance):
    sample = {"message": "hi", "images": [_BLOCKS[1]], "streamingBehavior": "steer", "provider": "test", "mode": "all"}
    sample |= {"modelId": "scripted", "level": "low", "enabled": True, "name": "n", "entryId": "e", "query": "q"}
    client = harness.rpc()
    for number in range(ROUNDS // 2):
        kind, shape = chance.choice(sorted((COMMANDS | TASK_COMMANDS).items()))
        fields = {name: sample.get(name, "none") for name in shape.__struct_encode_fields__}
        line = spoilt(fields | {"type": kind, "id": number}, chance).replace(b"\n", b" ").replace(b"/", b"_")
        client.write(b"%b\n" % (line.strip() or b"?"))
        assert "Internal error" not in client.until("response").get("error", ""), line
    assert client.ask("get_state")


def test_an_edit_is_refused_or_keeps_both_ends_of_the_file(chance):
    body = "one ‘two’ \r\n\tthree – é\n\nfour  \r\nfive".encode()
    done = 0
    for _ in range(ROUNDS):
        inner = damaged(body, chance)
        start = chance.randrange(len(inner) or 1)
        old = inner[start : start + chance.randint(0, 12)].decode(errors="ignore").replace("‘", "'").replace("\r", "")
        with suppress(InspanError):
            edited = apply(before := b"<@>" + inner + b"<%>", plan(before, [Edit(old, "NEW")]))
            assert edited.startswith(b"<@>") and edited.endswith(b"<%>") and edited.count(b"NEW") == 1
            done += 1
    assert done > ROUNDS // 4


def test_a_damaged_token_is_refused_or_the_same(chance):
    token = Token("tcp://127.0.0.1:1", "executor", b"f" * 32, b"s" * 32, None)
    assert Token.parse(token.text) == token
    for _ in range(ROUNDS):
        with suppress(InspanError):
            assert Token.parse(damaged(token.text.encode(), chance).decode(errors="surrogateescape")) == token


FRONTMATTER = b"""---
name: review
description: >
  Reviews "code": twice
argument-hint: [file] [line]
tools: &a [read, {x: "y"}]
again: *a
---
Look at $1, ${2:-here} and ${@:2:1} in $ARGUMENTS.
"""


def test_front_matter_templates_themes_and_task_lists_are_read_or_refused(tmp_path, chance):
    path, read = tmp_path / "SKILL.md", 0
    for _ in range(ROUNDS):
        path.write_bytes(damaged(FRONTMATTER, chance))
        with suppress(InspanError):
            encode(read_skill(path, "user"))
            encode(expand_template(read_template(path, "user").body, damaged(b"a 'b c'", chance).decode("latin-1")))
            read += 1
        path.write_bytes(spoilt({"name": "t", "vars": {"a": "b", "b": "#fff"}, "colors": {"text": "a"}}, chance))
        with suppress(InspanError):
            encode(read_theme(path, "user"))
        with suppress(InspanError):
            encode(parse_tasks(spoilt({"prompt": "p", "name": "n", "x": 1}, chance).decode("latin-1"), "tasks"))
    assert ROUNDS // 4 < read < ROUNDS


COMMENTED = b"""// mine
{
  "a": 1, // why
  "url": "http://x/*y*/", /* kept */
  "retry": {"enabled": true /* inner */, "list": [1, {"b": 2},],},
  "last": null
}
"""


def test_saving_a_config_file_changes_what_was_asked_and_keeps_its_comments(tmp_path, chance):
    def change(content):
        holder = content["retry"] if isinstance(content.get("retry"), dict) and chance.random() < 0.5 else content
        for _ in range(chance.randint(1, 3)):
            name = chance.choice(["a", "url", "last", "enabled", "list", "new"])
            holder.pop(name, None) if chance.random() < 0.4 else holder.update({name: chance.choice([True, {"//": 1}])})
        wanted.append(content)

    path, wanted = tmp_path / "settings.json", []
    for number in range(ROUNDS // 2):
        path.write_bytes(before := damaged(COMMENTED, chance) if number % 2 else COMMENTED)
        try:
            update_config(path, change)
        except InspanError:
            assert number % 2 and path.read_bytes() == before
        else:
            assert json.dumps(read_config(path, JsonObject), sort_keys=True) == json.dumps(wanted[-1], sort_keys=True)
            assert number % 2 or all(word in path.read_text() for word in ("// mine", "// why", "kept", "inner"))
