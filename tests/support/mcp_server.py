"""An MCP server that says what a plan tells it to, valid or not. Run as a script, it serves a plan's file on stdio.

A plan has `tools`, and may have `replies` by method, `capabilities`, `delay`, and `unknown`: "ignore" or "exit".
A tool echoes its name and arguments, unless they hold the `result` to give or a form to `elicit`.
"""

import json
import sys
import time
from pathlib import Path


def tool(name, description="Does it.", **properties):
    return {"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}}


def entry(folder, name="s", *, config=(), **plan):
    """The server's entry in `mcp.json`, by its name."""
    (path := folder / f"{name}.plan.json").write_text(json.dumps(plan))
    return {name: {"command": sys.executable, "args": ["-S", __file__, str(path)], **dict(config)}}


def configure(harness, *entries):
    servers = {name: server for each in entries for name, server in each.items()}
    (harness.agent_dir.path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))


def declared(request):
    """The names of a request's tools, without the built-in ones."""
    names = [each["function"]["name"] for each in request.json.get("tools", ())]
    return [name for name in names if "mcp_" in name or name == "tool_search"]


def answer(plan, asked):
    """The reply to a request."""
    method = asked["method"]
    params = asked.get("params", {})
    arguments = params.get("arguments", {})
    echo = {"type": "text", "text": json.dumps([params.get("name"), arguments])}
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}, **plan.get("capabilities", {})},
            "instructions": plan.get("instructions", ""),
        },
        "tools/list": {"tools": plan.get("tools", [])},
        "tools/call": arguments.get("result", {"content": [echo]}),
        "prompts/get": {"messages": [{"role": "user", "content": echo}]},
        **plan.get("replies", {}),
    }
    outcome = {"result": results[method]} if method in results else {"error": {"code": -32601, "message": "Unknown"}}
    return {"jsonrpc": "2.0", "id": asked["id"], **outcome}


def _serve(plan):
    time.sleep(plan.get("delay", 0))
    for line in sys.stdin:
        asked = json.loads(line)
        if "id" not in asked:
            continue
        arguments = asked.get("params", {}).get("arguments", {})
        if "elicit" in arguments:
            request = {"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": arguments["elicit"]}
            print(json.dumps(request), flush=True)
            arguments["result"] = {"content": [], "structuredContent": json.loads(sys.stdin.readline())["result"]}
        reply = answer(plan, asked)
        if "error" in reply and plan.get("unknown") == "exit":
            return
        if "result" in reply or plan.get("unknown") != "ignore":
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    _serve(json.loads(Path(sys.argv[1]).read_text()))
