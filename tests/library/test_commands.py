import json
import os
import pty
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import bash
from support.store import START, Story

HOUR = 3600 * 1000


def saved(harness, session, text="hello", **options):
    story = Story(session, str(harness.project), **options)
    story.user(text)
    story.reply("hi", cost=0.25, cached=30)
    return story, story.save(harness.project / f"{session}.jsonl")


def test_a_session_is_listed_shown_renamed_found_and_deleted(harness):
    harness.model.play(call(bash("echo zanzi$((1+1))bar")), say("all done"))
    harness.run("-p", "first prompt")
    (listed,) = harness.json("sessions", "list")
    session = listed["id"]
    assert (listed["firstLine"], listed["cwd"], listed["name"]) == ("first prompt", str(harness.project), None)
    assert "first prompt" in harness.run("sessions").stdout
    assert "zanzi2bar" in harness.run("sessions", "show").stdout
    assert harness.json("sessions", "show", session[-6:])["entries"][-1]["id"] == listed["leafId"]
    assert harness.json("sessions", "tree")["leafId"] == listed["leafId"]
    assert harness.run("sessions", "tree").stdout.endswith(f"> {listed['leafId']}  assistant: all done\n")
    assert harness.json("sessions", "rename", session, "my", "task")["name"] == "my task"
    (hit,) = harness.json("search", "zanzi2bar")
    assert (hit["session"], hit["title"], hit["kind"]) == (session, "my task", "tool bash")
    assert "tool bash: zanzi2bar" in harness.run("search", "zanzi2bar", "--project", ".", "--since", "1h").stdout
    assert (
        harness.json("search", "zanzi2bar", "--project", "..")
        == harness.json("search", "zanzi2bar", "--until", "2d")
        == []
    )
    assert harness.json("sessions", "delete", "my task") == {"deleted": [session]}
    assert harness.json("sessions") == harness.json("search", "zanzi2bar") == []
    assert not [path for path in harness.agent_dir.path.rglob("*") if path.is_file() and b"zanzi" in path.read_bytes()]
    assert "no session" in harness.refused("sessions", "show", session)


def test_a_busy_session_is_not_deleted_but_is_backed_up(harness):
    client = harness.rpc()
    harness.hold(client, say("done"))
    assert "at work" in harness.refused("sessions", "delete", client.session)
    harness.run("backup", "copy.db")
    assert "exists already" in harness.refused("backup", "copy.db")
    harness.run("sessions", "rebuild")
    harness.release()
    client.until("agent_settled")
    assert client.ask("get_last_assistant_text")["text"] == "done"
    with closing(sqlite3.connect(harness.project / "copy.db")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        assert copy.execute("SELECT status FROM sessions WHERE id = ?", (client.session,)).fetchone() == ("working",)


def test_a_session_that_is_open_but_idle_stays_deleted(harness):
    client = harness.rpc()
    client.prompt("remember quokka")
    harness.run("sessions", "delete", client.session)
    harness.run("-c", "-p", "again")
    assert "quokka" not in json.dumps(harness.model.requests[-1].json)
    assert harness.json("search", "quokka") == []


@pytest.mark.parametrize("words", [["-lh"], ["--force"], ["a", "->", "b"], ["- a list"], ['"'], ["\x1b[2J"]])
def test_any_words_can_be_searched_for(harness, words):
    harness.run("import", saved(harness, "odd", 'ls -lh --force "a -> b" - a list \x1b[2J')[1])
    done = harness.run("search", *words, "--session", "odd")
    assert "\x1b" not in done.stdout + done.stderr
    assert ("user: ls -lh" in done.stdout) == (words != ["\x1b[2J"])


def test_a_folder_is_imported_once_and_a_bad_file_stops_no_other(harness):
    (harness.project / "deep").mkdir()
    saved(harness, "one")[1].rename(harness.project / "deep" / "ONE.JSONL")
    story, path = saved(harness, "two")
    path.write_text(story.text + '{"type":"mess')
    (harness.project / "notes.jsonl").write_text('{"text": "no session"}\n')
    done = harness.run("import", ".", status=1)
    assert done.stdout == "2 imported, 1 failed.\n"
    assert "notes.jsonl: it is not a session file" in done.stderr and "two.jsonl, line 4" in done.stderr
    (harness.project / "notes.jsonl").unlink()
    story.user("more")
    story.save(path)
    assert [(row["session"], row["outcome"]) for row in harness.json("import", ".")] == [
        ("one", "same"),
        ("two", "grown"),
    ]
    assert len(harness.json("sessions")) == 2
    assert "no .jsonl file" in harness.refused("import", harness.root / "home")


def test_an_import_shows_a_progress_bar_in_a_terminal(harness):
    screen, terminal = pty.openpty()
    process = harness.start("import", saved(harness, "bar")[1], stderr=terminal)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as stream, suppress(OSError):
        while piece := stream.read(4096):
            shown += piece
    assert (process.wait(), b"Importing" in shown, b"100%" in shown) == (0, True, True)


def test_a_file_that_grows_while_its_session_is_open_is_picked_up(harness):
    story, path = saved(harness, "grows")
    harness.rpc("--session", str(path)).ask("get_state")
    story.user("added in Pi")
    story.reply("noted")
    harness.run("--session", story.save(path), "-p", "next")
    assert "added in Pi" in json.dumps(harness.model.requests[-1].json)


def test_a_session_goes_on_after_any_number_of_round_trips(harness):
    path = saved(harness, "trips")[1]
    for trip in range(4):
        harness.run("--session", path, "-p", f"trip {trip}")
        harness.run("export", "trips", path, "--force")
        harness.run("sessions", "delete", "trips")
    assert json.dumps(harness.model.requests[-1].json).count("trip ") == 4


def test_export_chooses_its_format_and_replaces_no_file_unasked(harness):
    story, path = saved(harness, "out")
    harness.run("import", path)
    assert harness.run("export").stdout == f"{harness.project}/inspan-out.html\n"
    harness.run("export", "out", "notes.MD")
    assert (harness.project / "notes.MD").read_text().startswith("# hello")
    assert "--force" in harness.refused("export", "out", path)
    assert [json.loads(line) for line in harness.run("export", "-o", "-", "--format", "jsonl").stdout.splitlines()][
        1:
    ] == story.entries
    harness.run("--export", path, "page.html")
    assert (harness.project / "page.html").read_text().startswith("<!doctype html>")


def test_usage_is_by_the_callers_day_and_counts_a_fork_once(harness):
    harness.run("import", saved(harness, "spender", at=START + 20 * HOUR)[1])
    harness.run("--fork", "spender", "-p", "more")
    harness.env["TZ"] = "IST-5:30"
    report = harness.json("usage", "--project", ".", "--until", "2026-01-02")
    expected = {
        "requests": 1,
        "input": 10,
        "output": 5,
        "cacheRead": 30,
        "cacheWrite": 0,
        "cacheHitRate": 0.75,
        "cost": 0.25,
    }
    assert report["day"] == [{"name": "2026-01-02"} | expected]
    assert [report["model"][0]["name"], report["project"][0]["name"]] == ["rig/m", str(harness.project)]
    harness.env["TZ"] = "UTC"
    days = harness.json("usage", "--project", ".", "--by", "day")["day"]
    assert [day["name"] for day in days] == ["2026-01-01", datetime.now(UTC).date().isoformat()]
    assert "75%" in harness.run("usage", "--project", ".").stdout
    assert "is not like" in harness.refused("usage", "--since", "01/02/2026")


def test_usage_of_one_session_says_where_the_money_went(harness):
    harness.run("import", saved(harness, "alone")[1])
    harness.run("-p", "another session")
    printed = harness.run("usage", "--session", "alone").stdout
    assert "Cost: $0.250 for 1 request" in printed and "Uncached input" in printed
    assert harness.json("usage", "--session", "alone")["breakdown"]["byPurpose"] == {"reply": 0.25}
    assert harness.run("usage", "--session", "alone", "--since", "today").stdout == "Nothing was used.\n"
