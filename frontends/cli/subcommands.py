"""The table of subcommands. Each is imported only when it is used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import click

# name: (module in commands/, its line in the help). The click command in that module has the same name.
SUBCOMMANDS = {
    "attach": ("attach", "Open a session in the terminal UI, even if it is open elsewhere"),
    "board": ("attach", "Open the board of tasks in the terminal UI"),
    "web": ("web", "Use inspan from a browser or a phone"),
    "ps": ("active_sessions", "List the open tasks, and the sessions that are working or paused"),
    "tail": ("tail", "Show or follow the log of one session, or of all"),
    "send": ("active_sessions", "Send a prompt, a steering message or a follow-up to a session"),
    "stop": ("active_sessions", "Abort a session's run"),
    "answer": ("active_sessions", "Answer the question that a session is waiting on"),
    "rewind": ("rewind", "Take a session and its files back to before a prompt"),
    "batch": ("batch", "Run many prompts, each in its own copy of the checkout"),
    "diff": ("changes", "Show what a session has changed"),
    "apply": ("changes", "Merge a task's changes into your files, and optionally commit them"),
    "discard": ("changes", "Drop a task's workspace and branch, or dismiss a paused run"),
    "compare": ("best_of", "Show the tasks of a --best-of side by side"),
    "pick": ("best_of", "Apply one task of a --best-of, and discard the others"),
    "models": ("models", "List the models, or refresh their limits and prices"),
    "login": ("login", "Sign in, or save an API key"),
    "logout": ("login", "Sign out, or remove a saved key"),
    "doctor": ("doctor", "Check keys, fleet, database and tools"),
    "sessions": ("sessions", "List, read, rename and delete sessions"),
    "search": ("search", "Search the text of all sessions"),
    "import": ("import_export", "Import your setup from Pi, or session files"),
    "export": ("import_export", "Write a session as HTML, Markdown or JSONL"),
    "usage": ("usage", "Show tokens and cost by day, model and project"),
    "backup": ("backup", "Copy the database, even while it is in use"),
    "trace": ("trace", "Show how long each turn of a session took"),
    "install": ("packages", "Install a package of extensions, skills, templates or themes"),
    "remove": ("packages", "Remove a package"),
    "list": ("packages", "List the installed packages"),
    "update": ("packages", "Update packages, and install any that are missing"),
    "trust": ("packages", "Allow or block a project's own settings, skills and extensions"),
    "mcp": ("mcp", "Add, remove and list MCP servers"),
    "acp": ("acp", "Serve an editor over the Agent Client Protocol"),
    "invite": ("access", "Create a token that lets another machine join the fleet"),
    "keys": ("access", "List the access keys and the browsers that have signed in"),
    "revoke": ("access", "Revoke an access key or a browser, and disconnect whoever uses it"),
    "executor": ("executor", "Run tools for a fleet on another machine"),
    "status": ("fleet", "Show the fleet's processes"),
    "logs": ("fleet", "Show the fleet's log"),
    "down": ("fleet", "Stop the fleet"),
    "serve": ("fleet", "Supervise actors in the foreground, as the Procfile does"),
    "demo": ("demo", "Watch a demo, with no API key and no network"),
    "config": ("config", "List the configuration files, or edit your settings"),
    "docs": ("docs", "Read the manual"),
    "completion": ("completion", "Print the script for Tab completion in bash, zsh or fish"),
    "help": ("help", "Show this, or the help of one command"),
}


def load_subcommand(name: str) -> "click.Command":
    """Imports the subcommand's module, and returns its click command."""
    import click

    module, _ = SUBCOMMANDS[name]
    members = vars(import_module(f"{__package__}.commands.{module}")).values()
    return next(found for found in members if isinstance(found, click.Command) and found.name == name)
