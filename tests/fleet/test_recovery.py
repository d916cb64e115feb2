import os
import signal
import threading
import time
from contextlib import suppress

import pytest

from inspan.bus.caller import Caller
from inspan.bus.commands import Command, Submit
from inspan.bus.fleet import ROLES
from inspan.bus.loop import SmallLoop
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import user_message
from inspan.frontends.scripted import Response, call, chunk, ending, say
from support.fleet import GATED, assert_paired, bash, wait_for


@pytest.mark.parametrize("flags", [(), ("--no-session",)], ids=["saved", "in memory"])
@pytest.mark.parametrize("role", ROLES)
def test_a_run_survives_a_killed_actor_and_its_command_runs_once(own_site, role, flags):
    site = own_site
    site.env["FLAVOUR"] = "kept"
    client = site.rpc(*flags)
    site.hold(client, call(bash("echo $FLAVOUR")), say("done"))
    client.ask("steer", message="queued")
    site.kill(role)
    if role != "executor":
        site.release()
    assert not client.until("agent_settled")["aborted"]
    last = site.model.requests[-1]
    first, second = last.texts("tool")
    assert ("Outcome unknown" if role == "executor" else "finished") in first and second.strip() == "kept"
    assert last.texts("user") == ["task", "queued"] and (site.project / "ran").read_text() == "run\n"
    wait_for(lambda: not site.pids("/bin/bash") and not site.pids("bash"))


@pytest.mark.parametrize("role", ["gateway", "coordinator", "store"])
def test_a_reply_survives_a_kill_in_the_middle_of_its_stream(own_site, role):
    site, released = own_site, threading.Event()

    def parts():
        yield chunk({"content": "first "})
        released.wait(60)
        yield chunk({"content": "second"}) + ending()

    client = site.rpc()
    site.model.follow(lambda _: Response(parts()))
    client.ask("prompt", message="task")
    client.until("message_update")
    site.kill(role)
    if role != "store":
        wait_for(lambda: len(site.model.requests) == 2)
    released.set()
    client.until("agent_settled")
    assert client.ask("get_last_assistant_text")["text"] == "first second"
    assert len(client.of_type("message_start")) == len(client.of_type("message_end"))
    last_start = max(place for place, event in enumerate(client.seen) if event["type"] == "message_start")
    assert (
        "".join(e.get("assistantMessageEvent", {}).get("delta", "") for e in client.seen[last_start:]) == "first second"
    )


def test_a_waiting_frontend_replaces_a_killed_supervisor(own_site):
    client = own_site.rpc()
    own_site.hold(client, say("done"))
    before = set(own_site.pids()) - {client.process.pid}
    own_site.kill("fleet")
    client.until("agent_settled")
    assert "Outcome unknown" in own_site.model.requests[-1].texts("tool")[0]
    wait_for(lambda: not before & set(own_site.pids()), "the old fleet and its command to end")


def test_after_a_power_cut_a_run_waits_visibly_and_then_goes_on(own_site):
    site = own_site
    site.model.play(call(bash(GATED), bash("true")), say("ok"), say("ok"))
    session = site.run("--detach", "task").stdout.strip()
    site.wait_until_held()
    site.run("send", "--follow-up", session, "queued")
    site.cut_the_power()
    (row,) = wait_for(lambda: [row for row in site.json("ps") if row["state"] == "waiting"])
    assert "environment" in row["reason"] and len(site.model.requests) == 1
    site.run("-c", "-p")
    wait_for(lambda: len(site.model.requests) == 3)
    assert site.model.requests[-1].texts("user") == ["task", "queued"] and (site.project / "ran").read_text() == "run\n"
    assert_paired(site.model.requests[-1])


def test_a_waiting_run_can_be_stopped_without_another_request(own_site):
    own_site.model.play(call(bash(GATED)))
    own_site.run("--detach", "task")
    own_site.wait_until_held()
    own_site.cut_the_power()
    own_site.run("stop")
    wait_for(lambda: own_site.json("ps") == [])
    assert len(own_site.model.requests) == 1


def test_a_frozen_actor_is_killed_and_replaced(own_site):
    client = own_site.rpc()
    client.prompt("one")
    frozen = own_site.kill("gateway", signal.SIGSTOP)
    assert not client.prompt("two")["aborted"]
    assert not set(frozen) & set(own_site.pids()) and "does not answer" in own_site.run("logs").stdout


def test_a_suspended_script_keeps_its_run(own_site):
    client = own_site.rpc()
    own_site.hold(client, call(bash("sleep 5.5; touch survived")), say("done"))
    client.process.send_signal(signal.SIGSTOP)
    own_site.release()
    wait_for((own_site.project / "survived").exists)
    client.process.send_signal(signal.SIGCONT)
    assert not client.until("agent_settled")["aborted"]


def test_a_command_does_not_outlive_its_executor_and_supervisor_dying_together(own_site):
    own_site.model.play(call(bash("(sleep 982 &); echo left running")), call(bash("sleep 983")))
    own_site.run("--detach", "task")
    wait_for(lambda: own_site.pids("sleep 983"))
    for how in (signal.SIGSTOP, signal.SIGKILL):
        for pid in own_site.pids("inspan"):
            os.kill(pid, how)
    own_site.run("status")
    wait_for(lambda: not own_site.pids("sleep 983"))
    assert own_site.pids("sleep 982")


def test_a_burst_of_commands_that_is_sent_again_after_a_restart_lands_once(own_site):
    async def send_all(connection):
        sent = [connection.coordinator.ask(Command(session, f"c{n}", connection.caller, steer, 0)) for n in range(200)]
        for receipt in sent:
            await receipt
        connection.close()

    session, loop = own_site.rpc().session, SmallLoop()
    steer = Submit(user_message("parked"), "steer", wake=False)
    for _ in range(2):
        loop.run(send_all(Connection(loop, own_site.home, Caller.of(own_site.env))))
        own_site.kill("coordinator")
    assert own_site.rpc("--session", session).ask("get_state")["pendingMessageCount"] == 200


def test_a_machine_that_slept_is_not_taken_for_a_dead_fleet(own_site):
    client = own_site.rpc()
    own_site.hold(client, say("done"))
    before, asleep = own_site.pids("inspan"), own_site.pids()
    for how in (signal.SIGSTOP, signal.SIGCONT):
        for pid in asleep:
            with suppress(ProcessLookupError):
                os.kill(pid, how)
        time.sleep(12 if how == signal.SIGSTOP else 0)  # longer than the supervisor's patience
    own_site.release()
    assert not client.until("agent_settled")["aborted"]
    assert "finished" in own_site.model.requests[-1].texts("tool")[0] and own_site.pids("inspan") == before
