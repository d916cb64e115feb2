"""Go back to a prompt and ask it another way. Both branches stay in the tree."""

from inspan.sdk import SyncAgent, UserMessage

with SyncAgent() as agent:
    agent.prompt("Suggest a name for a cache class.")
    entries = agent.tree().entries.values()
    asked = next(entry for entry in entries if isinstance(getattr(entry, "message", None), UserMessage))
    text = agent.navigate(asked.id)
    print(agent.prompt(f"{text} Make it one word."))
    print(len(agent.tree().children(asked.parent_id)), "branches")
