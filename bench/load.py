"""Loads a real fleet, and watches what each actor holds: `python bench/load.py [TURNS]`, 100,000 by default.

First 500 sessions are open, 100 of them streaming, with 50 followers on one and one of those stalled.
Then twenty at a time take turns in sessions of a hundred, and memory and descriptors must level off.
"""

import asyncio
import os
import resource
import signal
import statistics
import sys
import time
from collections import deque
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from inspan.bus.messages.commands import DescribeFleet
from inspan.frontends.client.events import AgentSettled, MessageUpdate
from inspan.frontends.sdk.agent import Agent
from inspan.frontends.sdk.options import connect
from inspan.frontends.testing.scripted_model import Response, call, chunk, ending, say
from inspan.runtime.fleet_control import ROLES
from support.fleet import Harness, Lines

WORDS = [f"w{number} " for number in range(400)]
WORD_SECONDS = 0.025


def streamed():
    for word in WORDS:
        time.sleep(WORD_SECONDS)
        yield chunk({"content": word})
    yield ending()


def script(request):
    if b'"stream, please"' in request.body:
        return Response(streamed())
    more = b'"work"' in request.body and request.body.count(b'"tool_call_id"') < 99
    return call(("read", {"path": "a.txt"})) if more else say("ok")


def report(harness, when):
    cells = []
    for role in ROLES:
        process = Path(f"/proc/{harness.pids(f'inspan {role}')[0]}")
        kilobytes = int((process / "status").read_text().split("VmRSS:")[1].split()[0])
        cells.append(f"{role} {kilobytes >> 10} MB, {len(os.listdir(process / 'fd'))} fds")
    print(f"{when:28}" + " | ".join(cells), flush=True)


async def heard(events):
    text = []
    async for event in events:
        if isinstance(event, AgentSettled):
            break
        text += [event.text] if isinstance(event, MessageUpdate) else []
    return "".join(text)


async def timed(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def crowd(harness):
    async with AsyncExitStack() as stack:
        agents = [await stack.enter_async_context(Agent(cwd=harness.project)) for _ in range(500)]
        quiet = [await timed(agent.prompt("hi")) for agent in agents]
        report(harness, "500 open")
        followers = [await stack.enter_async_context(Agent(agents[0].id)) for _ in range(49)]
        stalled = harness.start("tail", "-f", "--json", agents[0].id)
        output = Lines(stalled.stdout)
        await asyncio.to_thread(output.until, "agent_settled")
        stalled.send_signal(signal.SIGSTOP)
        hearing = asyncio.gather(*(heard(follower.events()) for follower in followers))
        streams = asyncio.gather(*(timed(agent.prompt("stream, please")) for agent in agents[:100]))
        await asyncio.sleep(2)
        busy = [await timed(agent.prompt("hi")) for agent in agents[100:150]]
        report(harness, "100 streaming")
        took = await streams
        assert set(await hearing) == {"".join(WORDS)}
        stalled.send_signal(signal.SIGCONT)
        assert "".join(WORDS) in await asyncio.to_thread(output.until, "agent_settled")
        stalled.kill()
    print(
        f"a stream of {len(WORDS) * WORD_SECONDS:.0f} s took {statistics.median(took):.1f} s, at worst {max(took):.1f}"
    )
    print(
        f"another prompt took {1000 * statistics.median(quiet):.0f} ms, meanwhile {1000 * statistics.median(busy):.0f}"
    )


async def endurance(harness, turns):
    sessions, began = count(1), time.monotonic()

    async def work():
        while (number := next(sessions)) * 100 <= turns:
            async with Agent(cwd=harness.project) as agent:
                await agent.prompt("work")
            if number % max(1, turns // 500) == 0:
                report(harness, f"{number * 100} turns, {time.monotonic() - began:.0f} s")

    await asyncio.gather(*(work() for _ in range(20)))
    connection, began = await connect(None, None), time.monotonic()
    while (await connection.coordinator.ask(DescribeFleet())).sessions:
        await asyncio.sleep(1)
    connection.close()
    report(harness, f"all unloaded after {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Harness() as harness:
        (harness.project / "a.txt").write_text("a line\n" * 20)
        harness.model.script, harness.model.requests = script, deque(maxlen=1)
        harness.run("status")
        os.environ.clear()
        os.environ.update(harness.env)
        report(harness, "at rest")
        asyncio.run(crowd(harness))
        asyncio.run(endurance(harness, int(sys.argv[1]) if sys.argv[1:] else 100_000))
