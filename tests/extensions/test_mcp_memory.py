"""What is remembered of a server, so that the first prompt does not wait for it again."""

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import wait_for
from support.mcp_server import configure, declared, entry, tool


def test_the_first_request_has_the_tools_of_a_server_that_has_not_answered_yet(harness, tmp_path):
    configure(harness, entry(tmp_path, tools=[tool("a")], instructions="USE-A", config={"exposure": "direct"}))
    harness.run("-p", "go")
    entry(tmp_path, delay=600)
    assert not harness.run("-p", "go").stderr
    first, second = harness.model.requests
    assert declared(second) == ["mcp__s__a"] and "USE-A" in second.texts("system")[0]
    assert first.json["tools"] == second.json["tools"]


def test_a_remembered_tool_can_be_called_at_once_and_the_list_is_brought_up_to_date(harness, tmp_path):
    configure(harness, entry(tmp_path, tools=[tool("a"), tool("b")], config={"exposure": "direct"}))
    harness.run("-p", "go")
    entry(tmp_path, tools=[tool("a"), tool("c")])
    harness.model.play(call(("mcp__s__a", {})), say("ok"))
    harness.run("-p", "go")
    last = harness.model.requests[-1]
    assert last.texts("tool") == ['["a", {}]'] and declared(last) == ["mcp__s__a", "mcp__s__c"]


def test_a_server_that_hangs_is_waited_for_once_and_used_when_it_is_back(harness, tmp_path):
    configure(harness, entry(tmp_path, delay=600))
    assert "Still connecting" in harness.run("-p", "go").stderr
    harness.enter()  # another folder
    assert not harness.run("-p", "go").stderr and declared(harness.model.requests[-1]) == ["tool_search"]
    entry(tmp_path, tools=[tool("a")])
    harness.rpc()
    wait_for(lambda: not list((harness.agent_dir.path / "mcp-cache").glob("*.slow")), "the server to answer")
    harness.run("-p", "go")
    assert declared(harness.model.requests[-1]) == ["mcp__s__a"]


def test_a_prompt_says_which_server_it_waits_for_and_can_go_on_without_it(harness, tmp_path):
    configure(harness, entry(tmp_path, delay=600) | {"exposure": "direct"})
    client = harness.rpc()
    client.ask("prompt", message="go")
    assert client.until("extension_ui_request", statusKey="mcp")["statusText"].startswith("Waiting for MCP: s ")
    client.ask("prompt", message="/mcp skip")
    client.until("agent_settled")
    assert "statusText" not in client.until("extension_ui_request", statusKey="mcp")
    assert not any("Still connecting" in str(record) for record in client.seen)
