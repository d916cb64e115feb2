from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, Lines, bash, json_lines, wait_for


def detached(harness, *later):
    harness.model.play(call(bash(GATED)), *later)
    session = harness.run("--detach", "task").stdout.strip()
    harness.wait_until_held()
    return session


def test_a_detached_run_is_listed_steered_and_followed(harness):
    session = detached(harness, say("steered"), say("followed"), say("anew"))
    assert session[-8:] in harness.run("ps").stdout
    tail = Lines(harness.start("tail", "-f", session[-8:]).stdout)
    assert "› task" in tail.until("● bash")
    assert harness.run("send", "--follow-up", session, "after", "that").stdout == "Queued.\n"
    harness.run("send", session, stdin="right now")
    harness.release()
    assert "finished" in tail.until("· done")
    assert harness.model.requests[-1].texts("user") == ["task", "right now", "after that"]
    assert harness.run("send", session, "more").stdout == "Started.\n"
    assert "anew" in tail.until("· done")
    assert harness.json("ps") == []


def test_send_keeps_a_sentence_that_starts_with_a_mention_in_its_place(harness):
    harness.run("--session-id", "mentioned", "-p", "first")
    harness.run("send", "mentioned", "quote:", "@bob said so")
    wait_for(lambda: len(harness.model.requests) > 1)
    assert harness.model.requests[1].texts("user") == ["first", "quote: @bob said so"]


def test_stop_aborts_the_run_in_this_folder(harness):
    assert "No sessions are active" in harness.refused("stop")
    session = detached(harness)
    harness.run("stop")
    wait_for(lambda: "· aborted" in harness.run("tail", session).stdout)
    assert "was not active" in harness.run("stop", session).stdout


def test_tail_follows_sessions_that_start_later(harness):
    harness.run("-p", "before")
    tail = Lines(harness.start("tail", "-f").stdout)
    tail.until("› before")
    harness.run("--session-id", "later", "-p", "afterwards")
    assert " later › afterwards" in tail.until("afterwards")


def test_tail_replays_the_events_that_json_mode_printed(harness):
    harness.model.play(call(bash("echo hi")), say("bye"))
    live = harness.events("--session-id", "replayed", "go")
    replayed = json_lines(harness.run("tail", "--json", "replayed").stdout)
    assert {event.pop("sessionId") for event in replayed} == {"replayed"}
    ends = [[event for event in events if event["type"].endswith("_end")] for events in (live, replayed)]
    assert ends[0] == ends[1]


def test_tail_can_start_anywhere(harness):
    harness.model.play(*(call(bash(f"echo {n}"), bash("true")) for n in range(3)), say("bye"))
    harness.run("--session-id", "anywhere", "-p", "go")
    outputs = [harness.run("tail", "-n", back, "anywhere").stdout for back in range(0, 40, 3)]
    assert outputs[0] == "" and "echo 0" not in outputs[2] and "echo 2" in outputs[-1]


def test_tail_lets_no_escape_sequence_through(harness):
    evil = "\x1b]0;title\x07\x1b[2J\x9b1m"
    harness.model.play(call(bash(f"printf '{evil}'"), (evil, {})), say(f"a{evil}b"))
    harness.run("--session-id", "evil", "-p", evil + "go")
    assert not {"\x1b", "\x07", "\x9b"} & set(harness.run("tail", "evil").stdout)


def test_with_no_session_named_the_parent_is_meant_and_not_its_subagent(harness):
    harness.model.play(call(("subagent", {"task": "the part"})), call(bash(GATED)))
    parent = harness.run("--subagents", "--detach", "the whole").stdout.strip()
    harness.wait_until_held()
    assert len(harness.json("ps")) == 2 and "the whole" in harness.run("sessions", "show").stdout
    assert harness.run("stop").stdout == f"Stopped {parent[-8:]}.\n"
    wait_for(lambda: not harness.json("ps"), "both to stop")
    assert "Back to before: the whole" in harness.run("rewind", "--dry-run").stdout
