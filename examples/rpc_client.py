"""Drive inspan over RPC, as a program in any language would."""

import json
import subprocess

with subprocess.Popen(["inspan", "--mode", "rpc"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as agent:
    agent.stdin.write(json.dumps({"type": "prompt", "message": "What does this project do?"}).encode() + b"\n")
    for record in map(json.loads, agent.stdout):
        update = record.get("assistantMessageEvent", {})
        if update.get("type") == "text_delta":
            print(update["delta"], end="", flush=True)
        elif record["type"] == "response" and not record["success"]:
            raise SystemExit(record["error"])
        elif record["type"] == "agent_settled":
            break
    agent.stdin.close()
print()
