"""Each agent makes a branched, twice-compacted session, and both go on with it. INSPAN_TEST_PI names Pi's command."""

import json
import os
import re
import sys
from itertools import count
from pathlib import Path

import pytest

from support.fleet import INSPAN

PI = os.environ.get("INSPAN_TEST_PI", "")
YARDSTICK = Path(__file__).parents[3] / "shared" / "yardstick"
pytestmark = pytest.mark.skipif(not (PI and YARDSTICK.is_dir()), reason="needs INSPAN_TEST_PI and ../shared")
SETTINGS = {"compaction": {"keepRecentTokens": 500}}


@pytest.fixture
def yardstick(monkeypatch):
    monkeypatch.syspath_prepend(YARDSTICK)
    import rig

    yield rig
    del sys.modules["rig"]


def work(yardstick, rig, client, *prompts):
    """Each prompt leads to two calls and an answer."""
    for prompt in prompts:
        calls = yardstick.call(("bash", {"command": f"echo {prompt}"}), ("read", {"path": "missing"}))
        rig.model.play(calls, yardstick.say(f"answer to {prompt} " + "words " * 100))
        client.prompt(prompt)


def compact(yardstick, rig, client, name):
    numbers = count()
    rig.model.follow(lambda _: yardstick.say(f"SUMMARY-{name}-{next(numbers)}"))
    client.ask("compact")


def next_conversation(yardstick, rig, path):
    """The words around a summary or a `!` command are each agent's own, so only what they wrap is compared."""
    rig.model.play(yardstick.say("ok"))
    done = rig.run("--session", str(path), "-p", "next")
    assert done.returncode == 0, done.stderr
    (request,) = rig.model.requests
    messages = [message for message in request.json["messages"] if message["role"] not in ("system", "developer")]
    conversation = []
    for message in messages:
        text = yardstick.text_of(message)
        wrapped = re.search(r"(?s)(?<=<summary>).*(?=</summary>)|`echo by-hand`", text)
        calls = [
            (c["id"], c["function"]["name"], json.loads(c["function"]["arguments"]))
            for c in message.get("tool_calls") or ()
        ]
        conversation.append(
            (message["role"], wrapped[0].strip() if wrapped else text, calls, message.get("tool_call_id"))
        )
    return conversation


def assert_alike(ours, theirs):
    assert ours == theirs
    said = json.dumps(ours)
    assert all(word in said for word in ("SUMMARY-second", "answer to seven", "by-hand", "tool"))
    assert not any(word in said for word in ("answer to one", "abandoned"))


def test_a_session_made_by_pi_goes_on_alike(yardstick):
    with yardstick.Rig(PI, **SETTINGS) as pi, yardstick.Rig(INSPAN, **SETTINGS) as ours:
        # Pi's RPC cannot move the leaf, but a second process that opened the file earlier branches from there.
        first = yardstick.Rpc(pi)
        work(yardstick, pi, first, "one", "two", "three", "four")
        compact(yardstick, pi, first, "first")
        path = Path(first.ask("get_state")["sessionFile"])
        second = yardstick.Rpc(pi, "--session", str(path))
        second.ask("get_state")
        work(yardstick, pi, first, "abandoned")
        work(yardstick, pi, second, "five", "six", "seven")
        compact(yardstick, pi, second, "second")
        second.ask("bash", command="echo by-hand")
        work(yardstick, pi, second, "eight")
        entries = [json.loads(line) for line in path.read_text().splitlines()[1:]]
        assert len({entry["parentId"] for entry in entries}) == len(entries) - 1
        assert [entry["type"] for entry in entries].count("compaction") == 2
        assert_alike(next_conversation(yardstick, ours, path), next_conversation(yardstick, pi, path))


def test_a_session_made_by_inspan_goes_on_alike(yardstick):
    with yardstick.Rig(PI, **SETTINGS) as pi, yardstick.Rig(INSPAN, **SETTINGS) as ours:
        client, path = yardstick.Rpc(ours), ours.root / "out.jsonl"

        def side_trip():
            leaf = client.ask("get_entries")["leafId"]
            work(yardstick, ours, client, "abandoned")
            return leaf

        work(yardstick, ours, client, "one", "two", "three", "four")
        compact(yardstick, ours, client, "first")
        client.ask("navigate", entryId=side_trip())
        work(yardstick, ours, client, "five", "six", "seven")
        compact(yardstick, ours, client, "second")
        client.ask("bash", command="echo by-hand")
        leaf = side_trip()
        ours.model.play(yardstick.say("SUMMARY-of-a-branch"))
        client.ask("navigate", entryId=leaf, summarize=True)
        work(yardstick, ours, client, "eight")
        client.ask("navigate", entryId=side_trip())  # so the leaf is not the latest entry
        session = client.ask("get_state")["sessionId"]
        assert ours.run("export", session, str(path)).returncode == 0
        theirs = next_conversation(yardstick, pi, path)
        assert_alike(next_conversation(yardstick, ours, session), theirs)
        assert "SUMMARY-of-a-branch" in json.dumps(theirs)
        back = [text for _, text, *_ in next_conversation(yardstick, ours, path)]
        assert back[-4:] == [theirs[-2][1], "next", "ok", "next"]
