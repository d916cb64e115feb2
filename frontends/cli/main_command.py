"""The main command: opens a session and hands it to the frontend that was asked for."""

import os
from typing import Any

import click

from inspan.bus import VERSION
from inspan.bus.model.bundled import BUNDLED
from inspan.bus.model.conversation import UserMessage
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.frontends.cli.arguments import FLAG_WORDS, sort_arguments
from inspan.frontends.cli.flags import Flags, with_flags
from inspan.frontends.cli.open_session import open_session, save_to_session_dir
from inspan.frontends.cli.print_mode import report_loading, run_print
from inspan.frontends.cli.runner import run_subcommand
from inspan.frontends.cli.subcommands import SUBCOMMANDS
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import prompt_action
from inspan.frontends.shared.blocking import connected, show
from inspan.frontends.shared.prompt_input import read_messages, save_unsent_on_error

_PI_COMMANDS: dict[tuple[str, ...], str] = {
    ("auth", "login"): "login",
    ("auth", "logout"): "logout",
    ("auth", "check"): "doctor",
}


class _MainCommand(click.Command):
    """A command that accepts extensions' flags, and lists the subcommands in its help."""

    def main(self, *given: Any, **named: Any) -> Any:
        try:
            return super().main(*given, **named)
        except click.UsageError:
            from inspan.frontends.cli.flag_clashes import refuse_flag_clash

            refuse_flag_clash(self, arguments=given[0])
            raise

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = sort_arguments(args, self.get_params(ctx), with_extension_flags=True)
        rest = super().parse_args(ctx, given.for_click)
        ctx.params["built_in_flags"] = tuple(given.built_in_flags)
        ctx.params["extension_flags"] = given.extension_flags
        ctx.params["has_separator"] = given.has_separator
        return rest

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from inspan.frontends.cli.help_layout import write_overview

        write_overview(ctx, formatter)


@click.command(cls=_MainCommand)
@with_flags
@click.version_option(VERSION, "-v", "--version", message="%(version)s")
def main_command(**given: Any) -> int:
    """A coding agent for the terminal.

    \b
      inspan
      inspan -p "make config loading async, then run the tests"
      git diff | inspan -p "review this"
      inspan -c -p @notes.md "now do these"
      inspan --detach "upgrade the dependencies"; inspan tail -f
    """
    flags = Flags(**given)
    flags.validate()
    if flags.agent_dir:
        os.environ["INSPAN_DIR"] = str(AgentDir(flags.agent_dir).path)
    if flags.offline:
        os.environ["INSPAN_OFFLINE"] = "1"
    if flags.list_models:
        return run_subcommand("models", ["--", *flags.words])
    if flags.export:
        return run_subcommand("export", ["--", flags.export, *flags.words])
    _refuse_mistyped_subcommand(flags)
    agent_dir = AgentDir()
    if _is_interactive(flags):
        from inspan.frontends.cli.interactive import run_interactive

        return run_interactive(agent_dir, flags)
    messages = [] if flags.mode == "rpc" else read_messages(flags.words, piped=True)
    if not (messages or flags.mode == "rpc" or flags.latest or flags.resume or flags.session or flags.session_id):
        if _possible_typos(flags):
            raise _no_such_option(flags)
        raise click.UsageError('There is no prompt; give one, as in inspan -p "explain this project".')
    if flags.best_of is not None and len(messages) > 1:
        raise click.UsageError("--best-of takes one prompt; put it in quotes.")
    unsent = [] if flags.no_session else list(messages)
    with save_unsent_on_error(agent_dir, unsent):
        return connected(
            lambda connection: _run_without_tui(connection, flags, messages, unsent), agent_dir, api_key=flags.api_key
        )


async def _run_without_tui(
    connection: Connection, flags: Flags, messages: list[UserMessage], unsent: list[UserMessage]
) -> int:
    if flags.best_of is not None:
        from inspan.frontends.cli.best_of import run_best_of

        return await run_best_of(connection, flags, unsent)
    try:
        session = await open_session(connection, flags)
    except InspanError as error:
        if error.code == "unknown_option":
            raise _no_such_option(flags, str(error)) from error
        raise
    turns: list[UserMessage | None] = [*messages] or [None]
    if flags.mode == "rpc":
        from inspan.frontends.rpc import serve

        session = await serve(session)
        status = 0
    elif flags.detach:
        report_loading(session)
        for message in turns:
            await session.send(prompt_action(message, detach=True))
            _drop_first(unsent)
        show(session.id)
        status = 0
    else:
        status = await run_print(session, turns, as_json=flags.mode == "json", on_accepted=lambda: _drop_first(unsent))
    await save_to_session_dir(session, flags)
    return status


def _is_interactive(flags: Flags) -> bool:
    is_scripted = flags.print_mode or flags.detach or flags.best_of is not None or flags.mode in ("json", "rpc")
    return os.isatty(0) and os.isatty(1) and not is_scripted


def _drop_first(unsent: list[UserMessage]) -> None:
    del unsent[:1]


def _possible_typos(flags: Flags) -> list[str]:
    """The given options that neither this command nor a bundled extension has."""
    return [f"--{name}" for name in flags.extension_flags if name not in BUNDLED]


def _no_such_option(flags: Flags, message: str | None = None) -> click.NoSuchOption:
    """The usage error for an unknown option, which suggests a known one if a given option is close to it."""
    from difflib import get_close_matches

    known = [name for param in main_command.params for name in param.opts]
    given = _possible_typos(flags)
    close = [name for name in given if get_close_matches(name, known)]
    return click.NoSuchOption(next(iter(close or given), ""), message, known)


def _refuse_mistyped_subcommand(flags: Flags) -> None:
    """Raises if the prompt looks like a subcommand.

    A mistyped subcommand, or one of Pi's, must not become a paid request.
    """
    forced = flags.print_mode or flags.mode or flags.detach or flags.has_separator
    if not forced and (instead := _PI_COMMANDS.get(flags.words[:2])):
        raise InspanError(f"That command is `inspan {instead}`. To send those words as prompts, put `--` before them.")
    if len(flags.words) == 1 and len(word := flags.words[0]) < 20 and not forced:
        from difflib import get_close_matches

        has_session = flags.latest or flags.resume or flags.session  # `inspan -c continue` is a prompt
        for name in get_close_matches(
            word.lower(), [*SUBCOMMANDS, "version", *(() if has_session else FLAG_WORDS)], 1, 0.8
        ):
            suggestion = "--version" if name == "version" else name
            raise InspanError(f"Did you mean `inspan {suggestion}`? To send {word!r} as a prompt, put `--` before it.")
