"""An agent that waits for a job or a time makes no requests, and is woken."""

from datetime import datetime

import pytest

from inspan.actors.coordinator.core.sleep_tool import wake_time
from inspan.common.errors import InspanError
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, bash, wait_for
from support.machines import make_checkout
from support.tasks import start, task, until


def job(command, **more):
    return call(("job_start", {"command": command, **more}))


def detach(harness, *flags):
    return harness.run("--jobs", "--detach", *flags, "go").stdout.strip()


def until_waiting(harness, session):
    wait_for(lambda: task(harness, session)["activity"].startswith("waiting for job"), "the agent to wait")


def test_a_job_wakes_a_detached_task_with_its_output_and_its_files_come_back(harness):
    gate = harness.root / "gate"
    make_checkout(harness.project)
    command = f"until [ -e {gate} ]; do sleep 0.01; done; touch built; echo finished $((6 * 7))"
    harness.model.play(job(command), say("Waiting."), say("Still waiting."), say("It is built."))
    session = start(harness, "go", "--jobs")
    until_waiting(harness, session)
    harness.run("send", session, "any news?")
    until(harness, session, state="working", lastLine="Still waiting.")
    gate.touch()
    until(harness, session, state="ready to review", lastLine="It is built.")
    told = harness.model.requests[-1].texts("user")[-1]
    assert "status 0" in told and "finished 42" in told
    assert "built" in harness.run("diff", session).stdout


def test_a_script_gets_the_answer_to_a_job_that_ended_during_the_reply_with_keys_masked(harness):
    key = "sk-" + "0123456789abcdef" * 3
    harness.env["OPENAI_API_KEY"] = key

    def script(_):
        if len(harness.model.requests) == 1:
            return job(f"{GATED}; echo key $OPENAI_API_KEY")
        if len(harness.model.requests) == 2:
            harness.release()
            wait_for(lambda: harness.json("ps", "--active")[0]["queued"], "the job's end to be queued")
            return say("It is running.")
        return say("It has finished.")

    harness.model.follow(script)
    assert harness.run("--jobs", "-p", "go").stdout == "It has finished.\n"
    told = harness.model.requests[-1].texts("user")[-1]
    assert "\nkey " in told and key not in told


def test_a_chain_of_jobs_keeps_within_the_unattended_limits(harness):
    harness.configure(unattended={"maxTurns": 3})
    harness.model.follow(lambda _: job("sleep 0.6") if len(harness.model.requests) % 2 else say("Waiting."))
    session = detach(harness)
    assert "nobody attached" in until(harness, session, state="paused", activity="")["reason"]
    assert len(harness.model.requests) == 3


def test_stop_ends_the_wait_and_the_job_wakes_nobody(harness):
    harness.model.play(job(GATED), say("Waiting."))
    session = detach(harness)
    until_waiting(harness, session)
    harness.run("stop", session)
    harness.release()
    wait_for(lambda: not harness.pids("inspan extensions"), "the extension host to end")
    assert task(harness, session)["state"] == "idle" and len(harness.model.requests) == 2


def test_a_task_that_is_stopped_while_it_waits_is_not_ready(harness):
    make_checkout(harness.project)
    harness.model.play(job("sleep 64"), say("Waiting."))
    session = start(harness, "go", "--jobs")
    until_waiting(harness, session)
    harness.run("stop", session)
    until(harness, session, state="paused", reason="It was stopped.")


def test_a_server_holds_nothing_up_and_any_other_job_only_for_a_time(harness):
    harness.model.play(job("sleep 65", server=True), say("It is up."))
    until(harness, detach(harness), state="idle", lastLine="It is up.")
    harness.configure(unattended={"maxWaitSeconds": 1})
    harness.model.play(job("sleep 66"), say("It is up too."))
    session = detach(harness)
    until(harness, session, state="idle", lastLine="It is up too.")
    assert "was given up" in harness.run("tail", session).stdout


def test_a_sleep_outlasts_the_coordinator_and_a_lost_job_is_reported(own_harness):
    harness = own_harness
    harness.model.play(job("sleep 67"), say("Waiting."), call(("sleep", {"seconds": 3, "reason": "CI"})), say("Awake."))
    session = detach(harness)
    until_waiting(harness, session)
    harness.kill("coordinator")
    wakes_at = until(harness, session, activity="sleep CI")["wakesAt"]
    assert "was lost" in harness.model.requests[-1].texts("user")[-1]
    harness.kill("coordinator")
    assert until(harness, session, state="idle", lastLine="Awake.")["updated"] >= wakes_at
    assert harness.model.requests[-1].texts("tool")[-1].startswith("It is now")


def test_a_message_ends_a_sleep_and_stop_cancels_it(harness):
    harness.model.play(
        call(("sleep", {"seconds": 600, "reason": "one"})), call(("sleep", {"seconds": 600, "reason": "two"}))
    )
    session = harness.run("--tools", "+sleep", "--detach", "go").stdout.strip()
    until(harness, session, activity="sleep one")
    harness.run("send", session, "CI is green")
    until(harness, session, activity="sleep two")
    assert "ended the sleep" in harness.model.requests[-1].texts("tool")[-1]
    assert harness.model.requests[-1].texts("user")[-1] == "CI is green"
    harness.run("stop", session)
    until(harness, session, state="idle", wakesAt=None)


def at(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


NOW = at("2030-05-06T17:00+02:00")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"seconds": 90}, "2030-05-06T17:01:30+02:00"),
        ({"until": "17:30"}, "2030-05-06T17:30+02:00"),
        ({"until": "09:00"}, "2030-05-07T09:00+02:00"),
        ({"until": "16:00Z"}, "2030-05-06T18:00+02:00"),
        ({"until": "2030-05-08 08:00"}, "2030-05-08T08:00+02:00"),
        ({"until": "20300508"}, "2030-05-08T00:00+02:00"),
        ({"until": "2030-05-06T20:00:00Z"}, "2030-05-06T22:00+02:00"),
    ],
)
def test_a_time_without_a_zone_is_the_users(arguments, expected):
    assert wake_time(arguments, NOW, 7200) == at(expected)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"seconds": -1},
        {"seconds": 10**400},
        {"until": "soon"},
        {"until": "0001-01-01"},
        {"seconds": 1, "until": "18:00"},
    ],
)
def test_a_wrong_time_is_refused(arguments):
    with pytest.raises(InspanError):
        wake_time(arguments, NOW, 7200)


def test_a_subagents_progress_shows_its_command(harness):
    def script(request):
        if request.texts("tool"):
            return say("ok")
        return call(bash(GATED)) if request.texts("user")[-1] == "A" else call(("subagent", {"task": "A"}))

    harness.model.follow(script)
    client = harness.rpc("--subagents", "--check", "echo checked >> checks")
    client.ask("prompt", message="go")
    wait_for(lambda: "bash echo run >> ran" in str(client.until("tool_execution_update")))
    harness.release()
    client.until("agent_settled")
    assert (harness.project / "checks").read_text() == "checked\n"
