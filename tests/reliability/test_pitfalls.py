"""Faults that users of coding agents have met, where they take several components, or a less likely one, to show."""

import json
import os
import pty
import signal
from contextlib import suppress

import pytest

from inspan.frontends.scripted import Response, call, chunk, say
from support.fleet import GATED, assert_paired, bash, is_alive, wait_for


@pytest.mark.parametrize("blow", ["abort", "coordinator", "executor", "everything"])
def test_each_of_three_calls_gets_one_result_when_the_first_is_cut_short(own_site, blow):
    site = own_site
    site.configure(toolExecution="sequential")
    site.model.follow(lambda request: say("ok") if request.texts("tool") else call(*calls))
    calls = bash(GATED), bash("echo 2 >> ran"), bash("echo 3 >> ran")
    session = site.run("--detach", "task").stdout.strip()
    site.wait_until_held()
    if blow == "abort":
        site.run("stop", session)
    else:
        site.cut_the_power() if blow == "everything" else site.kill(blow)
    site.release()
    assert site.run("--session", session, "-p", "next").stdout == "ok\n"
    request = site.model.requests[-1]
    assert_paired(request)
    roles = [message["role"] for message in request.json["messages"]]
    assert roles[1:6] == ["user", "assistant", "tool", "tool", "tool"] and request.texts("user")[-1] == "next"
    assert (site.project / "ran").read_text().split() == (["run"] if blow == "abort" else ["run", "2", "3"])
    assert site.json("ps") == []


def test_processes_that_make_and_prompt_one_session_together_share_one_loop(site):
    words = [f"prompt {number}" for number in range(5)]
    processes = [site.start("--session-id", "shared", "-p", word) for word in words]
    assert [process.communicate()[0] for process in processes] == [b"ok\n"] * 5
    histories = [request.texts("user") for request in site.model.requests]
    assert sorted(histories[-1]) == words
    assert histories == [histories[-1][:length] for length in range(1, 6)]


def test_an_estimate_drives_compaction_when_the_provider_counts_nothing(site):
    site.offer(contextWindow=8000)
    site.model.follow(lambda _: Response([chunk({"content": "noted"}, "stop"), b"data: [DONE]\n\n"]))
    client = site.rpc()
    for number in range(6):
        client.prompt(f"{number} " + "word " * 1200)
    assert "compaction" in [entry["type"] for entry in client.entries]


def test_a_key_command_that_leaves_an_agent_running_is_not_waited_for(site):
    note = site.project / "agent"
    site.home.auth.write_text(json.dumps({"test": {"key": f"!sleep 60 & echo $! > {note}; cat; echo abc1234"}}))
    try:
        site.run("-p", "hello")
        assert site.model.requests[-1].headers["authorization"] == "Bearer abc1234"
        assert is_alive(int(note.read_text()))
    finally:
        site.home.auth.unlink()
        os.kill(int(note.read_text()), signal.SIGKILL)


def test_only_line_feeds_end_lines_anywhere(site):
    odd = "a\u2028b\x0cc\x85d"
    (site.project / "file").write_text(f"{odd}\nold\n")
    edit = "edit", {"path": "file", "edits": [{"oldText": "old", "newText": "new"}]}
    site.model.play(call(("read", {"path": "file", "offset": 2}), edit), say(odd), say("ok"))
    client = site.rpc()
    client.write(json.dumps({"type": "prompt", "message": odd}, ensure_ascii=False).encode() + b"\n")
    client.until("agent_settled")
    assert site.model.requests[-1].texts("tool")[0].strip() == "old"
    for name in ("session.jsonl", "page.html"):
        site.run("export", client.session, name)
    [row] = [row for row in (site.project / "page.html").read_text().split("\n") if '<pre class="diff">' in row]
    assert row.endswith("d")
    site.run("--fork", "session.jsonl", "-p", "again")
    assert site.model.requests[-1].texts("user")[0] == site.model.requests[-1].texts("assistant")[-1] == odd


def in_a_terminal(site, *arguments):
    ours, theirs = pty.openpty()
    site.env["COLUMNS"] = "300"
    process = site.start(*arguments, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while piece := terminal.read(65536):
            shown += piece
    assert process.wait() == 0, shown
    return shown


def test_no_command_passes_a_sessions_escape_codes_to_the_terminal(site):
    text = "marker \x1b]0;title\x07 \x1b[2J \x9b2J end"
    site.model.play(call(bash(f"echo '{text}'")), say(text))
    shown = {"print": in_a_terminal(site, "--name", text, "-p", text)}
    session = site.json("sessions", "list")[0]["id"]
    wait_for(lambda: site.json("search", "marker"))
    for command in (["sessions", "list"], ["sessions", "show", session], ["search", "marker"], ["ps", "-a"]):
        shown[" ".join(command)] = in_a_terminal(site, *command)
    shown |= {command: in_a_terminal(site, command, session) for command in ("tail", "trace")}
    for command, output in shown.items():
        assert b"marker" in output or command == "trace", command
        assert not any(code.encode() in output for code in ("\x1b]", "\x1b[2J", "\x9b", "\x07")), command
