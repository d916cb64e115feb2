import json
import os
import pty
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest

from inspan.frontends.scripted import call, say
from support.fleet import bash
from support.store import START, Story

HOUR = 3600 * 1000


def saved(site, session, text="hello", **options):
    story = Story(session, str(site.project), **options)
    story.user(text)
    story.reply("hi", cost=0.25, cached=30)
    return story, story.save(site.project / f"{session}.jsonl")


def test_a_session_is_listed_shown_renamed_found_and_deleted(site):
    site.model.play(call(bash("echo zanzi$((1+1))bar")), say("all done"))
    site.run("-p", "first prompt")
    (listed,) = site.json("sessions", "list")
    session = listed["id"]
    assert (listed["firstLine"], listed["cwd"], listed["name"]) == ("first prompt", str(site.project), None)
    assert "first prompt" in site.run("sessions").stdout
    assert "zanzi2bar" in site.run("sessions", "show").stdout
    assert site.json("sessions", "show", session[-6:])["entries"][-1]["id"] == listed["leafId"]
    assert site.json("sessions", "tree")["leafId"] == listed["leafId"]
    assert site.run("sessions", "tree").stdout.endswith(f"> {listed['leafId']}  assistant: all done\n")
    assert site.json("sessions", "rename", session, "my", "task")["name"] == "my task"
    (hit,) = site.json("search", "zanzi2bar")
    assert (hit["session"], hit["title"], hit["kind"]) == (session, "my task", "tool bash")
    assert "tool bash: zanzi2bar" in site.run("search", "zanzi2bar", "--project", ".", "--since", "1h").stdout
    assert (
        site.json("search", "zanzi2bar", "--project", "..") == site.json("search", "zanzi2bar", "--until", "2d") == []
    )
    assert site.json("sessions", "delete", "my task") == {"deleted": [session]}
    assert site.json("sessions") == site.json("search", "zanzi2bar") == []
    assert not [path for path in site.home.path.rglob("*") if path.is_file() and b"zanzi" in path.read_bytes()]
    assert "no session" in site.refused("sessions", "show", session)


def test_a_busy_session_is_not_deleted_but_is_backed_up(site):
    client = site.rpc()
    site.hold(client, say("done"))
    assert "at work" in site.refused("sessions", "delete", client.session)
    site.run("backup", "copy.db")
    assert "exists already" in site.refused("backup", "copy.db")
    site.run("sessions", "rebuild")
    site.release()
    client.until("agent_settled")
    assert client.ask("get_last_assistant_text")["text"] == "done"
    with closing(sqlite3.connect(site.project / "copy.db")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        assert copy.execute("SELECT status FROM sessions WHERE id = ?", (client.session,)).fetchone() == ("working",)


def test_a_session_that_is_open_but_idle_stays_deleted(site):
    client = site.rpc()
    client.prompt("remember quokka")
    site.run("sessions", "delete", client.session)
    site.run("-c", "-p", "again")
    assert "quokka" not in json.dumps(site.model.requests[-1].json)
    assert site.json("search", "quokka") == []


@pytest.mark.parametrize("words", [["-lh"], ["--force"], ["a", "->", "b"], ["- a list"], ['"'], ["\x1b[2J"]])
def test_any_words_can_be_searched_for(site, words):
    site.run("import", saved(site, "odd", 'ls -lh --force "a -> b" - a list \x1b[2J')[1])
    done = site.run("search", *words, "--session", "odd")
    assert "\x1b" not in done.stdout + done.stderr
    assert ("user: ls -lh" in done.stdout) == (words != ["\x1b[2J"])


def test_a_folder_is_imported_once_and_a_bad_file_stops_no_other(site):
    (site.project / "deep").mkdir()
    saved(site, "one")[1].rename(site.project / "deep" / "ONE.JSONL")
    story, path = saved(site, "two")
    path.write_text(story.text + '{"type":"mess')
    (site.project / "notes.jsonl").write_text('{"text": "no session"}\n')
    done = site.run("import", ".", status=1)
    assert done.stdout == "2 imported, 1 failed.\n"
    assert "notes.jsonl: it is not a session file" in done.stderr and "two.jsonl, line 4" in done.stderr
    (site.project / "notes.jsonl").unlink()
    story.user("more")
    story.save(path)
    assert [(row["session"], row["outcome"]) for row in site.json("import", ".")] == [("one", "same"), ("two", "grown")]
    assert len(site.json("sessions")) == 2
    assert "no .jsonl file" in site.refused("import", site.root / "home")


def test_an_import_shows_a_progress_bar_in_a_terminal(site):
    screen, terminal = pty.openpty()
    process = site.start("import", saved(site, "bar")[1], stderr=terminal)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as stream, suppress(OSError):
        while piece := stream.read(4096):
            shown += piece
    assert (process.wait(), b"Importing" in shown, b"100%" in shown) == (0, True, True)


def test_a_file_that_grows_while_its_session_is_open_is_picked_up(site):
    story, path = saved(site, "grows")
    site.rpc("--session", str(path)).ask("get_state")
    story.user("added in Pi")
    story.reply("noted")
    site.run("--session", story.save(path), "-p", "next")
    assert "added in Pi" in json.dumps(site.model.requests[-1].json)


def test_a_session_goes_on_after_any_number_of_round_trips(site):
    path = saved(site, "trips")[1]
    for trip in range(4):
        site.run("--session", path, "-p", f"trip {trip}")
        site.run("export", "trips", path, "--force")
        site.run("sessions", "delete", "trips")
    assert json.dumps(site.model.requests[-1].json).count("trip ") == 4


def test_export_chooses_its_format_and_replaces_no_file_unasked(site):
    story, path = saved(site, "out")
    site.run("import", path)
    assert site.run("export").stdout == f"{site.project}/inspan-out.html\n"
    site.run("export", "out", "notes.MD")
    assert (site.project / "notes.MD").read_text().startswith("# hello")
    assert "--force" in site.refused("export", "out", path)
    assert [json.loads(line) for line in site.run("export", "-o", "-", "--format", "jsonl").stdout.splitlines()][
        1:
    ] == story.entries
    site.run("--export", path, "page.html")
    assert (site.project / "page.html").read_text().startswith("<!doctype html>")


def test_usage_is_by_the_callers_day_and_counts_a_fork_once(site):
    site.run("import", saved(site, "spender", at=START + 20 * HOUR)[1])
    site.run("--fork", "spender", "-p", "more")
    site.env["TZ"] = "IST-5:30"
    report = site.json("usage", "--project", ".", "--until", "2026-01-02")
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
    assert [report["model"][0]["name"], report["project"][0]["name"]] == ["rig/m", str(site.project)]
    site.env["TZ"] = "UTC"
    days = site.json("usage", "--project", ".", "--by", "day")["day"]
    assert [day["name"] for day in days] == ["2026-01-01", datetime.now(UTC).date().isoformat()]
    assert "75%" in site.run("usage", "--project", ".").stdout
    assert "is not like" in site.refused("usage", "--since", "01/02/2026")
