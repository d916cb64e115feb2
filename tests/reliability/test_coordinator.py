"""What the coordinator must keep straight when commands race, processes die and values are unusual."""

import json
import re
from textwrap import dedent

import pytest

from inspan.actors.coordinator.core import effects
from inspan.actors.coordinator.core.events import CommandReceived, ContextLoaded, EffectFinished, World
from inspan.actors.coordinator.core.redaction import masked
from inspan.actors.coordinator.core.run_context import RunContext
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.bus.messages.commands import Navigate
from inspan.bus.messages.compactor import Summarised
from inspan.bus.model.caller import Caller
from inspan.bus.model.config import Config
from inspan.bus.model.conversation import Cost, FileStamp, Image, Text, Usage
from inspan.bus.model.records import Created
from inspan.bus.model.tools import ToolResult
from inspan.bus.model.tree_jobs import Summary
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, bash, wait_for
from support.simulation import MODEL
from support.store import Story

DIGITS = "1234567890123456"


def write_extension(harness, code):
    path = harness.project / "ext.py"
    path.write_text("from inspan.extension import *\next = Extension()\n" + dedent(code))
    return path


def write_slow_input_hook(harness):
    return write_extension(
        harness,
        f"""
        import asyncio, pathlib
        @ext.on("input")
        async def hold(event, ctx):
            if event.text == "late":
                pathlib.Path("{harness.project}/preparing").touch()
                while not pathlib.Path("{harness.project}/prepared").exists():
                    await asyncio.sleep(0.01)
        """,
    )


@pytest.mark.parametrize("lane", ["steer", "followUp"])
def test_a_message_that_an_abort_overtakes_stays_queued_and_starts_no_run(harness, lane):
    client = harness.rpc("-e", write_slow_input_hook(harness))
    harness.hold(client)
    sent = client.send("prompt", message="late", streamingBehavior=lane)
    wait_for((harness.project / "preparing").exists)
    harness.run("stop")
    wait_for(lambda: not harness.json("ps"))  # RPC holds its events back until the prompt has its response
    (harness.project / "prepared").touch()
    client.answer(sent)
    client.until("agent_settled")
    state = client.ask("get_state")
    assert (state["isStreaming"], state["pendingMessageCount"], len(harness.model.requests)) == (False, 1, 1)
    client.prompt("next")
    assert "late" in harness.model.requests[-1].texts("user")


def test_a_script_whose_message_an_abort_overtakes_is_told_so(harness):
    client = harness.rpc("-e", write_slow_input_hook(harness))
    harness.hold(client)
    script = harness.start("-c", "-p", "late")
    wait_for((harness.project / "preparing").exists)
    harness.run("stop")
    client.until("agent_settled")
    (harness.project / "prepared").touch()
    assert b"still queued" in script.communicate(timeout=30)[1]
    assert script.returncode and len(harness.model.requests) == 1


def test_the_unattended_limit_holds_across_a_restart_of_the_coordinator(own_harness):
    harness = own_harness
    harness.configure(unattended={"maxCost": 3.5})
    harness.offer(cost={"input": 1e5})  # a dollar for each request
    harness.model.follow(lambda request: call(bash(GATED if len(request.texts("tool")) == 2 else "true")))
    harness.run("--detach", "go")
    harness.wait_until_held()
    harness.kill("coordinator")
    harness.release()
    (row,) = wait_for(lambda: [row for row in harness.json("ps") if row["state"] == "paused"])
    assert "$4.00 with nobody attached" in row["reason"] and len(harness.model.requests) == 4


def test_an_extensions_commands_know_their_session_and_the_users_do_not(harness):
    path = write_extension(
        harness,
        f"""
        import subprocess
        @ext.tool
        async def probe(ctx: Context) -> str:
            await ctx.shell("echo $INSPAN_SESSION_ID > by_exec")
            subprocess.run("echo $INSPAN_SESSION_ID > {harness.project}/by_subprocess", shell=True)
            return "done"
        """,
    )
    harness.model.play(call(("probe", {})), say("done"))
    client = harness.rpc("-e", path)
    client.prompt("go")
    session = client.ask("get_state")["sessionId"]
    assert [(harness.project / name).read_text().strip() for name in ("by_exec", "by_subprocess")] == [session] * 2
    assert client.ask("bash", command="echo ${INSPAN_SESSION_ID-unset}")["output"].strip() == "unset"


def test_a_key_of_digits_is_masked_inside_a_number_and_the_run_goes_on(harness):
    harness.env["OPENAI_API_KEY"] = DIGITS
    path = write_extension(harness, f"@ext.tool\ndef account() -> dict:\n    return {{'key': {DIGITS}, 'other': 7}}")
    harness.model.play(call(("account", {})), say("done"))
    events = harness.events("-e", path, "go")
    (result,) = (event["result"] for event in events if event["type"] == "tool_execution_end")
    assert result["structuredContent"]["other"] == 7 and "hidden key" in result["structuredContent"]["key"]
    assert DIGITS not in json.dumps(events) and len(harness.model.requests) == 2


@pytest.mark.parametrize("key", [DIGITS, "n" + DIGITS, "structuredContent", "u0001" + DIGITS])
def test_masking_changes_text_and_data_but_never_the_structure_around_them(key):
    lookalikes = f"\n{DIGITS} \x01{DIGITS}" if key != DIGITS else ""
    image = Image(f"AAAA{key}", "image/png")
    stamp = FileStamp("/file", key)
    data = {key: [f"a {key}", 1.5, None, True]}
    result = ToolResult(
        (Text(key + lookalikes), image), structured_content=data, duration_ms=int(DIGITS), file_stamp=stamp
    )
    hidden = masked(result, [key])
    mask = hidden.content[0].text.removesuffix(lookalikes)
    assert re.fullmatch(r"\[hidden key \w{4}\]", mask)
    assert hidden.structured_content == {mask: [f"a {mask}", 1.5, None, True]}
    assert (hidden.content[1], hidden.file_stamp, hidden.duration_ms) == (image, stamp, int(DIGITS))


def test_a_branch_summary_is_paid_for_even_if_the_files_cannot_be_restored():
    core = SessionCore.create(Created("s", "", Config("/")), 0, "load")
    core.handle(ContextLoaded(RunContext(model=MODEL, caller=Caller(b""))), World(0))
    answers = {
        effects.FetchPath: [],
        effects.SummariseAbandoned: Summarised(Summary("notes"), usage=Usage(100, 10, cost=Cost(total=0.25))),
        effects.RestoreFiles: effects.Failed("The snapshots cannot be used."),
    }
    step = core.handle(CommandReceived("move", Navigate(None, summarise=True, files=True)), World(0))
    while core.state.job:
        *_, latest = core.wanted
        step = core.handle(EffectFinished(latest, answers[type(latest)]), World(0))
    assert step.records[-1].fact.error_message == "The snapshots cannot be used."
    assert core.state.totals.usage.cost.total == 0.25


def test_a_child_whose_parents_host_died_rewinds_its_own_later_changes(own_harness):
    def script(request):
        prompts = request.texts("user")
        if request.json["messages"][-1]["role"] == "tool":
            return say("done")
        if prompts[-1] == "go":
            return call(("subagent", {"task": "A"}))
        return call(bash(GATED)) if prompts[-1] == "A" else call(("write", {"path": "later", "content": "x"}))

    harness = own_harness
    harness.model.follow(script)
    parent = harness.rpc("-e", "subagents")
    parent.ask("prompt", message="go")
    harness.wait_until_held()
    child = next(row["id"] for row in harness.json("ps") if row["name"] == "A")
    visitor = harness.rpc("--session", child)
    visitor.ask("get_state")
    harness.kill("extensions")
    parent.until("agent_settled")
    wait_for(lambda: all("parent" not in row["frontends"] for row in harness.json("ps")), "the host's loss to be seen")
    harness.release()
    visitor.until("agent_settled")
    visitor.prompt("write")
    assert (harness.project / "later").exists()
    harness.run("rewind", child, "--yes")
    assert not (harness.project / "later").exists()


def test_the_list_of_files_under_a_summary_stays_small_and_keeps_the_latest(harness):
    def path(number):
        return f"{'folder/' * 25}{(number * 7919) % 1000}-{number}.txt"

    def script(request):
        tokens = len(request.body) // 4
        if "tools" not in request.json:
            return say("notes")
        turns.append(tokens)
        if len(turns) > 40:
            return say("done", prompt_tokens=tokens)
        writes = (("write", {"path": path(len(turns) * 5 + n), "content": ""}) for n in range(5))
        return call(*writes, prompt_tokens=tokens)

    turns = []
    harness.offer(contextWindow=12_000, maxTokens=1000)
    harness.configure(compaction={"keepRecentTokens": 1000}, snapshots={"enabled": False})
    harness.model.follow(script)
    assert harness.run("-p", "go").stdout == "done\n"
    summary = harness.model.requests[-1].texts("user")[0]
    kept = harness.model.requests[-1].body.decode()
    assert max(turns) < 12_000 and len(summary) < 3000 and "left out" in summary
    first_kept = min(number for number in range(5, 205) if path(number) in kept and path(number) not in summary)
    assert path(first_kept - 1) in summary and path(5) not in summary


def test_a_history_of_many_megabytes_reaches_the_model_whole_and_only_grows(harness):
    story = Story("large", str(harness.project))
    for number in range(30):
        story.user(f"{number} " + "x" * 300_000)
        story.reply(f"reply {number}")
    harness.offer(contextWindow=100_000_000)
    harness.run("--session", story.save(harness.project / "large.jsonl"), "-p", "one", "two")
    first, second = (request.json["messages"] for request in harness.model.requests)
    assert harness.model.requests[0].texts("user")[:30] == [entry["message"]["content"] for entry in story.entries[::2]]
    assert second[: len(first)] == first and len(second) == len(first) + 2
