import asyncio
import inspect
import os
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from inspan.common.errors import InspanError
from inspan.frontends.testing.scripted_model import call, fail, say
from inspan.runtime.function_tool import FunctionTool
from inspan.sdk import Agent, RunError, SyncAgent, Tasks, complete_sync, events, text_of
from support.fleet import GATED, bash, wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def harness(harness, monkeypatch):
    monkeypatch.setattr(os, "environ", harness.env)
    monkeypatch.chdir(harness.project)
    harness.run("status")
    return harness


@dataclass
class Point:
    x: int
    y: int


@pytest.mark.parametrize("kind", [Agent, Tasks])
def test_a_mistyped_option_is_refused(kind):
    with pytest.raises(TypeError, match="max_costs"):
        kind(max_costs=1)


def test_functions_are_tools(harness):
    def shift(point: Point, by: int = 1) -> Point:
        """Moves a point."""
        return Point(point.x + by, point.y + by)

    async def explode() -> str:
        raise KeyError("boom")

    harness.model.play(call(("shift", {"point": {"x": 1, "y": 2}}), ("explode", {}), ("shift", {"by": 2})), say("done"))
    with SyncAgent(Agent(tools=[shift, explode], builtin_tools=["read"])) as agent:
        assert agent.prompt("go") == "done"
    declared = {tool["function"]["name"]: tool["function"] for tool in harness.model.requests[0].json["tools"]}
    assert list(declared) == ["read", "shift", "explode"] and declared["shift"]["parameters"]["required"] == ["point"]
    moved, raised, invalid = harness.model.requests[1].texts("tool")
    assert (moved, raised) == ('{"x":2,"y":3}', "KeyError: 'boom'") and "point" in invalid


def test_an_untyped_function_is_refused():
    def vague(anything): ...

    with pytest.raises(InspanError, match="`anything`"):
        FunctionTool(vague)


def test_a_gate_blocks_and_so_does_one_that_fails(harness):
    def gate(tool, arguments):
        return {"touch a": None, "touch b": "Not b."}[arguments["command"]]

    harness.model.play(call(bash("touch a"), bash("touch b"), bash("touch c")), say("ok"))
    with SyncAgent(Agent(gate=gate)) as agent:
        agent.prompt("go")
    assert [path.name for path in harness.project.iterdir()] == ["a"]
    assert harness.model.requests[1].texts("tool")[1] == "Not b."


def test_a_registered_tool_runs_once_across_a_restart_of_the_coordinator(harness):
    runs, released = [], threading.Event()

    def slow() -> str:
        runs.append(1)
        released.wait(60)
        return "its result"

    harness.model.play(call(("slow", {})), say("done"))
    with SyncAgent(Agent(tools=[slow])) as agent:
        agent.start("go")
        wait_for(lambda: runs)
        harness.kill("coordinator")
        released.set()
        assert agent.wait() == "done"
    assert runs == [1] and harness.model.requests[-1].texts("tool") == ["its result"]


def test_registered_tools_leave_with_their_registrant(harness):
    def mine() -> None: ...

    with SyncAgent(Agent(tools=[mine])) as agent:
        agent.prompt("one")
    harness.run("--session", agent.id, "-p", "two")
    assert [b'"mine"' in request.body for request in harness.model.requests] == [True, False]


def test_a_failed_run_raises_and_can_be_resumed(harness):
    harness.model.play(fail(401, "bad key"), say("second time"))
    with SyncAgent() as agent:
        with pytest.raises(RunError, match="bad key"):
            agent.prompt("go")
        assert agent.resume() == "second time"


def test_events_steering_and_abort(harness):
    async def story():
        async with Agent() as first, Agent(first.id) as second:
            seen = second.events()
            harness.model.play(call(bash(GATED)))
            await first.start("task")
            while not isinstance(await anext(seen), events.ToolExecutionStart):
                pass
            await second.steer("never mind")
            await first.abort()
            assert [text_of(queued.message.content) for queued in await second.clear_queue()] == ["never mind"]
            return first.state.settled.aborted

    assert asyncio.run(story())


def test_a_model_is_called_without_a_session(harness):
    harness.model.play(fail(503, "overloaded"), say("101"), fail(401, "bad key"))
    heard = []
    assert text_of(complete_sync("a prime", system="Numbers only.").content) == "101"
    assert harness.model.requests[-1].texts("system") == ["Numbers only."]
    with pytest.raises(InspanError, match="bad key"):
        complete_sync("again", on_text=heard.append)
    assert not heard and str(harness.project) not in harness.run("ps", "--all", "--json").stdout


@pytest.mark.parametrize(
    "example", [*sorted(EXAMPLES.glob("sdk/*.py")), EXAMPLES / "rpc_client.py"], ids=lambda p: p.name
)
def test_the_examples_run(harness, example):
    def script(request):
        registered = b'"stock"' in request.body and not request.texts("tool")
        return call(("stock", {"item": "nuts"})) if registered else say(f"ANSWER {request.texts('tool')}")

    harness.model.follow(script)
    harness.env["PATH"] = f"{Path(sys.executable).parent}:{harness.env['PATH']}"
    output, errors = harness.start(example, command=[sys.executable]).communicate()
    assert not errors and (b"ANSWER ['8']" if example.name == "own_tools.py" else b"ANSWER") in output


def test_the_blocking_agent_has_every_method_that_is_awaited(harness):
    awaited = {name for name, member in vars(Agent).items() if inspect.iscoroutinefunction(member) and name[0] != "_"}
    assert awaited <= vars(SyncAgent).keys()
    with SyncAgent() as agent:
        agent.rename("chores")
        assert agent.shell("echo rhubarb").output.strip() == "rhubarb"
        assert agent.search("rhubarb") and agent.clear_queue() == []
    assert [session["name"] for session in harness.json("sessions")] == ["chores"]


COMMANDS = """
from inspan.extension import *
ext = Extension()

@ext.command("hello")
def hello(ctx: Context): ctx.notify("hi there")

@ext.command("ask")
async def ask(ctx: Context): await ctx.set_session_name(await ctx.input("Name?"))
"""


def test_the_stream_of_a_command_that_starts_no_run_ends(harness):
    (extension := harness.root / "commands.py").write_text(COMMANDS)

    async def story():
        async with asyncio.timeout(20), Agent(extensions=[extension]) as agent:
            return [event async for event in agent.stream("/hello")]

    assert [event.message for event in asyncio.run(story())] == ["hi there"]


def test_a_question_that_is_open_on_attaching_is_put_to_the_callback(harness):
    (extension := harness.root / "commands.py").write_text(COMMANDS)
    client = harness.rpc("-e", str(extension))
    session = client.ask("get_state")["sessionId"]
    client.write(b'{"type": "prompt", "message": "/ask"}\n')
    client.until("extension_ui_request", method="input")

    async def story():
        async with asyncio.timeout(20), Agent(session, on_question=lambda asked: f"after {asked.title}") as agent:
            return (await agent.session.until(lambda state: state.name)).name

    assert asyncio.run(story()) == "after Name?"
