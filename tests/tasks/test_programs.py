"""Tasks through RPC and the SDK."""

import os
from unittest.mock import patch

import pytest

from inspan.frontends.testing.scripted_model import call, say
from inspan.sdk import Applied, InspanError, LineComment, SyncTasks, Tasks
from support.fleet import bash
from support.machines import make_checkout


def update(client, **fields):
    while not fields.items() <= (found := client.until("task_update"))["task"].items():
        pass
    return found


def test_a_client_takes_a_task_from_its_prompt_to_the_checkout_across_a_restart(own_harness):
    harness = own_harness
    make_checkout(harness.project)
    harness.configure(approvals={"default": "ask", "allow": ["bash(mv *)"]})
    harness.model.play(call(bash("echo one > new")), say("Added."), call(bash("mv new renamed")), say("Renamed."))
    client = harness.rpc()
    own = client.session
    assert client.ask("follow_tasks")["tasks"] == []
    (task,) = client.ask("start_task", message="add a file", name="New", check="true")["taskIds"]
    asked = update(client, state="needs you")
    assert asked["alert"] and asked["task"]["title"] == "New"
    assert "at work" in client.refused("apply_task", taskId=task)
    assert "no open question" in client.refused("answer_task", taskId=task, questionId="stale", value="1")
    client.ask("answer_task", taskId="New", questionId=asked["task"]["question"]["id"], value="1")
    ready = update(client, state="ready to review")
    assert (
        ready["alert"]
        and ready["task"]["check"]["passed"]
        and ready["task"]["changes"] == {"files": 1, "added": 1, "removed": 0}
    )
    assert client.ask("get_task", taskId=task)["lastAnswer"] == "Added."

    harness.kill("store")
    comment = {"path": "new", "line": 1, "code": "one ```", "text": "Rename it."}
    client.ask("comment_task", taskId=task, comments=[comment])
    update(client, state="ready to review", lastLine="Renamed.")
    assert "new, line 1:\n````\none ```\n````\nRename it." in harness.model.requests[-1].texts("user")[-1]
    assert client.ask("apply_task", taskId=task)["type"] == "applied"
    assert not update(client, state="applied")["task"]["isOpen"]
    assert sum(event["alert"] for event in client.of_type("task_update")) == 3
    assert (harness.project / "renamed").exists() and client.ask("list_tasks")["tasks"] == []
    assert "no session" in client.refused("stop_task", taskId="nothing")
    assert client.session == own


def test_a_program_starts_stops_resumes_and_applies(harness):
    make_checkout(harness.project)
    harness.model.play(call(bash("sleep 70")), call(bash("echo one > new")), say("Added."), say("Noted."))
    with patch.dict(os.environ, harness.env, clear=True), SyncTasks(Tasks(cwd=harness.project)) as tasks:
        task = tasks.start("add a file")
        next(change for change in tasks.follow() if change.after.activity == "bash sleep 70")
        with pytest.raises(InspanError, match="nothing to resume"):
            tasks.resume(task)
        tasks.stop(task)
        assert tasks.wait(task).state == "paused"
        tasks.resume(task)
        assert tasks.wait(task).state == "ready to review" and tasks.last_answer(task) == "Added."
        with pytest.raises(InspanError, match="empty"):
            tasks.comment(task, [LineComment("new", 1, "one", " ")])
        assert [file.path for file in tasks.diff(task).files] == ["new"]
        assert isinstance(tasks.apply(task), Applied) and tasks.get(task).state == "applied"
        assert not tasks.list_tasks()
