"""Servers as they are met: odd lists and replies, older protocols, prompts and questions."""

import base64
import io
import json
import sys
from pathlib import Path

import PIL.Image
import pytest

from inspan.bundled.mcp.prompts import parse_arguments
from inspan.frontends.testing.scripted_model import call, say
from inspan.runtime.mcp.config import file_problems, read_servers
from support.fleet import wait_for
from support.mcp_server import configure, declared, entry, tool
from support.schema_rules import check_declaration

TOY = str(Path(__file__).with_name("toy_server.py"))


def reply_to(client, method, value):
    question = client.until("extension_ui_request", method=method)
    client.write(json.dumps({"type": "extension_ui_response", "id": question["id"], "value": value}).encode() + b"\n")
    return question


def test_no_tool_or_list_spoils_the_others(harness, tmp_path):
    odd = [
        {"name": "bare"},
        {"name": "poor", "description": 5, "inputSchema": {"type": "array", "properties": {"a": True}, "required": 1}},
        {"name": "hinted", "inputSchema": {}, "outputSchema": {"type": "object"}, "annotations": "none"},
        tool("strange", a={"type": "unknown"}, b={"type": "array"}, c={"pattern": r"^[\w-.]+$"}, **{"$top": {}}),
        tool("huge", a={"enum": list(range(50_000))}),
        tool("bare"),
        {"description": "nameless"},
        None,
    ]
    configure(
        harness,
        entry(tmp_path, "odd", replies={"tools/list": {"tools": odd, "nextCursor": "for ever"}}),
        entry(tmp_path, "deaf", tools=[tool("a")], unknown="ignore", capabilities={"prompts": {}}),
        entry(tmp_path, "old", tools=[tool("a")], unknown="exit"),
    )
    harness.model.play(call(("mcp__odd__strange", {"$top": 1, "c": "x"}), ("mcp__odd__hinted", {})), say("ok"))
    said = harness.run("-p", "go").stderr.splitlines()
    request = harness.model.requests[-1]
    names = ["odd__bare", "odd__poor", "odd__hinted", "odd__strange", "deaf__a", "old__a"]
    assert declared(request) == [f"mcp__{name}" for name in names]
    for each in request.json["tools"]:
        check_declaration(each["function"]["name"], each["function"]["parameters"])
    assert list(map(json.loads, request.texts("tool"))) == [["strange", {"$top": 1, "c": "x"}], ["hinted", {}]]
    assert len(said) == 2 and "huge" in said[0] and "without a name" in said[1]


def test_results_reach_the_model_whole_and_images_are_resized(harness, tmp_path):
    replies = {"resources/list": {"resources": [{"uri": "x://a", "name": "a"}, {"name": "no address"}]}}
    configure(harness, entry(tmp_path, tools=[tool("a")], capabilities={"resources": {}}, replies=replies))
    picture = io.BytesIO()
    PIL.Image.new("L", (2600, 26)).save(picture, "PNG")
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(picture.getvalue()).decode()}
    results = [
        {"content": [{"type": "text", "text": "Found 1."}], "structuredContent": {"key": "K-7"}},
        {"content": [{"type": "text", "text": '{"key":"K-7"}'}], "structuredContent": {"key": "K-7"}},
        {"content": [], "isError": True},
        {"content": [{"type": "chart", "points": [1]}], "structuredContent": [2]},
        {"content": [image]},
    ]
    calls = [("mcp__s__a", {"result": result}) for result in results]
    harness.model.play(call(*calls, ("list_mcp_resources", {"server": "s"})), say("ok"))
    harness.run("-p", "go")
    summary, same, failed, unknown, resized, listed = harness.model.requests[-1].texts("tool")
    assert "Found 1." in summary and summary.count("K-7") == same.count("K-7") == 1
    assert "failed" in failed and '"points": [1]' in unknown and "[2]" in unknown
    assert "shown at 2000x20" in resized and json.loads(listed) == [{"name": "a", "uri": "x://a"}]


def test_prompts_are_commands_even_before_the_server_has_connected(harness, tmp_path):
    review = {"name": "re-view", "arguments": [{"name": "file", "required": True}, {"name": "focus"}]}
    listed = {"prompts/list": {"prompts": [review, {"name": 5}]}}
    configure(harness, entry(tmp_path, capabilities={"prompts": {}}, replies=listed))
    harness.run("-p", "/mcp__s__re_view 'a b.py' the user's speed")
    sent = ["re-view", {"file": "a b.py", "focus": "the user's speed"}]
    assert json.loads(harness.model.requests[-1].texts("user")[0]) == sent
    assert "It needs file" in harness.run("-p", "/mcp__s__re_view", status=1).stderr
    client = harness.rpc()
    wait_for(lambda: "mcp__s__re_view" in [each["name"] for each in client.ask("get_commands")["commands"]])
    client.prompt("/mcp__s__re_view focus=style b.py")
    assert json.loads(harness.model.requests[-1].texts("user")[0])[1] == {"focus": "style", "file": "b.py"}


@pytest.mark.parametrize(
    ("text", "values"),
    [("", {}), ("x=1", {"a": "x=1"}), ('b="1 2" 3 4', {"b": "1 2", "a": "3 4"}), ("1 2 3", {"a": "1", "b": "2 3"})],
)
def test_a_prompts_arguments_go_by_name_or_in_order(text, values):
    assert parse_arguments(text, ["a", "b"]) == values


def test_a_form_is_asked_field_by_field_and_a_script_cancels_it(harness, tmp_path):
    configure(harness, entry(tmp_path, tools=[tool("a")]))
    fields = {
        "seats": {"type": "integer", "maximum": 4},
        "cabin": {"type": "string", "oneOf": [{"const": "y", "title": "Economy"}]},
        "insured": {"type": "boolean"},
        "note": {"type": "string"},
    }
    form = {"message": "Book it?", "requestedSchema": {"type": "object", "properties": fields, "required": ["seats"]}}
    harness.model.follow(lambda request: say("ok") if request.texts("tool") else call(("mcp__s__a", {"elicit": form})))
    client = harness.rpc()
    client.ask("prompt", message="go")
    assert "Book it?" in str(reply_to(client, "select", "Answer"))
    reply_to(client, "input", "9")
    assert "maximum of 4" in reply_to(client, "input", "2")["title"]
    reply_to(client, "select", "Economy")
    reply_to(client, "select", "No")
    reply_to(client, "input", "")
    client.until("agent_settled")
    content = {"seats": 2, "cabin": "y", "insured": False}
    assert json.loads(harness.model.requests[-1].texts("tool")[0]) == {"action": "accept", "content": content}
    assert client.ask("get_messages")["messages"][-2]["quotesUser"]
    harness.run("-p", "go")
    assert json.loads(harness.model.requests[-1].texts("tool")[0]) == {"action": "cancel"}


def test_a_server_on_the_latest_protocol_announces_a_new_tool_and_can_ask(harness):
    configure(harness, {"toy": {"command": sys.executable, "args": [TOY], "exposure": "direct"}})
    harness.model.play(call(("mcp__toy__grow", {})), say("ok"))
    client = harness.rpc()
    client.prompt("go")
    harness.model.follow(lambda _: say("ok"))
    wait_for(lambda: client.prompt("and now?") and "mcp__toy__grown" in declared(harness.model.requests[-1]))
    harness.model.play(call(("mcp__toy__ask", {})), call(("mcp__toy__ask", {})), say("ok"))
    client.ask("prompt", message="ask me")
    reply_to(client, "select", "Decline")
    client.until("agent_settled")
    first, second = harness.model.requests[-1].texts("tool")[-2:]
    assert "call it again" in first and second == "decline"


def test_a_project_can_switch_a_users_server_and_its_tools():
    user = {"mcpServers": {"a-b": {"command": "x", "env": {"PORT": 80}, "disabled": True}, "c": {"command": "y"}}}
    switches = {"enabled": True, "exposure": "hidden", "toolExposure": {"get_*": "codemode", "get_me": "direct"}}
    servers = read_servers(user, {"mcpServers": {"a_b": switches, "c": {"enabled": False}}})
    server = servers.enabled["a-b"]
    assert (list(servers.enabled), servers.disabled, server.text(server.env["PORT"])) == (["a-b"], ["c"], "80")
    assert list(map(server.exposure_of, ("get_me", "get_you", "put"))) == ["direct", "deferred", "hidden"]


def test_every_problem_of_a_file_is_named(harness):
    url = {"url": "https://example.com/mcp"}
    servers = {
        "fine": url | {"description": "Docs", "protocol": "2026-07-28", "oauth": {"scope": "a"}, "headers": None},
        "typo": url | {"exposure": "hiden"},
        "provider": url | {"auth": {"provider": "x"}},
        "number": 5,
        "extra": url | {"autoApprove": [], "oauth": {"clientName": "Other", "clientRegistration": "cimd"}},
    }
    content = {"$schema": "x", "autoEnableCodemode": False, "mcpServers": servers}
    named = ("typo", '"auth"', "number", "autoEnableCodemode", "autoApprove", "clientName", "clientRegistration")
    assert all(word in problem for word, problem in zip(named, file_problems(content), strict=True))
    assert list(read_servers(content).enabled) == ["fine", "extra"]
    assert not file_problems({"mcpServers": {"fine": {"enabled": False}}}, content)
    (harness.agent_dir.path / "mcp.json").write_text(json.dumps(content))
    listed = harness.run("mcp", "list")
    assert "number" in listed.stdout and listed.stderr.count("\n") == len(named)


def test_half_a_surrogate_pair_or_a_very_deep_schema_spoils_no_list_or_result(harness, tmp_path):
    deep = json.loads('{"not":' * 600 + "{}" + "}" * 600)
    cut = {"content": [{"type": "text", "text": "cut \ud83d"}]}
    tools = [tool("a", "Smiles \ud83d"), tool("deep", a=deep), tool("b")]
    configure(harness, entry(tmp_path, tools=tools, replies={"tools/call": cut}))
    harness.model.play(call(("mcp__s__a", {})), say("ok"))
    assert "deep" in harness.run("-p", "go").stderr
    assert declared(harness.model.requests[-1]) == ["mcp__s__a", "mcp__s__b"]
    assert harness.model.requests[-1].texts("tool") == ["cut ?"]
