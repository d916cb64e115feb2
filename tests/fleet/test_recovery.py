import os
import signal
import threading
import time
from contextlib import suppress

import pytest

from inspan.bus.messages.commands import Command, Submit
from inspan.bus.model.caller import Caller
from inspan.bus.transport.loop import SmallLoop
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import user_message
from inspan.frontends.testing.scripted_model import Response, call, chunk, ending, say
from inspan.runtime.fleet_control import ROLES
from support.fleet import GATED, assert_paired, bash, wait_for


@pytest.mark.parametrize("flags", [(), ("--no-session",)], ids=["saved", "in memory"])
@pytest.mark.parametrize("role", ROLES)
def test_a_run_survives_a_killed_actor_and_its_command_runs_once(own_harness, role, flags):
    harness = own_harness
    harness.env["FLAVOUR"] = "kept"
    client = harness.rpc(*flags)
    harness.hold(client, call(bash("echo $FLAVOUR")), say("done"))
    client.ask("steer", message="queued")
    harness.kill(role)
    if role != "executor":
        harness.release()
    assert not client.until("agent_settled")["aborted"]
    last = harness.model.requests[-1]
    first, second = last.texts("tool")
    assert ("Outcome unknown" if role == "executor" else "finished") in first and second.strip() == "kept"
    assert last.texts("user") == ["task", "queued"] and (harness.project / "ran").read_text() == "run\n"
    wait_for(lambda: not harness.pids("/bin/bash") and not harness.pids("bash"))


@pytest.mark.parametrize("role", ["gateway", "coordinator", "store"])
def test_a_reply_survives_a_kill_in_the_middle_of_its_stream(own_harness, role):
    harness = own_harness
    released = threading.Event()

    def parts():
        yield chunk({"content": "first "})
        released.wait(60)
        yield chunk({"content": "second"}) + ending()

    client = harness.rpc()
    harness.model.follow(lambda _: Response(parts()))
    client.ask("prompt", message="task")
    client.until("message_update")
    harness.kill(role)
    if role != "store":
        wait_for(lambda: len(harness.model.requests) == 2)
    released.set()
    client.until("agent_settled")
    assert client.ask("get_last_assistant_text")["text"] == "first second"
    assert len(client.of_type("message_start")) == len(client.of_type("message_end"))
    last_start = max(place for place, event in enumerate(client.seen) if event["type"] == "message_start")
    assert (
        "".join(e.get("assistantMessageEvent", {}).get("delta", "") for e in client.seen[last_start:]) == "first second"
    )


def test_a_waiting_frontend_replaces_a_killed_supervisor(own_harness):
    client = own_harness.rpc()
    own_harness.hold(client, say("done"))
    before = set(own_harness.pids()) - {client.process.pid}
    own_harness.kill("fleet")
    client.until("agent_settled")
    assert "Outcome unknown" in own_harness.model.requests[-1].texts("tool")[0]
    wait_for(lambda: not before & set(own_harness.pids()), "the old fleet and its command to end")


def test_after_a_power_cut_a_run_waits_visibly_and_then_goes_on(own_harness):
    harness = own_harness
    harness.model.play(call(bash(GATED), bash("true")), say("ok"), say("ok"))
    session = harness.run("--detach", "task").stdout.strip()
    harness.wait_until_held()
    harness.run("send", "--follow-up", session, "queued")
    harness.cut_the_power()
    (row,) = wait_for(lambda: [row for row in harness.json("ps") if row["state"] == "needs you"])
    assert "environment" in row["reason"] and len(harness.model.requests) == 1
    harness.run("-c", "-p")
    wait_for(lambda: len(harness.model.requests) == 3)
    assert (
        harness.model.requests[-1].texts("user") == ["task", "queued"]
        and (harness.project / "ran").read_text() == "run\n"
    )
    assert_paired(harness.model.requests[-1])


def test_a_waiting_run_can_be_stopped_without_another_request(own_harness):
    own_harness.model.play(call(bash(GATED)))
    own_harness.run("--detach", "task")
    own_harness.wait_until_held()
    own_harness.cut_the_power()
    own_harness.run("stop")
    wait_for(lambda: own_harness.json("ps") == [])
    assert len(own_harness.model.requests) == 1


def test_a_frozen_actor_is_killed_and_replaced(own_harness):
    client = own_harness.rpc()
    client.prompt("one")
    frozen = own_harness.kill("gateway", signal.SIGSTOP)
    assert not client.prompt("two")["aborted"]
    assert not set(frozen) & set(own_harness.pids()) and "does not answer" in own_harness.run("logs").stdout


def test_a_suspended_script_keeps_its_run(own_harness):
    client = own_harness.rpc()
    own_harness.hold(client, call(bash("sleep 5.5; touch survived")), say("done"))
    client.process.send_signal(signal.SIGSTOP)
    own_harness.release()
    wait_for((own_harness.project / "survived").exists)
    client.process.send_signal(signal.SIGCONT)
    assert not client.until("agent_settled")["aborted"]


def test_a_command_does_not_outlive_its_executor_and_supervisor_dying_together(own_harness):
    own_harness.model.play(call(bash("(sleep 982 &); echo left running")), call(bash("sleep 983")))
    own_harness.run("--detach", "task")
    wait_for(lambda: own_harness.pids("sleep 983"))
    for how in (signal.SIGSTOP, signal.SIGKILL):
        for pid in own_harness.pids("inspan"):
            os.kill(pid, how)
    own_harness.run("status")
    wait_for(lambda: not own_harness.pids("sleep 983"))
    assert own_harness.pids("sleep 982")


def test_a_burst_of_commands_that_is_sent_again_after_a_restart_lands_once(own_harness):
    async def send_all(connection):
        sent = [connection.coordinator.ask(Command(session, f"c{n}", connection.caller, steer, 0)) for n in range(200)]
        for receipt in sent:
            await receipt
        connection.close()

    session = own_harness.rpc().session
    loop = SmallLoop()
    steer = Submit(user_message("parked"), "steer", wake=False)
    for _ in range(2):
        loop.run(send_all(Connection(loop, own_harness.agent_dir, Caller.of(own_harness.env))))
        own_harness.kill("coordinator")
    assert own_harness.rpc("--session", session).ask("get_state")["pendingMessageCount"] == 200


def test_a_machine_that_slept_is_not_taken_for_a_dead_fleet(own_harness):
    client = own_harness.rpc()
    own_harness.hold(client, say("done"))
    before = own_harness.pids("inspan")
    asleep = own_harness.pids()
    for how in (signal.SIGSTOP, signal.SIGCONT):
        for pid in asleep:
            with suppress(ProcessLookupError):
                os.kill(pid, how)
        time.sleep(12 if how == signal.SIGSTOP else 0)  # longer than the supervisor's patience
    own_harness.release()
    assert not client.until("agent_settled")["aborted"]
    assert "finished" in own_harness.model.requests[-1].texts("tool")[0] and own_harness.pids("inspan") == before
