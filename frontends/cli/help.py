"""`inspan help`, and the headings of `inspan --help`."""

from collections.abc import Iterable, Mapping
from importlib import import_module

import click

from inspan.frontends.cli import SUBCOMMANDS

# A heading stands before the flag or command that it is listed under, and covers those that follow.
_FLAG_HEADINGS = {
    "print_mode": "How to run",
    "model": "Model",
    "latest": "Session",
    "tools": "Tools and instructions",
    "extension": "Extensions, skills, templates and themes",
    "on": "Where the tools run",
    "agent_dir": "Other flags",
}
_COMMAND_HEADINGS = {
    "attach": "Commands for sessions at work",
    "rewind": "Commands for changes to files",
    "models": "Commands for models and keys",
    "sessions": "Commands for saved sessions",
    "install": "Commands for packages, servers and editors",
    "invite": "Commands for other machines",
    "status": "Commands for the fleet",
    "demo": "Commands for getting started",
}
_NAME_WIDTH = 26


def subcommand(name: str) -> click.Command:
    members = vars(import_module(f"{__package__}.{SUBCOMMANDS[name][0]}")).values()
    return next(found for found in members if isinstance(found, click.Command) and found.name == name)


def write_overview(ctx: click.Context, formatter: click.HelpFormatter) -> None:
    options = (param for param in ctx.command.get_params(ctx) if isinstance(param, click.Option))
    flags = ((option.name or "", option.get_help_record(ctx)) for option in options)
    _write_sections(formatter, _FLAG_HEADINGS, ((name, row) for name, row in flags if row))
    _write_sections(formatter, _COMMAND_HEADINGS, ((name, (name, line)) for name, (_, line) in SUBCOMMANDS.items()))
    formatter.write_paragraph()
    formatter.write_text("`inspan help COMMAND` shows a command's flags, with an example.")


def _write_sections(
    formatter: click.HelpFormatter, headings: Mapping[str, str], rows: Iterable[tuple[str, tuple[str, str]]]
) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    heading = ""
    for name, row in rows:
        heading = headings.get(name, heading)
        sections.setdefault(heading, []).append(row)
    for heading, listed in sections.items():
        with formatter.section(heading):
            formatter.write_dl(listed, col_max=_NAME_WIDTH)


def _offer_commands(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [name for name in SUBCOMMANDS if name.startswith(typed)]


@click.command("help")
@click.argument("names", nargs=-1, metavar="[COMMAND]...", shell_complete=_offer_commands)
def help_(names: tuple[str, ...]) -> None:
    """Show the flags and commands, or those of one command.

    \b
      inspan help
      inspan help sessions tree
    """
    if not names:
        from inspan.frontends.cli.agent import agent

        command: click.Command | None = agent
    else:
        command = subcommand(names[0]) if names[0] in SUBCOMMANDS else None
    for name in names[1:]:
        command = getattr(command, "commands", {}).get(name)
    if command is None:
        raise click.UsageError(f"There is no command `{' '.join(names)}`. To send a prompt, put `--` before `help`.")
    program = " ".join(("inspan", *names))
    click.echo(click.Context(command, info_name=program, help_option_names=["-h", "--help"]).get_help())
