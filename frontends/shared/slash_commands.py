"""The slash commands of the interactive frontends. Each frontend has its own handler for each."""

from typing import NamedTuple

from inspan.bus.messages.session_ui import SessionCatalog


class SlashCommand(NamedTuple):
    """How a command is shown in completion and in the palette."""

    help: str
    argument: str = ""  # a hint of what may follow the name, in brackets if it is optional
    yields: bool = False  # to a template or extension command of that name. True for any that is added after a release

    @property
    def needs_argument(self) -> bool:
        return bool(self.argument) and not self.argument.endswith("]")


COMMANDS: dict[str, SlashCommand] = {
    "model": SlashCommand("Choose a model", "[name]"),
    "scoped-models": SlashCommand("Choose the models that ctrl+p goes through"),
    "thinking": SlashCommand("Choose how hard the model thinks", "[level]"),
    "new": SlashCommand("Start a new session"),
    "clear": SlashCommand("Start afresh, as /new does", yields=True),
    "resume": SlashCommand("Find and open another session", "[words]"),
    "tree": SlashCommand("Go to any point of this session"),
    "rewind": SlashCommand("Go back to before a prompt, with the files", "[undo]"),
    "fork": SlashCommand("Start a new session from an earlier prompt"),
    "clone": SlashCommand("Go on in a copy of this session"),
    "name": SlashCommand("Name this session", "[name]"),
    "session": SlashCommand("Show this session's id and totals"),
    "context": SlashCommand("Show what fills the model's context window", yields=True),
    "cost": SlashCommand("Show where this session's money went", yields=True),
    "status": SlashCommand("Show the version, model, folder and what is loaded", yields=True),
    "init": SlashCommand("Have the agent write an AGENTS.md for this project", "[instructions]", yields=True),
    "compact": SlashCommand("Summarise the older context now", "[instructions]"),
    "continue": SlashCommand("Go on with a paused or failed run"),
    "board": SlashCommand("Show the tasks, to answer, review and apply them", yields=True),
    "task": SlashCommand("Start a task in its own copy of the checkout", "[options] prompt", yields=True),
    "diff": SlashCommand("Review what this session has changed", yields=True),
    "fleet": SlashCommand("Show every session and actor"),
    "children": SlashCommand("Attach to a subagent of this session"),
    "parent": SlashCommand("Go to the session that this one came from"),
    "search": SlashCommand("Search the transcript", "[text]"),
    "copy": SlashCommand("Copy the last answer"),
    "image": SlashCommand("Attach an image file", "path"),
    "export": SlashCommand("Write this session as HTML, Markdown or JSONL", "[path]"),
    "import": SlashCommand("Open a session file", "path"),
    "settings": SlashCommand("Change settings"),
    "theme": SlashCommand("Choose the colours"),
    "login": SlashCommand("Sign in, or save an API key", "[provider]"),
    "logout": SlashCommand("Sign out, or remove a saved key"),
    "reload": SlashCommand("Read settings, extensions, skills and themes again"),
    "trust": SlashCommand("Say whether this project's own files are loaded"),
    "hotkeys": SlashCommand("List the keys"),
    "help": SlashCommand("Open the command palette"),
    "quit": SlashCommand("Quit"),
}
_INIT_PROMPT = (
    "Study this project, then write an AGENTS.md at its root for coding agents that are new to it; if there is one, "
    "improve it. Give the commands to build, lint and test, with how to run a single test; the layout in a few lines; "
    "and the conventions and traps that a newcomer would miss. Take over what still holds from other agents' "
    "instruction files. Leave out general advice and what any file listing shows. Stay under 60 lines."
)


def init_prompt(instructions: str) -> str:
    """What `/init` sends."""
    return f"{_INIT_PROMPT}\n\n{instructions}".strip()


def is_built_in(name: str, catalog: SessionCatalog) -> bool:
    """Whether the frontend runs the command of this name, and not the session."""
    return name in COMMANDS and not (COMMANDS[name].yields and any(each.name == name for each in catalog.commands))


def available_commands(catalog: SessionCatalog) -> dict[str, SlashCommand]:
    """The built-in commands, then the session's skills, templates and extension commands, which are sent as text."""
    commands = {name: command for name, command in COMMANDS.items() if is_built_in(name, catalog)}
    for each in catalog.commands:
        commands.setdefault(each.name, SlashCommand(each.description or each.source, each.argument_hint))
    return commands
