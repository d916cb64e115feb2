"""Give the model a function of your own, and refuse some of its shell commands."""

from typing import Any, Literal

from inspan.sdk import Agent, SyncAgent

STOCK = {"bolts": 120, "nuts": 8}


def stock(item: Literal["bolts", "nuts"]) -> int:
    """How many of an item are in the warehouse."""
    return STOCK[item]


def gate(tool: str, arguments: dict[str, Any]) -> str | None:
    return "Pushing is not allowed." if tool == "bash" and "git push" in arguments["command"] else None


with SyncAgent(Agent(tools=[stock], gate=gate, ephemeral=True)) as agent:
    print(agent.prompt("Are we short of nuts?"))
