from inspan.frontends.scripted import call, say
from support.fleet import GATED, Lines, bash, json_lines, wait_for


def detached(site, *later):
    site.model.play(call(bash(GATED)), *later)
    session = site.run("--detach", "task").stdout.strip()
    site.wait_until_held()
    return session


def test_a_detached_run_is_listed_steered_and_followed(site):
    session = detached(site, say("steered"), say("followed"), say("anew"))
    assert session[-8:] in site.run("ps").stdout
    tail = Lines(site.start("tail", "-f", session[-8:]).stdout)
    assert "› task" in tail.until("● bash")
    assert site.run("send", "--follow-up", session, "after", "that").stdout == "Queued.\n"
    site.run("send", session, stdin="right now")
    site.release()
    assert "finished" in tail.until("· done")
    assert site.model.requests[-1].texts("user") == ["task", "right now", "after that"]
    assert site.run("send", session, "more").stdout == "Started.\n"
    assert "anew" in tail.until("· done")
    assert site.json("ps") == []


def test_stop_aborts_the_run_in_this_folder(site):
    assert "No sessions are at work" in site.refused("stop")
    session = detached(site)
    site.run("stop")
    wait_for(lambda: "· aborted" in site.run("tail", session).stdout)
    assert "was not at work" in site.run("stop", session).stdout


def test_tail_follows_sessions_that_start_later(site):
    site.run("-p", "before")
    tail = Lines(site.start("tail", "-f").stdout)
    tail.until("› before")
    site.run("--session-id", "later", "-p", "afterwards")
    assert " later › afterwards" in tail.until("afterwards")


def test_tail_replays_the_events_that_json_mode_printed(site):
    site.model.play(call(bash("echo hi")), say("bye"))
    live = site.events("--session-id", "replayed", "go")
    replayed = json_lines(site.run("tail", "--json", "replayed").stdout)
    assert {event.pop("sessionId") for event in replayed} == {"replayed"}
    ends = [[event for event in events if event["type"].endswith("_end")] for events in (live, replayed)]
    assert ends[0] == ends[1]


def test_tail_can_start_anywhere(site):
    site.model.play(*(call(bash(f"echo {n}"), bash("true")) for n in range(3)), say("bye"))
    site.run("--session-id", "anywhere", "-p", "go")
    outputs = [site.run("tail", "-n", back, "anywhere").stdout for back in range(0, 40, 3)]
    assert outputs[0] == "" and "echo 0" not in outputs[2] and "echo 2" in outputs[-1]


def test_tail_lets_no_escape_sequence_through(site):
    evil = "\x1b]0;title\x07\x1b[2J\x9b1m"
    site.model.play(call(bash(f"printf '{evil}'"), (evil, {})), say(f"a{evil}b"))
    site.run("--session-id", "evil", "-p", evil + "go")
    assert not {"\x1b", "\x07", "\x9b"} & set(site.run("tail", "evil").stdout)


def test_with_no_session_named_the_parent_is_meant_and_not_its_subagent(site):
    site.model.play(call(("subagent", {"task": "the part"})), call(bash(GATED)))
    parent = site.run("--subagents", "--detach", "the whole").stdout.strip()
    site.wait_until_held()
    assert len(site.json("ps")) == 2 and "the whole" in site.run("sessions", "show").stdout
    assert site.run("stop").stdout == f"Stopped {parent[-8:]}.\n"
    wait_for(lambda: not site.json("ps"), "both to stop")
    assert "Back to before: the whole" in site.run("rewind", "--dry-run").stdout
