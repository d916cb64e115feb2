"""What a released version stored opens whole. These files are never rewritten; a release adds its own."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from inspan.bus.codec import decoder, encode
from inspan.bus.messages.commands import ConfigChange
from inspan.bus.model.caller import Caller
from inspan.bus.model.records import Fact
from inspan.bus.transport.loop import SmallLoop
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import Session
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import assert_paired, bash, json_lines, wait_for
from support.tasks import until

DATABASES = sorted((Path(__file__).parents[1] / "databases").glob("*.db"))
since_0_2 = pytest.mark.parametrize(
    "frozen", [path for path in DATABASES if path.stem != "0.1.0"], ids=lambda path: path.stem, indirect=True
)


@pytest.fixture(params=DATABASES, ids=lambda path: path.stem)
def frozen(request, own_harness):
    shutil.copyfile(request.param, own_harness.agent_dir.database)
    own_harness.run("status")
    return json.loads(request.param.with_suffix(".json").read_text("utf-8"))


def test_every_entry_and_every_field_is_still_there(own_harness, frozen):
    listed = own_harness.json("sessions", "list", "--all")
    for session, entries in frozen.items():
        own_harness.run("export", session, f"{session}.jsonl")
        assert json_lines((own_harness.project / f"{session}.jsonl").read_text())[1 : len(entries) + 1] == entries
        assert own_harness.run("tail", "-n", "1000", session).stdout
    with closing(sqlite3.connect(own_harness.agent_dir.database)) as sql:
        for (fact,) in sql.execute("SELECT fact FROM records"):
            assert json.loads(encode(decoder(Fact).decode(fact))) == json.loads(fact)
    own_harness.run("sessions", "rebuild")
    assert own_harness.json("sessions", "list", "--all") == listed and len(listed) == len(frozen)
    assert own_harness.json("search", "größe")


def reopen(harness, session):
    """Opens a session in the harness's project, as its own folder is long gone."""

    async def open_here(connection):
        await Session.open(connection, session, ConfigChange(cwd=str(harness.project)))
        connection.close()

    loop = SmallLoop()
    loop.run(open_here(Connection(loop, harness.agent_dir, Caller.of(harness.env))))


def test_an_interrupted_run_goes_on_with_its_queue(own_harness, frozen):
    reopen(own_harness, "interrupted")
    wait_for(lambda: len(own_harness.model.requests) == 2)
    assert own_harness.model.requests[-1].texts("user") == ["task", "queued"]
    assert_paired(own_harness.model.requests[-1])


@since_0_2
def test_tasks_keep_their_states_checks_and_conflicts(own_harness, frozen):
    until(own_harness, "interrupted", state="needs you")
    tasks = {row["id"]: row for row in own_harness.json("ps", "--all")}
    states = {
        "checked": "ready to review",
        "conflicting": "ready to review",
        "failing": "failed",
        "unprepared": "failed",
        "limited": "paused",
        "asking": "needs you",
        "committed": "applied",
        "resolved": "applied",
        "discarded": "discarded",
    }
    assert {name: tasks[name]["state"] for name in states} == states
    assert tasks["checked"]["check"]["passed"] and tasks["checked"]["checkCommand"] == "cat checked"
    assert tasks["checked"]["changes"] == {"files": 1, "added": 1, "removed": 0}
    assert tasks["failing"]["check"]["attempt"] == 2 and "broken" in tasks["failing"]["check"]["output"]
    assert tasks["conflicting"]["conflicts"] == ["README"]
    first, second = (row["group"] for row in tasks.values() if row["title"] == "try twice")
    assert first == second is not None


@since_0_2
def test_a_sleep_and_a_wait_for_a_job_go_on(own_harness, frozen):
    reopen(own_harness, "waiting")
    until(own_harness, "waiting", state="idle", lastLine="ok")
    assert "was lost" in own_harness.model.requests[-1].texts("user")[-1]

    reopen(own_harness, "sleeping")
    own_harness.run("send", "sleeping", "CI is green")  # ends the sleep, if its time has not passed yet
    wait_for(lambda: "CI is green" in own_harness.model.requests[-1].texts("user"))
    assert own_harness.model.requests[-1].texts("tool")[0].startswith("It is now")


@since_0_2
def test_a_mode_and_an_output_schema_still_hold(own_harness, frozen):
    reopen(own_harness, "planning")
    own_harness.model.play(call(bash("touch made")), say("refused"))
    own_harness.run("--session", "planning", "-p", "go ahead")
    assert "submit_plan" in own_harness.model.requests[-1].texts("tool")[-1]
    assert not (own_harness.project / "made").exists()

    reopen(own_harness, "shaped")
    own_harness.model.play(say("five"), say("5"))
    assert own_harness.run("--session", "shaped", "-p", "again").stdout == "5\n"


@since_0_2
def test_what_was_pruned_stays_out_until_it_is_recalled_and_a_refresh_is_counted(own_harness, frozen):
    entries = frozen["pruned"]
    assert any(entry.get("kind") == "cache_warm" for entry in entries)
    usages = (entry.get("message", entry).get("usage") for entry in entries)
    spent = sum(usage["cost"]["total"] for usage in usages if usage)
    assert until(own_harness, "pruned")["cost"] == pytest.approx(spent)

    reopen(own_harness, "pruned")
    own_harness.run("--session", "pruned", "-p", "go on")
    sent = own_harness.model.requests[-1].body.decode()
    assert "FILE-0-TEXT" not in sent and "FILE-59-TEXT" in sent
    trace = sent.split("recall id=")[1].partition("]")[0]
    own_harness.model.play(call(("recall", {"id": trace})), say("there"))
    own_harness.run("--session", "pruned", "-p", "what was in the first?")
    assert "FILE-0-TEXT" in own_harness.model.requests[-1].texts("tool")[-1]
