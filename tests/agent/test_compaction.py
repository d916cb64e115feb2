import json
import threading

import pytest

from inspan.frontends.scripted import Response, call, chunk, ending, fail, say
from support.fleet import assert_paired, bash, wait_for

OVERFLOW = "This model's maximum context length is 40000 tokens. However, your messages resulted in 41000 tokens."
READ = ("read", {"path": "notes.txt"})


@pytest.fixture
def site(site):
    site.offer(contextWindow=40_000, maxTokens=2000)
    site.configure(compaction={"reserveTokens": 8000, "keepRecentTokens": 1500})
    (site.project / "notes.txt").write_text("a line of notes\n" * 150)
    return site


def is_summary(request):
    return "tools" not in request.json


def summaries(site):
    return list(filter(is_summary, site.model.requests))


def script(site, replies, summary=lambda _: say("SUMMARY")):
    replies = iter(replies)
    site.model.follow(lambda request: summary(request) if is_summary(request) else next(replies, None) or say("ok"))


def fill(site, client, prompt="first", last=None, **options):
    script(site, [*(call(READ) for _ in range(6)), last or say("ok")], **options)
    client.prompt(prompt)


def compactions(client):
    return [entry for entry in client.entries if entry["type"] == "compaction"]


def held(released, text="SUMMARY"):
    def parts():
        released.wait(60)
        yield chunk({"content": text}) + ending()

    return Response(parts())


def test_the_threshold_cuts_safely_and_keeps_the_prompt_tools_and_files(site):
    client = site.rpc()
    fill(site, client, last=say("full", prompt_tokens=35_000))
    before = site.model.requests[0].json
    client.prompt("next")
    request = site.model.requests[-1]
    assert "SUMMARY" in request.texts("user")[0] and "<read-files>\nnotes.txt" in request.texts("user")[0]
    assert "first" not in request.texts("user") and 0 < len(request.texts("tool")) < 6
    assert_paired(request)
    assert request.json["messages"][0]["content"].startswith(before["messages"][0]["content"][:100])
    assert client.until("compaction_end")["reason"] == "threshold"
    assert compactions(client)[0]["details"] == {"readFiles": ["notes.txt"], "modifiedFiles": []}


def test_a_split_turn_gets_a_summary_of_its_own(site):
    client = site.rpc()
    client.prompt("earlier")
    fill(site, client, summary=lambda r: say("TURN" if b"Original Request" in r.body else "HISTORY"))
    result = client.ask("compact", customInstructions="the ports")
    assert result["summary"].index("HISTORY") < result["summary"].index("---") < result["summary"].index("TURN")
    assert all(b"the ports" in request.body for request in summaries(site))
    assert result["usage"]["output"] == 10


def test_the_second_summary_covers_the_first_and_what_it_kept(site):
    client = site.rpc()
    fill(site, client, last=say("KEPT-AT-FIRST"), summary=lambda _: say("SUMMARY-1"))
    client.ask("compact")
    assert not any(b"KEPT-AT-FIRST" in request.body for request in summaries(site))
    fill(site, client, "second")
    client.ask("compact")
    assert any(b"SUMMARY-1" in r.body and b"KEPT-AT-FIRST" in r.body for r in summaries(site))


@pytest.mark.parametrize(
    "bad",
    [fail(400, "no"), say("half a summ", finish="length"), call(READ), say(" ")],
    ids=["error", "cut", "call", "blank"],
)
def test_a_bad_summary_installs_nothing(site, bad):
    client = site.rpc()
    fill(site, client, summary=lambda _: bad)
    assert "Compaction failed" in client.refused("compact")
    client.prompt("next")
    assert len(site.model.requests[-1].texts("tool")) == 6 and not compactions(client)


def test_a_summary_request_is_retried(site):
    client, answers = site.rpc(), iter([fail(503, "overloaded"), say("SUMMARY")])
    site.configure(compaction={"keepRecentTokens": 1500}, retry={"baseDelayMs": 5})
    fill(site, client, summary=lambda _: next(answers))
    assert "SUMMARY" in client.ask("compact")["summary"]
    steps = [
        event["type"].removeprefix("summarization_retry_") for event in client.seen if "summarization" in event["type"]
    ]
    assert steps == ["scheduled", "attempt_start", "finished"]


def test_there_is_nothing_to_compact_in_a_short_session(site):
    client = site.rpc()
    client.prompt("hi")
    assert "nothing to compact" in client.refused("compact")


def test_an_overflow_is_compacted_and_retried_once(site):
    client = site.rpc()
    fill(site, client, last=fail(400, OVERFLOW))
    assert client.ask("get_last_assistant_text")["text"] == "ok" and b"SUMMARY" in site.model.requests[-1].body
    script(site, [*(call(READ) for _ in range(6)), fail(400, OVERFLOW), fail(400, OVERFLOW)])
    client.prompt("second")
    assert "still overflows" in client.of_type("compaction_end")[-1]["errorMessage"]
    assert len(compactions(client)) == 2


def test_a_history_larger_than_the_window_is_summarised_in_pieces(site):
    marks = [f"MARK{number}" for number in range(30)]
    script(
        site,
        [fail(400, OVERFLOW)],
        summary=lambda r: say(" ".join(mark for mark in marks if f"{mark} ".encode() in r.body) + " ."),
    )
    site.run("-p", stdin="".join(f"{mark} {'x' * 10_000}\n" for mark in marks))
    assert len(summaries(site)) > 2 and max(len(request.body) for request in site.model.requests[1:]) < 160_000
    assert all(mark in site.model.requests[-1].texts("user")[0] for mark in marks)


def test_pieces_shrink_when_the_provider_counts_more_than_we_do(site):
    script(
        site, [fail(400, OVERFLOW)], summary=lambda r: fail(400, OVERFLOW) if len(r.body) > 50_000 else say("SUMMARY")
    )
    site.run("-p", stdin="y" * 200_000)
    assert "SUMMARY" in site.model.requests[-1].texts("user")[0]


def test_one_huge_result_is_compacted_in_the_middle_of_the_task(site):
    site.offer(contextWindow=12_000, maxTokens=1000)
    script(site, [call(bash("yes 0123456789012345678901234567890123456789 | head -c 49000")), say("went on")])
    assert site.run("-p", "go").stdout == "went on\n"
    assert max(len(request.body) for request in site.model.requests) < 12_000 * 4
    assert_paired(site.model.requests[-1])


def test_room_is_made_before_a_large_prompt_is_sent(site):
    client = site.rpc()
    fill(site, client, last=say("ok", prompt_tokens=20_000))
    client.prompt(large := "z" * 60_000)
    assert "SUMMARY" in site.model.requests[-1].texts("user")[0] and site.model.requests[-1].texts("user")[-1] == large


def test_a_system_prompt_over_the_threshold_gives_one_clear_error(site):
    script(site, [call(READ, prompt_tokens=35_000), call(READ, prompt_tokens=36_000), say("ok")])
    (site.project / "big").write_text("rule " * 27_000)
    done = site.run("--system-prompt", "big", "-p", "go")
    assert done.stderr.count("leave no room") == 1 and not summaries(site)


def test_a_prompt_during_a_compaction_is_delivered_once_afterwards(site):
    client, released = site.rpc(), threading.Event()
    fill(site, client, summary=lambda _: held(released))
    compacting = client.send("compact")
    client.until("compaction_start")
    assert "busy" in client.refused("compact")
    client.ask("prompt", message="meanwhile")
    released.set()
    client.answer(compacting)
    client.until("agent_settled")
    assert site.model.requests[-1].texts("user")[1:] == ["meanwhile"] and len(compactions(client)) == 1


def test_abort_cancels_a_compaction(site):
    client, released = site.rpc(), threading.Event()
    fill(site, client, summary=lambda _: held(released))
    client.send("compact")
    wait_for(lambda: summaries(site))
    client.ask("abort")
    released.set()
    assert client.until("compaction_end")["aborted"]
    client.prompt("next")
    assert not compactions(client)


def test_a_summary_made_in_the_background_is_installed_at_the_threshold(site):
    client, released = site.rpc(), threading.Event()
    near, over = (
        call(READ, prompt_tokens=26_000),
        call(bash("until [ -e gate ]; do sleep 0.01; done"), prompt_tokens=33_000),
    )
    script(
        site, [*(call(READ) for _ in range(6)), near, call(READ, prompt_tokens=27_000), over], lambda _: held(released)
    )
    client.ask("prompt", message="go")
    wait_for(lambda: len(site.model.requests) == 10, "turns to go on while the summary is written")
    released.set()
    assert client.until("entry_appended")["entry"]["kind"] == "compaction"
    assert not compactions(client)
    site.release()
    client.until("agent_settled")
    assert len(summaries(site)) == 1 and b"SUMMARY" in site.model.requests[-1].body
    assert_paired(site.model.requests[-1])
    assert client.ask("get_session_stats")["tokens"]["output"] == 5 * len(site.model.requests)


def test_an_idle_session_starts_no_summary(site):
    client = site.rpc()
    fill(site, client, last=say("near", prompt_tokens=30_000))
    client.ask("bash", command="sleep 0.2")
    assert not summaries(site)


def test_recall_finds_what_the_summary_left_out(site):
    client = site.rpc()
    fill(site, client, "deploy to db-07.internal.example")
    assert "recall" not in json.dumps(site.model.requests[-1].json["tools"])
    client.ask("compact")
    script(site, [call(("recall", {"query": "deploy"})), say("ok")])
    client.prompt("which host was it?")
    assert b"db-07" not in site.model.requests[0].body and "recall" in json.dumps(site.model.requests[0].json["tools"])
    assert "db-07.internal.example" in site.model.requests[1].texts("tool")[-1]
