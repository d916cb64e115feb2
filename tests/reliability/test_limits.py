"""Past a limit comes a clear refusal. Below it, nothing that was accepted wedges a session or the store."""

import asyncio
import json
import os
import resource
import sqlite3
import subprocess
import time
from contextlib import closing
from itertools import repeat
from pathlib import Path

import pytest

from inspan.bus.codec import encode
from inspan.bus.model.conversation import Image, Text, UserMessage
from inspan.bus.model.entries import MessageEntry
from inspan.bus.model.limits import MAX_CALLS, MAX_LINE_BYTES
from inspan.bus.transport.wire import MAX_FRAME_BYTES
from inspan.common import spill
from inspan.common.cached_folders import touch_and_expire
from inspan.common.json_values import MAX_NESTING
from inspan.frontends.client.session import MAX_PROMPT_BYTES
from inspan.frontends.testing.scripted_model import Response, call, chunk, say
from inspan.store.projections import size_limits
from inspan.store.projections.branch import Branch
from support.fleet import INSPAN, Harness, Lines, assert_paired, bash

MIB = 1 << 20
CAPPED = ["prlimit", f"--data={2 << 30}", INSPAN]  # the fleet inherits it
pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")


@pytest.fixture(scope="module")
def _shared_harness():
    with Harness(CAPPED) as harness:
        yield harness


def nested(depth):
    return "[" * depth + "]" * depth


def assert_goes_on(harness, *arguments):
    """From the log alone, and in every process that reads it."""
    for role in ("coordinator", "store"):
        harness.kill(role)
    harness.model.follow(harness.model.default_script)
    assert harness.run(*arguments or ["-c"], "-p", "again").stdout == "ok\n"
    assert_paired(harness.model.requests[-1])
    assert harness.json("search", "again")
    harness.run("export", harness.json("sessions", "list")[0]["id"], harness.project / "page.html")
    harness.run("usage")


def session_file(harness, *lines):
    header = {"type": "session", "version": 3, "id": os.urandom(4).hex(), "cwd": str(harness.project)}
    with open(path := harness.project / "session.jsonl", "w") as file:
        print(json.dumps(header), file=file)
        for number, line in enumerate(lines):
            print(
                f'{{"id":"e{number}","parentId":{json.dumps(f"e{number - 1}" if number else None)},{line}}}', file=file
            )
    return path


@pytest.mark.parametrize(
    "command", [["-p", "@/dev/zero"], ["-p"], ["batch", "/dev/zero"], ["import", "/dev/zero"], ["login", "openai"]]
)
def test_endless_input_is_refused(harness, command):
    with open("/dev/zero") as endless:
        process = harness.start(*command, stdin=endless)
    refusal = process.stderr.read().decode()
    assert process.wait() and ("over the limit" in refusal or "key" in refusal) and "Traceback" not in refusal


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "over the limit of 4 MiB"),
        (f'{{"a": {nested(MAX_NESTING)}}}', "nested over 100"),
        (nested(100_000), "nested over 100"),
        ('{"a": ' + "9" * 5000 + "}", "4300 digits"),
        ("{" + "/* " * 1_000_000, "not valid JSON"),
        ('"' + '\\"' * 1_000_000, "not valid JSON"),
    ],
    ids=["endless", "deep", "very deep", "number", "comments", "quotes"],
)
def test_a_config_file_past_a_limit_is_named(harness, text, cause):
    harness.agent_dir.settings.unlink()
    harness.agent_dir.settings.symlink_to("/dev/zero") if text is None else harness.agent_dir.settings.write_text(text)
    try:
        refusal = harness.refused("-p", "hello")
    finally:
        harness.agent_dir.settings.unlink()
    assert "settings.json" in refusal and cause in refusal


def test_extreme_settings_still_let_a_session_work(harness):
    huge = 10**12
    harness.configure(
        retry={"maxRetries": huge, "maxDelayMs": huge},
        httpIdleTimeoutMs=huge,
        unattended={"maxCost": float("inf")},
        compaction={"keepRecentTokens": huge},
        other=float("nan"),
    )
    assert harness.run("-p", "hello").stdout == "ok\n"


def test_rpc_refuses_and_goes_on(harness):
    client = harness.rpc()
    assert "over the limit of 32 MiB" in client.refused("prompt", message="x" * (MAX_PROMPT_BYTES + 1))
    for depth in (MAX_NESTING, 980, 100_000):
        client.write(f'{{"type": "get_state", "id": {nested(depth)}}}\n'.encode())
        assert "nested over 100" in client.until("response", command="parse")["error"]
    client.prompt("a\0b \ud800")
    assert harness.model.requests[-1].texts("user") == ["a\0b \ufffd"]


def test_a_prompt_is_measured_as_it_is_logged(harness):
    assert "over the limit of 64 MiB" in harness.refused("--no-session", "-p", stdin="text" + "\0" * (12 * MIB))


def test_acp_refuses_and_goes_on(harness):
    def send(method, **params):
        return answer(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))

    def answer(line):
        process.stdin.write(line.encode() + b"\n")
        process.stdin.flush()
        while "id" not in (message := json.loads(lines.next())):
            pass
        return message.get("result") or message["error"]["message"]

    def prompt(text):
        return send("session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])

    process = harness.start("acp", stdin=subprocess.PIPE)
    lines = Lines(process.stdout)
    send("initialize", protocolVersion=1)
    session = send("session/new", cwd=str(harness.project), mcpServers=[])["sessionId"]
    assert "over the limit of 64 MiB" in answer("x" * (MAX_LINE_BYTES + 1))
    assert "over the limit of 32 MiB" in prompt("x" * (MAX_PROMPT_BYTES + 1))
    for line in (nested(100_000), f'{{"a": {nested(500)}}}', "9" * 5000, "[1]"):
        assert "could not be read" in answer(line)
    assert prompt("a\0b \ud800") == {"stopReason": "end_turn"}
    assert harness.model.requests[-1].texts("user") == ["a\0b \ufffd"]


def calls(count):
    return call(*[("read", {"path": f"missing-{n}"}) for n in range(count)])  # equal calls would be cut as a loop


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (lambda: Response(repeat(chunk({"content": "word " * 20_000}))), "16,777,216 characters"),
        (lambda: Response(repeat(chunk({"reasoning_details": [{"data": "x" * 100_000}]}))), "16,777,216 characters"),
        (lambda: Response(repeat(chunk({"content": "a", "reasoning": "b"}))), "1,024 blocks"),
        (lambda: Response(repeat(b"x" * MIB)), "over 64 MiB"),
        (lambda: calls(5000), "256 tool calls"),
    ],
    ids=["text", "details", "blocks", "event", "calls"],
)
def test_a_stream_that_does_not_end_is_stopped(harness, response, cause):
    harness.model.play(response())
    assert cause in harness.refused("-p", "hello")
    harness.model.play(say("ok"))
    assert harness.run("-c", "-p", "again").stdout == "ok\n"


def test_as_many_calls_as_are_allowed_all_get_a_result(harness):
    harness.model.play(calls(MAX_CALLS), say("done"))
    harness.run("-p", "hello")
    assert len(harness.model.requests[-1].texts("tool")) == MAX_CALLS


def test_odd_arguments_wedge_nothing(harness):
    values = [nested(MAX_NESTING - 1), nested(MAX_NESTING), nested(980), nested(100_000), "NaN", "1e999", "9" * 400]
    values += ["9" * 5000, r'"\ud800"', r'"\u0000"']
    asked = [("read", f'{{"path": "a", "{name}": {value}}}') for value in values for name in ("path", "limit", "x")]
    asked += [
        ("bash", f'{{"command": "true", "{name}": {value}}}') for value in values for name in ("command", "timeout")
    ]
    harness.model.play(call(*asked), say("done"))
    harness.events("hello")
    results = harness.model.requests[-1].texts("tool")
    assert len(results) == len(asked) and not [result for result in results if "Internal error" in result]
    assert_goes_on(harness)


EXTENSION = """
from inspan.extension import Extension, Image, Text, ToolCall, ToolResult, Usage
from inspan.bus.model.conversation import Cost
ext = Extension()

def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value

@ext.tool
def give(code: str):
    "Gives."
    return eval(code)

@ext.tool
async def note(depth: int, ctx):
    "Notes."
    await ctx.append_entry("deep", nested(depth))
"""


def test_no_result_of_an_extension_wedges_a_session(harness):
    (harness.project / "odd.py").write_text(EXTENSION)
    harness.env["TMPDIR"] = str(harness.project)
    kept = ["nested(100)", "float('nan')", "10**400", "'\\0'"]
    refused = [f"nested({depth})" for depth in (101, 900, 960, 980, 5000)] + [
        "10**5000",
        "'\\ud800'",
        "'x' * (70 << 20)",
    ]
    codes = [f"ToolResult((Text('fine'),), details={value})" for value in kept + refused]
    codes += ["ToolResult((Text('fine'),), usage=Usage(10**400, cost=Cost(total=1e308)))"] * 2
    notes = [("note", {"depth": depth}) for depth in (100, 101, 970)]
    harness.model.play(call(*[("give", {"code": code}) for code in codes], *notes), say("done"))
    harness.events("-e", "odd.py", "hello")
    fine = [result in ("fine", "Done.") for result in harness.model.requests[-1].texts("tool")]
    assert fine == [True] * len(kept) + [False] * len(refused) + [True, True, True, False, False]
    assert_goes_on(harness)


def test_a_tool_with_a_schema_that_is_too_deep_never_reaches_the_log(harness):
    (harness.project / "odd.py").write_text(EXTENSION + "ext.add_tool('deep', 'Deep.', {'enum': nested(600)}, print)")
    assert "schema of deep is nested over 100" in harness.run("-e", "odd.py", "-p", "hello").stderr


def test_the_results_of_one_reply_are_limited_in_all(harness):
    (harness.project / "odd.py").write_text(EXTENSION)
    harness.model.play(
        call(*[("give", {"code": "ToolResult((Text('fine'),), details='x' * (25 << 20))"})] * 3), say("done")
    )
    harness.run("--no-session", "-e", "odd.py", "-p", "hello")
    results = harness.model.requests[-1].texts("tool")
    assert results.count("fine") == 2 and "limited to 64 MiB in all" in "".join(results)


SDK = """
from inspan.sdk import Agent, SyncAgent
from inspan.common.errors import InspanError

def deep():
    "Gives."
    value = []
    for _ in range(900):
        value = [value]
    return value

with SyncAgent(Agent(tools=[deep])) as agent:
    try:
        agent.prompt("x" * (33 << 20))
    except InspanError as error:
        print(error)
    agent.prompt("hello")
"""


def test_the_sdk_is_held_to_the_same_limits(harness):
    harness.model.play(call(("deep", {})), say("done"))
    process = harness.start("-c", SDK, command=[*CAPPED[:-1], Path(INSPAN).with_name("python")])
    output, errors = process.communicate(timeout=30)
    assert b"over the limit of 32 MiB" in output, errors
    assert "nested over 100" in harness.model.requests[-1].texts("tool")[0]


def test_a_long_queued_message_is_not_in_the_state_row_and_survives_a_restart(own_harness):
    harness, long = own_harness, "word " * 400_000
    harness.offer(contextWindow=10**7)
    client = harness.rpc()
    harness.hold(client, say("first"), say("second"))
    client.ask("follow_up", message=long)
    with closing(sqlite3.connect(harness.agent_dir.database)) as sql:
        assert sql.execute("SELECT max(length(state)) FROM sessions").fetchone()[0] < 10_000
    assert harness.json("ps")[0]["queued"] == 1
    for role in ("store", "coordinator"):
        harness.kill(role)
    harness.release()
    client.until("agent_settled")
    assert harness.model.requests[-1].texts("user") == ["task", long]


def test_the_queue_is_limited_in_all(own_harness):
    client = own_harness.rpc()
    for _ in range(2):
        client.ask("follow_up", message="x" * 22 * MIB)
    assert "limit of 64 MiB" in client.refused("follow_up", message="x" * 22 * MIB)


def test_what_is_imported_wedges_nothing(harness):
    usage = {"input": 10**30, "totalTokens": 10**400, "cost": {"total": 1e308}}
    reply = {"role": "assistant", "content": [], "api": "", "provider": "", "model": "", "stopReason": "stop"}
    spender = f'"type":"message","message":{json.dumps(reply | {"usage": usage, "timestamp": 10**30})}'
    deep = '"type":"custom_message","customType":"a","content":"b","display":true,"details":'
    assert "nested too deeply" in harness.refused("import", session_file(harness, deep + nested(950)))
    path = session_file(harness, spender, spender, deep + nested(150), '"type":"message"', '"kind":"none"')
    assert_goes_on(harness, "--session", path)


def test_a_history_larger_than_a_frame_can_be_opened_and_continued(own_harness):
    image = json.dumps({"type": "image", "mimeType": "image/png", "data": "A" * (4 * MIB)})
    texts = [f"image {number}" for number in range(MAX_FRAME_BYTES // (4 * MIB) + 1)]
    opening = '"type":"message","message":{"role":"user","timestamp":0,"content":'
    path = session_file(own_harness, *(f'{opening}[{{"type":"text","text":"{text}"}},{image}]}}' for text in texts))
    own_harness.run("--session", path, "-p", "hello")
    sent = own_harness.model.requests[-1].texts("user")
    assert [text.partition("(")[0].strip() for text in sent] == [*texts, "hello"]
    assert "too many" in sent[0] and "too many" not in sent[-2]


def test_a_history_that_grows_in_memory_loses_its_oldest_images_and_no_words(monkeypatch):
    monkeypatch.setattr(size_limits, "WHOLE_BYTES", 8 * MIB)
    branch, image = Branch(), Image("A" * MIB, "image/png")
    for number in range(64):
        branch.add(MessageEntry(UserMessage((Text(str(number)), image), timestamp=0), id=str(number)))
    assert len(encode(branch.model_messages)) < 9 * MIB
    assert [message.content[0].text for message in branch.model_messages] == list(map(str, range(64)))
    assert branch.model_messages[-1].content[1] == image


def test_old_spill_files_make_way_and_no_other_file_does(harness):
    def made(name, size, days):
        with open(path := harness.project / name, "wb") as file:
            file.truncate(size)
        os.utime(path, (time.time() - days * 86_400,) * 2)
        return path

    harness.env["TMPDIR"] = str(harness.project)
    kept = [made(f"inspan-bash-{'a' * 16}.log", spill.MAX_FILE_BYTES, 1), made("inspan-bash-notes.log", 1, 100)]
    gone = [made(f"inspan-result-{'b' * 16}.log", 3 << 29, 2), made(f"inspan-bash-{'c' * 16}.log", 1, 8)]
    harness.model.play(call(bash("seq 5000")), say("done"))
    harness.run("-p", "hello")
    assert [path.exists() for path in kept + gone] == [True, True, False, False]


def test_a_spill_file_stops_at_its_limit(tmp_path, monkeypatch):
    from inspan.actors.executor.shell import capture
    from inspan.bus.messages.executor import Workspace
    from inspan.bus.model.caller import Caller

    monkeypatch.setattr(capture, "MAX_FILE_BYTES", 3 * MIB)
    output = capture.OutputCapture(Workspace("s", str(tmp_path), Caller.of({"TMPDIR": str(tmp_path)}, 0, None)))

    async def fill():
        for piece in (*[b"x\n" * MIB] * 3, b"the end"):
            output.add(piece)
        return await output.finish()

    assert asyncio.run(fill()).kept.content.endswith("the end")
    assert "over the limit" in output.spill_error and not list(tmp_path.iterdir())


def test_copies_that_have_long_gone_unused_are_removed(tmp_path):
    for name in ("used", "unused", "recent"):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, None if name == "recent" else (0, 0))
    touch_and_expire(tmp_path / "used")
    assert sorted(os.listdir(tmp_path)) == ["recent", "used"]
