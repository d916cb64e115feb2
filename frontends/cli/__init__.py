"""The `inspan` command. Only an exact first argument is a subcommand; anything else goes to the main command.

arguments      prepares the command line for click, and `runner` runs a command
main_command   `inspan` itself, with its `flags`; it calls `open_session`, then `interactive` or `print_mode`
flag_clashes   tells whether a usage error is due to an extension's flag with a built-in one's name
best_of        what it does instead with --best-of
subcommands    the table of subcommands, which are in commands/
"""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from inspan.common.system import CAN_SET_TITLE, restart
from inspan.frontends.cli.arguments import Invocation, read_invocation
from inspan.frontends.cli.encoding import use_utf8


def main() -> NoReturn:
    """The entry point. It imports as little as it can before the fleet is started."""
    gc.disable()  # imports make no garbage; a command that runs for long turns it on again
    _open_closed_streams()
    use_utf8()
    try:
        if "_INSPAN_COMPLETE" in os.environ:
            from inspan.frontends.cli.commands.completion import complete

            status = complete()
        else:
            status = _run(read_invocation(sys.argv[1:]))
    except SystemExit as requested:
        status = requested.code if isinstance(requested.code, int) else 1 if requested.code else 0
    except KeyboardInterrupt:
        status = 130
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        status = 141
    except OSError as error:
        print(f"Cannot write to stdout: {error.strerror}.", file=sys.stderr)
        status = 1
    os._exit(status)  # tearing the interpreter down would take longer than a short command does


def _open_closed_streams() -> None:
    """A closed stdin, stdout or stderr becomes /dev/null. Otherwise the next file to be opened would take its place."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)  # the lowest that is free
            os.set_inheritable(descriptor, True)
            stream = open(descriptor, mode, errors="replace")  # noqa: SIM115
            setattr(sys, name, stream)
            setattr(sys, f"__{name}__", stream)


def _run(invocation: Invocation) -> int:
    if invocation.join_token is not None:
        os.environ["INSPAN_JOIN"] = invocation.join_token
        # `ps` would show the token for as long as these run. An executor hides it with its title where it can.
        if invocation.subcommand == "web" or (invocation.subcommand == "executor" and not CAN_SET_TITLE):
            restart([invocation.subcommand, *invocation.arguments])
    if invocation.needs_default_fleet and "INSPAN_JOIN" not in os.environ:
        _start_fleet_early()

    from inspan.common.text import well_formed
    from inspan.frontends.cli.runner import run_command, run_subcommand

    arguments = list(map(well_formed, invocation.arguments))
    if invocation.subcommand:
        return run_subcommand(invocation.subcommand, arguments)

    from inspan.frontends.cli.main_command import main_command

    return run_command(main_command, "inspan", arguments)


def _start_fleet_early() -> None:
    """Starts the fleet if there is none, so that it loads on another core while this process does."""
    from inspan.common.agent_dir import AgentDir
    from inspan.common.errors import InspanError
    from inspan.runtime.fleet_control import start_if_absent

    with suppress(InspanError):  # it is reported when the fleet is asked for
        start_if_absent(AgentDir(), by_fork=True)
