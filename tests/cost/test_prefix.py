"""Through the real fleet, before a server that caches by prefix: what must read from the cache does."""

import json
import threading
from itertools import pairwise

import pytest

from inspan.frontends.testing.scripted_model import fail
from support.caching_provider import PRICES, CachingProvider
from support.fleet import bash, wait_for
from support.gateway import GatewayHarness, Server, says

DOCUMENT = "A long document. " * 3000
NOTES = "## Goal\nTo test.\n## Next Steps\nNone."
IN_PLACE = dict.fromkeys(
    (
        "supportsMidConvoSystemMessages",
        "supportsMidConvoToolChanges",
        "supportsMidConvoEffort",
        "forceAdaptiveThinking",
    ),
    True,
)


class Claude(CachingProvider):
    """The harness's model, on Anthropic's API. `replies` are used up in order, each as the blocks of one reply."""

    def __init__(self, harness, compat=IN_PLACE, lifetime=300):
        super().__init__(lifetime=lifetime)
        self.replies = []
        self._lock = threading.Lock()
        model = {"api": "anthropic-messages", "reasoning": True, "cost": PRICES, "promptCache": {"short": lifetime}}
        harness.offer(**model, compat=compat)
        harness.model.follow(self)

    def __call__(self, request):
        with self._lock:
            is_due = self.replies and request.json["max_tokens"] > 1
            return self.respond(request, *(self.replies.pop(0) if is_due else ["ok"]))

    def assert_no_miss(self):
        """Each request read all that the one before it had cached, which was nearly all of that."""
        assert len(self.charges) > 1
        for before, after in pairwise(self.charges):
            assert after.read == before.read + before.written > 0.9 * before.prompt


def last_request(harness):
    return json.dumps(harness.model.requests[-1].json)


@pytest.mark.parametrize("compat", [IN_PLACE, {}], ids=["system messages", "none"])
def test_changed_instructions_a_restart_and_a_fork(harness, compat):
    claude = Claude(harness, compat)
    (harness.project / "AGENTS.md").write_text("Use tabs.")
    harness.run("-p", "--session-id", f"origin{len(compat)}", stdin=DOCUMENT)
    (harness.project / "AGENTS.md").write_text("Use spaces.")
    harness.run("-c", "-p", "again")
    assert last_request(harness).index("Use tabs.") < last_request(harness).index("Use spaces.")
    harness.run("down")
    harness.run("-c", "-p", "after a restart")
    harness.run("--fork", f"origin{len(compat)}", "-p", "in a fork")
    assert last_request(harness).count("Use spaces.") == 1
    claude.assert_no_miss()


def test_plan_mode_new_tools_and_the_thinking_level(harness):
    claude = Claude(harness)
    many = "\n".join(f'@ext.tool\ndef extra{at}() -> str:\n    """Does nothing."""\n    return ""' for at in range(30))
    (tools := harness.project / "tools.py").write_text(
        f"from inspan.extension import Extension\next = Extension()\n{many}"
    )
    harness.run("-p", "-e", "plan", "--thinking", "high", stdin=DOCUMENT)
    harness.run("-c", "-p", "/plan accept")
    harness.run("-c", "-p", "-e", tools, "with more tools")
    assert "extra29" in last_request(harness)
    harness.run("-c", "-p", "--thinking", "low", "quickly")
    assert '{"effort": "low"}' in last_request(harness)
    claude.assert_no_miss()


@pytest.mark.parametrize("compat", [IN_PLACE, {}])
def test_changes_of_mode(harness, compat):
    """A model that cannot be given a tool in mid-conversation has to have `submit_plan` from the start."""
    claude = Claude(harness, compat)
    harness.run("-p", *(() if compat else ("--plan",)), stdin=DOCUMENT)
    modes = ("ask", "plan", "accept-edits", "plan", "allow-all")
    harness.run("-c", "-p", *(word for mode in modes for word in (f"/mode {mode}", "go on")))
    harness.run("-c", "-p", "with a new extension host")
    assert "You are planning" in last_request(harness) and len(claude.charges) == 7
    claude.assert_no_miss()


def test_a_reply_with_many_parallel_calls(harness):
    claude = Claude(harness)
    (harness.project / "a").write_text("text")
    claude.replies = [[("read", {"path": "a"})] * count for count in (1, 9, 10, 40, 40, 1)]
    harness.run("-p", stdin=DOCUMENT)
    claude.assert_no_miss()


def test_forks_of_forks_share_one_cache_key(harness):
    harness.offer(compat={"supportsPromptCacheKey": True})
    harness.run("-p", "--session-id", "root", "one")
    harness.run("--fork", "root", "--session-id", "middle", "-p", "two")
    harness.run("--fork", "middle", "-p", "three")
    assert [request.json["prompt_cache_key"] for request in harness.model.requests] == ["root"] * 3


def test_child_sessions_read_the_prompt_that_the_first_one_cached(harness):
    claude = Claude(harness)
    (harness.project / "AGENTS.md").write_text(DOCUMENT)
    claude.replies = [[("subagent", {"task": "one"})], ["done"], [("subagent", {"task": "two"})], ["done"]]
    harness.run("-p", "-e", "subagents", "go")
    second_child = claude.charges[3]
    assert second_child.read > 0.98 * second_child.prompt


def test_the_cache_outlives_a_pause_and_a_long_call(harness):
    claude = Claude(harness, lifetime=3)
    claude.lifetime = 300  # so that a slow machine cannot make it miss
    client = harness.rpc()
    claude.replies = [[bash("until [ -e gate ]; do sleep 0.01; done")]]
    client.ask("prompt", message=DOCUMENT)
    assert client.until("entry_appended")["entry"]["kind"] == "cache_warm"
    harness.release()
    client.until("agent_settled")
    assert client.until("entry_appended")["entry"]["kind"] == "cache_warm"
    assert client.ask("get_session_stats")["cost"] == pytest.approx(claude.dollars)
    first, refresh, *_ = (request.json for request in harness.model.requests)
    assert refresh == first | {"max_tokens": 1}
    claude.assert_no_miss()


def test_pruning_survives_a_restart_a_fork_and_an_export_and_recall_undoes_it(harness):
    claude = Claude(harness)
    for at in range(60):
        (harness.project / f"{at}.txt").write_text(f"FILE-{at}-TEXT\n" + "a line of text\n" * 400)
    claude.replies = [[("read", {"path": f"{at}.txt"})] for at in range(60)]
    harness.run("-p", "--session-id", "pruned", "--tools", "read", "read them all")
    assert "FILE-0-TEXT" not in last_request(harness)
    trace = last_request(harness).split("recall id=")[1].partition("]")[0]
    del claude.charges[:-1]
    harness.run("down")
    harness.run("-c", "-p", "after a restart")
    (exported := harness.root / "pruned.jsonl").write_text(
        harness.run("export", "pruned", "-", "--format", "jsonl").stdout
    )
    assert "FILE-0-TEXT" in harness.run("export", "pruned", "-", "--format", "markdown").stdout
    claude.replies = [[("recall", {"id": trace})]]
    harness.run("--fork", exported, "--tools", "read", "-p", "what was in the first?")
    assert "FILE-0-TEXT" not in json.dumps(harness.model.requests[-2].json) and "FILE-0-TEXT" in last_request(harness)
    claude.assert_no_miss()


@pytest.fixture
def long_session(harness):
    claude = Claude(harness)
    harness.configure(compaction={"keepRecentTokens": 10})
    client = harness.rpc()
    client.prompt(DOCUMENT)
    client.prompt("And the rest of it, which is long enough to be kept.")
    return claude, client


def test_a_summary_reads_the_cached_conversation(long_session):
    claude, client = long_session
    claude.replies = [[NOTES]]
    assert client.ask("compact")["summary"] == NOTES
    claude.assert_no_miss()


@pytest.mark.parametrize("reply", [[bash("touch ran")], ["I will go on with the task."]], ids=["call", "prose"])
def test_a_model_that_goes_on_working_is_asked_with_a_transcript(harness, long_session, reply):
    claude, client = long_session
    claude.replies = [reply, ["From the transcript."]]
    assert "From the transcript." in client.ask("compact")["summary"]
    assert client.ask("get_session_stats")["cost"] == pytest.approx(claude.dollars)
    assert not (harness.project / "ran").exists()


@pytest.mark.parametrize("cut", ["abort", "compactor", "coordinator"])
def test_a_summary_that_is_cut_short_is_counted(harness, long_session, cut):
    claude, client = long_session
    released = threading.Event()

    def held(request):
        harness.model.script = claude
        claude.charge(request.json, 0)
        released.wait(60)
        return fail(503, "Too late.")

    harness.model.follow(held)
    claude.replies = [[NOTES]]
    client.send("compact")
    wait_for(lambda: len(claude.charges) == 3)
    client.ask("set_session_name", name="all that came before this is on the disk")
    if cut == "abort":
        client.ask("abort")
    else:
        harness.kill(cut)
    client.until("compaction_end")
    released.set()
    (lost,) = (entry for entry in client.entries if entry["type"] == "usage")
    assert lost["kind"] == "compaction"
    assert lost["usage"]["cost"]["total"] == pytest.approx(claude.price_of(claude.charges[2]), rel=0.3)


ASKING = """
from inspan.extension import Block, Context, Extension
ext = Extension()

@ext.tool
async def interview(ctx: Context) -> str:
    "Asks the user."
    return await ctx.input("Well?")

@ext.tool
def fetch() -> str:
    "Gives a page."
    return "FETCHED " * 200

@ext.on("tool_call")
def gate(call):
    return Block("MY-REASON " * 200) if call.name == "write" else None
"""


def test_a_long_answer_and_a_reason_for_refusing_are_not_pruned(harness):
    claude = Claude(harness)
    (extension := harness.project / "asking.py").write_text(ASKING)
    (harness.project / "a").write_text("a line of text\n" * 1200)
    first = ("interview", {}), ("fetch", {}), ("write", {"path": "b", "content": ""})
    claude.replies = [[use] for use in (*first, *[("read", {"path": "a"})] * 14)]
    client = harness.rpc("-e", extension)
    client.ask("prompt", message="go")
    question = client.until("extension_ui_request", method="input")
    client.send("extension_ui_response", id=question["id"], value="MY-ANSWER " * 200)
    client.until("agent_settled")
    harness.offer({"id": "other", "contextWindow": 200_000})
    harness.model.follow(harness.model.default_script)
    client.ask("set_model", provider="test", modelId="other")
    client.prompt("A model that has nothing cached.")
    sent = last_request(harness)
    assert [word for word in ("MY-ANSWER", "MY-REASON", "FETCHED") if word in sent] == ["MY-ANSWER", "MY-REASON"]


@pytest.mark.parametrize(("compat", "requests"), [({}, 1), ({"forceAdaptiveThinking": True}, 2)])
def test_a_refresh_is_not_sent_if_it_would_change_the_thinking_budget(tmp_path, compat, requests):
    api = "anthropic-messages"
    with GatewayHarness(tmp_path) as gateway, Server() as server:
        gateway.provide(server.url, api, reasoning=True, compat=compat)
        server.follow(lambda _: says(api))
        gateway.generate(conversation="c", thinking="high")
        gateway.generate(conversation="c", thinking="high", keep=1, max_tokens=1, refresh=True)
        assert len(server.requests) == requests
