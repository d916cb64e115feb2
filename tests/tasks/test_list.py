"""A task's title and state, `inspan ps`, and `notifyCommand`."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from inspan.frontends.testing.scripted_model import call, fail, say
from support.fleet import GATED, bash, wait_for
from support.machines import make_checkout, obedient
from support.tasks import open_tasks, start, task, until

NOTIFY = 'printf "%s|%s|%s\\n" "$INSPAN_TASK_STATE" "$INSPAN_TASK_TITLE" "$INSPAN_TASK_MESSAGE" >> '


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def test_each_task_has_a_title_and_one_state(harness):
    make_checkout(harness.project)
    harness.model.follow(lambda request: fail(400, "No.") if "refuse" in request.texts("user") else obedient(request))
    ready = start(harness, "echo one > new", "--name", "Add a file")
    failed = start(harness, "refuse")
    paused = start(harness, "true", "--max-turns", "1")
    working = start(harness, "sleep 68")
    until(harness, ready, state="ready to review")
    assert "No." in until(harness, failed, state="failed")["reason"]
    assert "--max-turns" in until(harness, paused, state="paused")["reason"]
    until(harness, working, state="working", activity="bash sleep 68")
    assert list(open_tasks(harness).items()) == [
        ("refuse", "failed"),
        ("Add a file", "ready to review"),
        ("true", "paused"),
        ("sleep 68", "working"),
    ]
    assert [row["id"] for row in harness.json("ps", "--active")] == [working]


def test_a_failure_in_place_is_listed_only_if_nobody_saw_it(harness):
    harness.model.follow(lambda _: fail(400, "No."))
    harness.run("-p", "seen", status=1)
    until(harness, harness.run("--detach", "unseen").stdout.strip(), state="failed")
    assert open_tasks(harness) == {"unseen": "failed"}


def test_ps_shows_the_whole_question_and_each_alert_is_announced_once(harness):
    make_checkout(harness.project)
    heard = harness.root / "heard"
    harness.configure(approvals={"default": "ask"}, notifyCommand=f"{NOTIFY}{heard}")
    command = f"echo {'long ' * 100}\nprintf the end"
    title = "$(touch pwned) `touch pwned` '\"; \x1b]0;x\x07done"
    harness.model.play(call(bash(command)), say("Finished."), say("Attended."), say("Again."))
    session = start(harness, title)
    until(harness, session, state="needs you")
    shown = harness.run("ps").stdout
    assert all(line in shown for line in command.split("\n")) and "\x1b" not in shown
    harness.run("answer", session, "yes")
    wait_for(lambda: len(lines(heard)) == 2)
    harness.run("sessions", "rename", session, "Renamed")
    harness.run("--session", session, "-p", "more")
    harness.run("send", session, "more")
    wait_for(lambda: len(lines(heard)) >= 3)
    asked, ready, again = lines(heard)
    assert asked.startswith("needs you|")
    assert ready == "ready to review|$(touch pwned) `touch pwned` '\"; done|Finished."
    assert again == "ready to review|Renamed|Again." and not list(harness.root.rglob("pwned"))


@pytest.mark.parametrize("role", ["coordinator", "executor"])
def test_a_notification_that_a_kill_cuts_short_is_given_again(own_harness, role):
    harness = own_harness
    make_checkout(harness.project)
    harness.model.follow(obedient)
    begun = harness.root / "begun"
    heard = harness.root / "heard"
    harness.configure(notifyCommand=f"[ -e {begun} ] || {{ touch {begun}; sleep 60; }}; {NOTIFY}{heard}")
    start(harness, "echo one")
    wait_for(begun.exists)
    harness.kill(role)
    assert wait_for(lambda: lines(heard)) == ["ready to review|echo one|one"]


def test_a_projects_own_notify_command_needs_trust(harness):
    users = harness.root / "users"
    harness.configure(notifyCommand=f"{NOTIFY}{users}")
    (harness.project / ".inspan").mkdir()
    (harness.project / ".inspan/settings.json").write_text(json.dumps({"notifyCommand": f"{NOTIFY}projects"}))
    harness.run("--detach", "untrusted")
    harness.run("--detach", "--approve", "trusted")
    wait_for(lambda: lines(users) and lines(harness.project / "projects"))
    assert lines(users) == ["idle|untrusted|ok"] and lines(harness.project / "projects") == ["idle|trusted|ok"]


def test_a_run_that_lost_its_keys_needs_you(own_harness):
    own_harness.model.play(call(bash(GATED)))
    session = own_harness.run("--detach", "go").stdout.strip()
    own_harness.wait_until_held()
    own_harness.cut_the_power()
    row = until(own_harness, session, state="needs you")
    assert "keys" in row["reason"]


def test_the_first_releases_sessions_have_the_states_that_their_logs_fold_to(own_harness):
    database = own_harness.agent_dir.database
    shutil.copyfile(Path(__file__).parents[1] / "databases/0.1.0.db", database)
    with closing(sqlite3.connect(database)) as sql, sql:  # as if the last request of `asked` had failed
        sql.execute(
            """UPDATE records SET fact = json_set(fact, '$.raw.message.stopReason', 'error') WHERE position = (
                SELECT max(position) FROM records JOIN sessions ON key = session
                WHERE id = 'asked' AND json_extract(fact, '$.raw.message.role') = 'assistant'
            )"""
        )
    until(own_harness, "interrupted", state="needs you")
    assert [row["id"] for row in own_harness.json("ps")] == ["interrupted", "travelled"]
    assert task(own_harness, "travelled")["state"] == "ready to review"
    migrated = {row["id"]: (row["state"], row["isOpen"]) for row in own_harness.json("ps", "--all")}
    assert migrated["asked"] == ("failed", False) and migrated["varied"] == ("idle", False)
    own_harness.run("sessions", "rebuild")
    assert {row["id"]: (row["state"], row["isOpen"]) for row in own_harness.json("ps", "--all")} == migrated


def test_a_failed_setup_is_a_failure_that_is_announced(harness):
    make_checkout(harness.project)
    heard = harness.root / "heard of the setup"
    harness.configure(worktree={"setup": "echo no compiler; false"}, notifyCommand=f"{NOTIFY}'{heard}'")
    assert "no compiler" in until(harness, start(harness, "go", "--check", "true"), state="failed")["reason"]
    (line,) = wait_for(lambda: lines(heard))
    assert line.startswith("failed|go|") and not harness.model.requests
