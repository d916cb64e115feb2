"""Every session with its state, and the actors with their load."""

import asyncio

from inspan.bus.commands import Abort, Command
from inspan.frontends.cli.fleet import processes
from inspan.frontends.cli.running import Running, running_sessions
from inspan.frontends.cli.tables import ago
from inspan.frontends.client.session import new_id
from inspan.frontends.tui.app import Inspan
from inspan.frontends.tui.dialogs import CONFIRM, Picker
from inspan.frontends.tui.figures import dollars
from inspan.frontends.tui.lines import Span, fit, width_of
from inspan.frontends.tui.screens.sessions import switch
from inspan.store.ids import short_id

_STOP = "app.session.stop"
_REFRESH_SECONDS = 1
_STATES = {"waiting": ("◆", "warning"), "working": ("●", "accent"), "paused": ("■", "warning"), "idle": ("○", "muted")}


async def fleet(app: Inspan) -> None:
    connection = app.seat.connection
    sessions: dict[str, Running] = {}

    def find(typed: str) -> list[Running]:
        words = typed.lower().split()
        found = (row for row in sessions.values() if all(word in _handle(row) for word in words))
        return sorted(found, key=lambda row: list(_STATES).index(row.state))

    async def refresh() -> None:
        before = dict(sessions)
        rows, actors = await running_sessions(connection, with_idle=True), await processes(connection)
        sessions.clear()
        sessions.update((row.id, row) for row in rows)
        for row in rows:
            if row.id != app.seat.session.id and row.state != "working" == before.get(row.id, row).state:
                app.ring(row.reason or row.last_line)
        picker.below = [[], *([(f"{p.role:13}", ""), (f"{p.pid:>8}  {p.load}", "muted")] for p in actors)]
        under_cursor = picker.item.id if picker.item else app.seat.session.id
        picker.start = lambda row: row.id == under_cursor
        picker.typed(picker.text)
        app.redraw()

    async def keep_fresh() -> None:
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            await refresh()

    keys = {CONFIRM: "attach", _STOP: "stop"}
    picker = Picker(
        "Fleet", find, lambda row, width: _row(row, width, app.seat.session.id), keys=keys, empty="No sessions."
    )
    await refresh()
    refreshing = app.spawn(keep_fresh())
    try:
        while (action := await app.ask(picker)) == _STOP:
            if row := picker.item:
                picker.start = row.__eq__
                for abort in (Abort(), Abort("shell")):
                    app.spawn(connection.coordinator.ask(Command(row.id, new_id(), connection.caller, abort)))
    finally:
        refreshing.cancel()
    if action and picker.item:
        await switch(app, picker.item.id)


def _handle(row: Running) -> str:
    return f"{row.state} {short_id(row.id)} {row.name or ''} {row.cwd} {row.last_line}".lower()


def _row(row: Running, width: int, current: str) -> list[Span]:
    mark, role = _STATES[row.state]
    size = min(28, width // 4)
    name = fit([(row.name or row.cwd.rpartition("/")[2], "accent" if row.id == current else "")], size).spans
    more = [(f"{short_id(row.id):8}  {','.join(row.frontends):11} ", "muted")] if width > 110 else []
    return [
        (f"{mark} {row.state:8}", role),
        *name,
        (" " * (size - width_of(name)) + f"{dollars(row.cost):>8} {ago(row.updated):>8}  ", "muted"),
        *more,
        (row.reason, "warning") if row.reason else (row.last_line, ""),
    ]
