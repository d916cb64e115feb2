"""The flags of the main command, and the session, configuration and model that they ask for."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, Final, Literal, TypeVar

import click
from msgspec import Struct

from inspan.bus.messages.commands import ConfigChange, ModelSelector, PlacementOptions
from inspan.bus.model.bundled import BUNDLED
from inspan.bus.model.checks import DEFAULT_ROUNDS
from inspan.bus.model.conversation import THINKING_LEVELS, ThinkingLevel
from inspan.bus.model.modes import MODES, Mode
from inspan.bus.model.placement import Sandbox
from inspan.bus.model.resources import Resources
from inspan.common.json_values import JsonObject
from inspan.frontends.cli.completers import complete_path, complete_session
from inspan.frontends.cli.lookup import current_folder
from inspan.frontends.client.locate import SessionTarget, resource_path
from inspan.frontends.shared.prompt_input import read_text
from inspan.frontends.shared.schema_file import read_schema

F = TypeVar("F", bound=Callable[..., Any])
_DISCOVERED_KINDS: Final = ("extensions", "skills", "prompts", "themes", "mcp")
check_flag = click.option(
    "--check",
    "check_command",
    metavar="COMMAND",
    help="Must succeed before the work is done; failures go to the model.",
)
output_schema_flag = click.option(
    "--output-schema",
    metavar="FILE",
    callback=lambda _context, _option, path: None if path is None else read_schema(path),
    shell_complete=complete_path,
    help="The answer must be JSON that fits this JSON Schema.",
)
check_rounds_flag = click.option(
    "--check-rounds",
    type=click.IntRange(0, 1000),
    metavar="N",
    help=f"How many times a failed check or schema goes back; {DEFAULT_ROUNDS} by default.",
)


class Flags(Struct, frozen=True):
    """The main command's parsed flags."""

    words: tuple[str, ...]
    print_mode: bool
    mode: Literal["text", "json", "rpc"] | None
    detach: bool
    model: str | None
    provider: str | None
    api_key: str | None
    thinking: ThinkingLevel | None
    models: str | None
    list_models: bool
    latest: bool
    resume: bool
    session: str | None
    session_id: str | None
    fork: str | None
    session_dir: str | None
    no_session: bool
    name: str | None
    export: str | None
    tools: str | None
    exclude_tools: str | None
    no_builtin_tools: bool
    no_tools: bool
    system_prompt: str | None
    append_system_prompt: tuple[str, ...]
    no_context_files: bool
    max_turns: int | None
    max_cost: float | None
    agent_dir: str | None
    offline: bool
    on: str | None = None
    worktree: bool = False
    sandbox: bool | None = None
    allow_network: bool = False
    extension: tuple[str, ...] = ()
    skill: tuple[str, ...] = ()
    prompt_template: tuple[str, ...] = ()
    theme: tuple[str, ...] = ()
    no_extensions: bool = False
    no_skills: bool = False
    no_prompts: bool = False
    no_themes: bool = False
    no_mcp: bool = False
    approve: bool | None = None
    use_theme: str | None = None
    check_command: str | None = None
    check_rounds: int | None = None
    output_schema: JsonObject | None = None
    best_of: int | None = None
    permission_mode: Mode | None = None
    built_in_flags: tuple[str, ...] = ()  # the names of those that were given
    extension_flags: dict[str, str | bool] = {}
    has_separator: bool = False  # `--` was given

    def validate(self) -> None:
        """Raises a usage error for flags that contradict each other."""
        chosen = {"--continue": self.latest, "--resume": self.resume, "--session": self.session is not None}
        named = [flag for flag, given in chosen.items() if given]
        copies = {"--fork": self.fork, "--session-id": self.session_id}
        named += [flag for flag, value in copies.items() if value is not None][:1]
        if len(named) > 1:
            raise click.UsageError(f"{named[0]} and {named[1]} each choose a session; give one of them.")
        if self.best_of is not None and (named or self.no_session or self.session_dir or self.mode == "rpc"):
            raise click.UsageError("--best-of starts new, saved sessions; drop the flags that choose one, and RPC.")
        if self.detach and (self.mode or self.no_session):
            raise click.UsageError("--detach runs a saved session in the background; drop --mode and --no-session.")
        if self.on is not None and (self.worktree or not self.on):
            raise click.UsageError("Give --on a label or MACHINE:/path, or else give --worktree.")
        if self.allow_network and self.sandbox is False:
            raise click.UsageError("--allow-network needs a sandbox; drop it or --no-sandbox.")
        if self.mode == "rpc" and self.words:
            raise click.UsageError("RPC mode takes its prompts on stdin, as commands.")

    @property
    def target(self) -> SessionTarget:
        return SessionTarget(
            current_folder(),
            latest=self.latest,
            session=self.session,
            session_id=self.session_id,
            fork=self.fork,
            ephemeral=self.no_session,
        )

    @property
    def selector(self) -> ModelSelector:
        return ModelSelector(self.model, self.provider, self.thinking)

    @property
    def change(self) -> ConfigChange:
        sandbox = Sandbox.from_flags(bool(self.sandbox), self.allow_network)
        return ConfigChange(
            tools=() if self.no_tools and self.tools is None else _split_commas(self.tools),
            exclude_tools=_split_commas(self.exclude_tools),
            builtin_tools=False if self.no_builtin_tools else None,
            system_prompt=self.system_prompt and _text_or_file(self.system_prompt),
            append_system_prompt=tuple(map(_text_or_file, self.append_system_prompt)) or None,
            context_files=False if self.no_context_files else None,
            model_scope=_split_commas(self.models),
            max_turns=self.max_turns,
            max_cost=self.max_cost,
            resources=self.resources,
            placement=PlacementOptions(self.on, self.worktree, sandbox, no_sandbox=self.sandbox is False),
            check=self.check_command,
            check_rounds=self.check_rounds,
            output_schema=self.output_schema,
            mode=self.permission_mode,
            built_in_flags=self.built_in_flags,
        )

    @property
    def resources(self) -> Resources:
        """The resources to load.

        A flag with a bundled extension's name, such as `--plan`, also switches that extension on.
        """
        extensions = (*self.extension, *(name for name in self.extension_flags if name in BUNDLED))
        return Resources(
            extensions=tuple(resource_path(path, bundled=True) for path in extensions),
            skills=tuple(map(resource_path, self.skill)),
            prompts=tuple(map(resource_path, self.prompt_template)),
            themes=tuple(map(resource_path, self.theme)),
            without=tuple(kind for kind in _DISCOVERED_KINDS if getattr(self, f"no_{kind}")),
            flags=self.extension_flags,
            trust=self.approve,
        )


def _split_commas(names: str | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(filter(None, map(str.strip, names.split(","))))


def _text_or_file(value: str) -> str:
    return read_text(value) if os.path.isfile(value) else value


permission_mode_flag = click.option(
    "--permission-mode", type=click.Choice(list(MODES)), metavar="MODE", help=f"One of {', '.join(MODES)}."
)


def with_flags(function: F) -> F:
    """Adds the main command's options to a function, in the order of the help. See `help_layout` for the headings."""
    option = click.option
    session = partial(option, shell_complete=complete_session)
    path = partial(option, shell_complete=complete_path)
    for decorate in reversed(
        [
            click.argument("words", nargs=-1, metavar="[@FILE]... [MESSAGE]..."),
            option("-p", "--print", "print_mode", is_flag=True, help="Print the answer and exit."),
            option("--mode", type=click.Choice(["text", "json", "rpc"]), help="JSON events, or commands on stdin."),
            option("--detach", is_flag=True, help="Start the task, print its session id and exit."),
            option(
                "--max-turns", type=click.IntRange(0, 10**9), metavar="N", help="Pause after N turns; 0 is no limit."
            ),
            option(
                "--max-cost", type=click.FloatRange(0, 10**9), metavar="USD", help="Pause at this cost; 0 is no limit."
            ),
            check_flag,
            output_schema_flag,
            check_rounds_flag,
            option("--best-of", type=int, metavar="N", help="Run the prompt in N workspaces, to pick one outcome."),
            option("--model", metavar="[PROVIDER/]NAME[:LEVEL]", help="The model, by exact or fuzzy name."),
            option("--provider", metavar="NAME", help="Where to look for the model."),
            option("--api-key", metavar="KEY", help="For this command's model; never saved."),
            option("--thinking", type=click.Choice(THINKING_LEVELS, False), metavar="LEVEL", help=_LEVELS),
            option("--models", metavar="A,B", help="Patterns of the models to cycle through, or to compare."),
            option("--list-models", is_flag=True, help="The same as `inspan models`."),
            option("-c", "--continue", "latest", is_flag=True, help="Continue this folder's latest session."),
            option("-r", "--resume", is_flag=True, help="Pick a session to continue."),
            session("--session", metavar="ID|NAME|FILE", help="Continue this session."),
            option("--session-id", metavar="ID", help="Open or create the session with this id."),
            session("--fork", metavar="ID|NAME|FILE", help="Continue a copy of it, in this folder."),
            path(
                "--session-dir",
                metavar="DIR",
                envvar="INSPAN_SESSION_DIR",
                help="Also save the session as a file here.",
            ),
            option("--no-session", is_flag=True, help="Keep the session in memory only."),
            option("-n", "--name", metavar="NAME", help="Name the session."),
            session("--export", metavar="ID|FILE", help="The same as `inspan export`."),
            option("-t", "--tools", metavar="A,B", help="Of read, bash, edit, write, grep, find, ls; or +grep,-bash."),
            option("-xt", "--exclude-tools", metavar="A,B", help="Disable these tools."),
            option("-nbt", "--no-builtin-tools", is_flag=True, help="Disable the built-in tools."),
            option("-nt", "--no-tools", is_flag=True, help="Disable all tools."),
            permission_mode_flag,
            path("--system-prompt", metavar="TEXT|FILE", help="Replace the system prompt."),
            path("--append-system-prompt", metavar="TEXT|FILE", multiple=True, help="Add to the system prompt."),
            option("-nc", "--no-context-files", is_flag=True, help="Ignore AGENTS.md and CLAUDE.md."),
            path(
                "-e",
                "--extension",
                metavar="PATH|NAME",
                multiple=True,
                help="A file, or a bundled one by name.",
            ),
            path("--skill", metavar="PATH", multiple=True, help="Load this skill, or folder of skills."),
            path("--prompt-template", metavar="PATH", multiple=True, help="Load these templates."),
            path("--theme", metavar="PATH", multiple=True, help="Load these themes."),
            option("--use-theme", metavar="NAME", help="Show the terminal UI in this theme."),
            option(
                "-ne", "--no-extensions", is_flag=True, help="Load only extensions given with -e, not the session's."
            ),
            option("-ns", "--no-skills", is_flag=True, help="Load only skills given with --skill."),
            option(
                "-np",
                "--no-prompt-templates",
                "no_prompts",
                is_flag=True,
                help="Load only templates given with --prompt-template.",
            ),
            option("--no-themes", is_flag=True, help="Load only themes given with --theme."),
            option("--no-mcp", is_flag=True, help="Start no MCP servers."),
            option("-a/-na", "--approve/--no-approve", default=None, help="Trust this project's own files, or not."),
            option("--on", metavar="LABEL|MACHINE:/PATH", help="Run tools on another machine; `here` moves them back."),
            option("--worktree", is_flag=True, help="Work in a copy; the changes end up on a git branch."),
            option("--sandbox/--no-sandbox", default=None, help="Confine the tools to the folder, with no network."),
            option("--allow-network", is_flag=True, help="Use a sandbox, with network access."),
            option("--join", metavar="TOKEN", expose_value=False, help="Use a remote fleet; works with any command."),
            path("--agent-dir", metavar="DIR", help="Use this instead of $INSPAN_DIR or ~/.inspan."),
            option("--offline", is_flag=True, help="Do not look for model servers on this machine."),
            option("--verbose", is_flag=True, hidden=True, expose_value=False),  # Pi's; there is no banner to force
        ]
    ):
        function = decorate(function)
    return function


_LEVELS = ", ".join(THINKING_LEVELS) + "."
