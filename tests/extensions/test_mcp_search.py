"""Large tool sets: the model loads what it needs with `tool_search`."""

import json

import pytest

from inspan.actors.coordinator.core.deferred_tools import with_loaded_tools
from inspan.actors.coordinator.core.run_context import ActiveTools, RoutedTool
from inspan.bundled.mcp.search import ranked
from inspan.bus.model.conversation import SystemMessage, ToolDeclaration, ToolResultMessage
from inspan.bus.model.entries import MessageEntry
from inspan.bus.model.tools import Tool
from inspan.frontends.testing.scripted_model import call, fail, say
from inspan.store.projections.branch import Branch
from inspan.store.projections.system_prompt_patches import SystemPrompt
from support.fleet import GATED, bash, wait_for
from support.mcp_server import configure, declared, entry, tool

VERBS = ("get", "list", "create", "delete", "update")
NOUNS = ("issue", "invoice", *(f"thing{number}" for number in range(38)))
TOOLS = [
    tool(f"{verb}_{noun}", f"{verb} one {noun}. " + "More about it. " * 20, id={"type": "string"})
    for noun in NOUNS
    for verb in VERBS
]
CREATE = "mcp__s__create_issue"


def search(query, **more):
    return call(("tool_search", {"query": query, **more}))


def test_200_tools_add_under_2_kb_and_a_loaded_one_stays_on_its_branch(harness, tmp_path):
    harness.run("-p", "go")
    plain = len(harness.model.requests[0].body)
    configure(harness, entry(tmp_path, tools=TOOLS, instructions="Tracks work.\n" + "HOW-TO " * 500))
    harness.model.play(search("creating issues", limit=1), call((CREATE, {"id": 7})), say("ok"))
    harness.run("-p", "go")
    first, loaded, last = harness.model.requests
    assert len(first.body) - plain < 2000 and declared(first) == ["tool_search"]
    assert declared(loaded) == ["tool_search", CREATE]
    found, result = last.texts("tool")
    assert "HOW-TO" in found and json.loads(result) == ["create_issue", {"id": "7"}]

    harness.run("down")
    harness.model.follow(lambda _: say("ok"))
    harness.configure(compaction={"keepRecentTokens": 1})
    client = harness.rpc("-c")
    client.prompt("again")
    (resumed,) = harness.model.requests
    assert resumed.json["tools"] == last.json["tools"] and resumed.texts("system") == first.texts("system")
    client.ask("compact")
    client.prompt("after the summary")
    assert CREATE in declared(harness.model.requests[-1])
    prompt = next(each for each in client.entries if each.get("message", {}).get("role") == "user")
    client.ask("navigate", entryId=prompt["id"])
    client.prompt("another way")
    assert declared(harness.model.requests[-1]) == ["tool_search"]


@pytest.mark.parametrize("role", ["extensions", "coordinator"])
def test_a_loaded_tool_outlasts_a_kill_in_mid_run(own_harness, tmp_path, role):
    harness = own_harness
    configure(harness, entry(tmp_path, tools=TOOLS))
    harness.model.play(search(CREATE), call(bash(GATED)), call((CREATE, {})), say("ok"))
    process = harness.start("-p", "go")
    harness.wait_until_held()
    killed = harness.kill(role)
    wait_for(lambda: set(harness.pids(f"inspan {role}")) - set(killed))  # a call sent to the old one would be lost
    harness.release()
    assert process.communicate()[0] == b"ok\n"
    assert [declared(request) for request in harness.model.requests[1:]] == [["tool_search", CREATE]] * 3
    assert harness.model.requests[-1].texts("tool")[-1] == '["create_issue", {}]'


def test_loading_a_tool_keeps_the_prefix_where_the_provider_takes_tool_changes(harness, tmp_path):
    configure(harness, entry(tmp_path, tools=TOOLS, config={"exposure": "deferred"}))
    compat = {"supportsMidConvoSystemMessages": True, "supportsMidConvoToolChanges": True}
    harness.offer({"id": "claude", "api": "anthropic-messages", "compat": compat})
    harness.model.play(search(CREATE), say("ok"))
    harness.run("-p", "go")
    before = harness.model.requests[0]
    harness.model.play(fail(400, "Enough."))
    harness.run("-c", "--model", "claude", "-p", "on", status=1)
    sent = harness.model.requests[0].json
    assert declared(before) == ["tool_search"] and CREATE not in json.dumps(sent["tools"])
    (change,) = (message["content"] for message in sent["messages"] if "tool_addition" in json.dumps(message))
    assert [block["tool"]["definition"]["name"] for block in change if "tool" in block] == [CREATE]


def test_deferred_tools_pass_the_same_gates(harness, tmp_path):
    config = {"readOnly": ["get_*"], "toolExposure": {"delete_*": "hidden", "*_issue": "auto", "list_issue": "direct"}}
    configure(harness, entry(tmp_path, tools=TOOLS, config=config))
    harness.configure(approvals={"deny": ["mcp__s__get_invoice"]})
    names = ("get_issue", "get_invoice", "create_issue", "delete_issue", "update_issue", "get_thing1")
    harness.model.play(search("issue", limit=20), call(*((f"mcp__s__{name}", {}) for name in names)), say("ok"))
    harness.run("--plan", "--tools", "mcp__s__*_i*", "--exclude-tools", "*update*", "-p", "go")
    assert declared(harness.model.requests[0]) == ["tool_search", "mcp__s__list_issue"]
    found, allowed, denied, planned, *unknown = harness.model.requests[-1].texts("tool")
    assert CREATE in found and "delete" not in found and "update" not in found
    assert "get_issue" in allowed and "rules do not allow" in denied and "plan" in planned
    assert all(text.startswith("There is no tool") and "invoice" not in text for text in unknown)


def test_tools_chosen_by_name_are_declared_and_a_subagent_can_search(harness, tmp_path):
    configure(harness, entry(tmp_path, tools=TOOLS))
    harness.run("--tools", CREATE, "-p", "go")
    assert declared(harness.model.requests[0]) == [CREATE]
    harness.model.play(call(("subagent", {"task": "file it"})), search("create_issue"), say("filed"), say("ok"))
    harness.run("--subagents", "-p", "go")
    assert [declared(request)[1:] for request in harness.model.requests] == [[], [], [CREATE], []]


def test_the_first_prompt_does_not_wait_for_a_deferred_server_but_the_search_does(harness, tmp_path):
    gate = tmp_path / "open"
    (server,) = entry(tmp_path, tools=TOOLS[:5], config={"exposure": "codemode", "description": "Tickets"}).values()
    wait = ["-c", 'until [ -e "$0" ]; do sleep 0.05; done; exec "$@"', str(gate), server["command"]]
    configure(harness, {"s": server | {"command": "sh", "args": wait + server["args"]}})

    def model(request):
        gate.touch()
        return say("ok") if request.texts("tool") else search("")

    harness.model.follow(model)
    assert not harness.run("-p", "go").stderr
    first, second = harness.model.requests
    assert b"- s: Tickets" in first.body and first.json["tools"] == second.json["tools"]
    assert CREATE in second.texts("tool")[0]


def test_a_name_counts_for_more_than_a_mention_and_parameters_count_too():
    tools = [
        ToolDeclaration("notes", "Take no screenshot, as a screenshot is large.", {}),
        ToolDeclaration("takeScreenshot", "Captures the page.", {}),
        ToolDeclaration("send", "Sends.", {"$defs": {"mail": {"properties": {"blindCopy": {}}}}}),
    ]
    about = dict.fromkeys((each.name for each in tools), "")
    assert [each.tool.name for each in ranked("screenshots", tools, about)] == ["takeScreenshot", "notes"]
    assert [each.tool for each in ranked('"blind" AND (copy*', tools, about)] == [tools[2]]


def test_no_more_tools_are_declared_than_a_provider_takes():
    tools = {f"t{n}": RoutedTool(Tool(ToolDeclaration(f"t{n}", "", {}), loaded_by="search")) for n in range(130)}
    earlier = SystemMessage("", tools_added=tuple(each.tool.declaration for each in tools.values())[:128], timestamp=0)
    result = ToolResultMessage("1", "search", (), False, loaded_tools=("t0", "t128", "t129"), timestamp=0)
    branch = Branch([MessageEntry(earlier), MessageEntry(result)])
    assert tools.keys() - with_loaded_tools(ActiveTools(tools, SystemPrompt()), branch).tools.keys() == {"t1", "t2"}
