"""Every session with its state, and the actors with their load."""

import asyncio
from dataclasses import dataclass
from typing import NamedTuple

from inspan.bus.messages.commands import DescribeFleet
from inspan.bus.messages.store import ListSessions
from inspan.bus.messages.workers import Process
from inspan.bus.model.state import SessionState
from inspan.bus.model.tasks import SessionPresence
from inspan.common.fuzzy import has_words
from inspan.common.ids import short_id
from inspan.frontends.client.fleet import list_processes
from inspan.frontends.client.tasks import control
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.formatting import ago, dollars
from inspan.frontends.shared.view.labels import describe_placement
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.actions.sessions import SessionActions
from inspan.frontends.tui.dialogs.base import CONFIRM, Picker
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.render.lines import Span, fit, width_of
from inspan.frontends.tui.terminal.frame_scheduler import FrameScheduler
from inspan.store.projections.tasks import NOT_OPEN

_STOP = "app.session.stop"
_REFRESH_SECONDS = 1
_STATES = {"waiting": ("◆", "warning"), "working": ("●", "accent"), "paused": ("■", "warning"), "idle": ("○", "muted")}


class FleetRow(NamedTuple):
    """A session in the list, with who is attached to it."""

    session: SessionState
    presence: SessionPresence

    @property
    def id(self) -> str:
        return self.session.id

    @property
    def state(self) -> str:
        return "waiting" if self.presence.waiting or self.session.questions else self.session.status

    @property
    def reason(self) -> str | None:
        if questions := self.session.questions:
            return f"Waiting for an answer: {questions[0].question.title}"
        return self.presence.waiting or self.session.settled.paused


@dataclass(kw_only=True)
class FleetActions:
    """`/fleet` and `/children`."""

    view: SessionView
    dialogs: DialogManager
    frames: FrameScheduler
    background: BackgroundWork
    session_actions: SessionActions

    async def show_children(self) -> None:
        await self.show(self.view.session.id)

    async def show(self, parent: str | None = None) -> None:
        """Lists the sessions, kept fresh, to attach to or stop. With `parent`, only those that came from that one."""
        connection = self.view.connection
        sessions: dict[str, FleetRow] = {}

        def find(typed: str) -> list[FleetRow]:
            found = (row for row in sessions.values() if has_words(_search_text(row), typed))
            return sorted(found, key=lambda row: list(_STATES).index(row.state))

        async def refresh() -> None:
            presences = (await connection.coordinator.ask(DescribeFleet())).sessions
            states = await connection.store.ask(ListSessions())
            actors = [] if parent else await list_processes(connection)
            rows = [
                FleetRow(each, presences.get(each.id, NOT_OPEN))
                for each in states
                if parent in (None, each.header.parent_session)
            ]
            sessions.clear()
            sessions.update((row.id, row) for row in rows)
            picker.below = [[], *_draw_actors(actors)]
            under_cursor = picker.item.id if picker.item else self.view.session.id
            picker.start = lambda row: row.id == under_cursor
            picker.typed(picker.text)
            self.frames.now()

        async def keep_fresh() -> None:
            while True:
                await asyncio.sleep(_REFRESH_SECONDS)
                await refresh()

        keys = {CONFIRM: "attach", _STOP: "stop"}
        title = "Subagents and forks" if parent else "Fleet"
        empty = "This session has none." if parent else "No sessions."
        picker = Picker(
            title, find, lambda row, width: _draw_row(row, width, self.view.session.id), keys=keys, empty=empty
        )
        await refresh()
        refreshing = self.background.spawn(keep_fresh())
        try:
            while (action := await self.dialogs.ask(picker)) == _STOP:
                if row := picker.item:
                    picker.start = row.__eq__
                    self.background.spawn(control.stop(connection, row.id))
        finally:
            refreshing.cancel()
        if action and picker.item:
            await self.session_actions.switch(picker.item.id)


def _search_text(row: FleetRow) -> str:
    state = row.session
    words = (
        row.state,
        short_id(row.id),
        state.title,
        state.config.cwd,
        describe_placement(state),
        state.last_line,
    )
    return " ".join(words)


def _draw_row(row: FleetRow, width: int, current: str) -> list[Span]:
    state = row.session
    mark, role = _STATES[row.state]
    size = min(28, width // 4)
    title = "↳ " * bool(state.header.parent_session) + state.title
    name = fit([(title, "accent" if row.id == current else "")], size).spans
    more = [(f"{short_id(row.id):8}  {','.join(row.presence.frontends):11} ", "muted")] if width > 110 else []
    placement = describe_placement(state)
    padding = " " * (size - width_of(name))
    return [
        (f"{mark} {row.state:8}", role),
        *name,
        (f"{padding}{dollars(state.totals.usage.cost.total):>8} {ago(state.updated):>8}  ", "muted"),
        *more,
        *([(f"{placement}  ", "shell")] if placement else []),
        (row.reason, "warning") if row.reason else (state.last_line, ""),
    ]


def _draw_actors(actors: list[Process]) -> list[list[Span]]:
    """One row for each. Those of other machines come first, as a short screen cuts the list."""
    ordered = sorted(actors, key=lambda actor: "@" not in actor.role)
    size = max((len(actor.role) for actor in actors), default=0)
    return [[(actor.role.ljust(size), ""), (f"{actor.pid:>10}  {actor.load}", "muted")] for actor in ordered]
