"""The extensions that come with inspan, and what is known of each without loading it."""

from typing import NamedTuple

from msgspec.structs import replace

from inspan.bus.model.resources import Resources, SlashCommand


class Bundled(NamedTuple):
    """One extension in `bundled/`. It has a command of its own name, whose first use loads it."""

    summary: str  # what it does when it is on, for `/settings`
    command: str  # the description of its command
    argument_hint: str = ""
    is_gate: bool = False  # it checks tool calls, so all are blocked if it does not load


# In the order of loading, and so of their hooks
BUNDLED = {
    "plan": Bundled(
        "Start sessions in plan mode",
        "Switch plan mode on or off, accept the plan, or plan a task.",
        "[on|off|accept]",
        is_gate=True,
    ),
    "approvals": Bundled(
        "Ask before a call that changes something",
        "Show the approval rules and what you have allowed, or take something back.",
        "[forget RULE]",
        is_gate=True,
    ),
    "todos": Bundled("Let the model keep a to-do list", "Show the model's to-do list, or clear it.", "[clear]"),
    "questions": Bundled("Let the model ask you questions", "Let the model ask you questions with choices."),
    "jobs": Bundled("Let the model run background jobs", "List the background jobs, or stop one.", "[stop ID]"),
    "subagents": Bundled("Let the model hand tasks to subagents", "List the subagents that are at work."),
    "webtools": Bundled(
        "Let the model fetch pages and search", "Let the model use the web, and show what it may reach."
    ),
    "diagnostics": Bundled(
        "Tell the model of errors after its edits",
        "Show the language servers and linters that check the model's edits.",
    ),
    "mcp": Bundled(
        "Start the servers in mcp.json", "Show the status of the MCP servers, or reconnect to one.", "[reconnect NAME]"
    ),
}


def bundled_commands(resources: Resources) -> list[SlashCommand]:
    """The commands that would load an extension into a session with these resources."""
    return [
        SlashCommand(name, bundled.command, "extension", name, "bundled", bundled.argument_hint)
        for name, bundled in BUNDLED.items()
        if name not in resources.without
    ]


def with_bundled(resources: Resources, name: str) -> Resources:
    """The resources with one more bundled extension. Its flag is off, as nobody has given it."""
    if name in resources.extensions:
        return resources
    return replace(resources, extensions=(*resources.extensions, name), flags={name: False} | resources.flags)
