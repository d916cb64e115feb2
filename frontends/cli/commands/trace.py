"""`inspan trace`."""

import time

import click

from inspan.bus.messages.store import FindSession, ReadState
from inspan.bus.model.records import Record
from inspan.common.text import one_line
from inspan.frontends.cli.completers import complete_session
from inspan.frontends.cli.tables import json_flag, show_json
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.follower import read_records
from inspan.frontends.shared.blocking import connected
from inspan.store.projections.trace import TurnTiming
from inspan.store.projections.trace import trace as timeline

_BAR_WIDTH = 24
_PARTS = (("model", "█", "blue"), ("tools", "▓", "green"), ("waiting", "░", "yellow"), ("harness", "▒", "red"))


@click.command()
@click.argument("session", shell_complete=complete_session)
@json_flag
def trace(session: str, as_json: bool) -> None:
    """Show the model's, the tools' and inspan's own time in each turn.

    \b
      inspan trace 1f3a9c07
    """
    turns = timeline(connected(lambda connection: _records(connection, session)))
    if as_json:
        show_json(turns)
    elif not turns:
        click.echo("The session has no turns that ran here.")
    else:
        _draw(turns)


async def _records(connection: Connection, handle: str) -> list[Record]:
    state = await connection.store.ask(ReadState(await connection.store.ask(FindSession(handle))))
    return await read_records(connection, state)


def _draw(turns: list[TurnTiming]) -> None:
    longest = max(turn.total for turn in turns) or 1
    headings = "".join(click.style(f"{mark} {name}".rjust(10), colour) for name, mark, colour in _PARTS)
    lines = [f"TURN  STARTED {headings}"]
    for number, turn in enumerate(turns, 1):
        sizes = [round(_BAR_WIDTH * getattr(turn, name) / longest) for name, _, _ in _PARTS]
        bar = "".join(click.style(mark * size, colour) for size, (_, mark, colour) in zip(sizes, _PARTS, strict=True))
        started = time.strftime("%H:%M:%S", time.localtime(turn.at // 1000))
        calls = one_line(" ".join(turn.calls), 40)
        lines.append(
            f"{number:4}  {started}{_durations([turn])}  {bar}{' ' * (_BAR_WIDTH - sum(sizes))} {calls}".rstrip()
        )
    click.echo("\n".join([*lines, click.style(f"{'all':>4}{'':10}{_durations(turns)}", bold=True)]))


def _durations(turns: list[TurnTiming]) -> str:
    sums = (sum(getattr(turn, name) for turn in turns) for name, _, _ in _PARTS)
    return "".join((f"{ms} ms" if ms < 10_000 else f"{ms / 1000:.1f} s").rjust(10) for ms in sums)
