"""`inspan tail`: reads logs from the store alone, so it never counts as a session's frontend."""

import os
import time

import click
from msgspec.structs import replace

from inspan.bus.codec import encode
from inspan.bus.messages.store import AwaitActivity, FindSession, ListSessions, ReadState
from inspan.bus.model.conversation import BashMessage
from inspan.bus.model.records import Record, RunStarted, ShellFinished, TurnStarted
from inspan.bus.model.state import SessionState
from inspan.bus.transport.loop import Future, reject
from inspan.common.errors import InspanError
from inspan.common.ids import now_ms, short_id
from inspan.frontends.cli.completers import complete_session
from inspan.frontends.cli.tables import json_flag
from inspan.frontends.client import events
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.follower import FeedItem, Follower
from inspan.frontends.client.projector import Projector
from inspan.frontends.shared.blocking import connected, write
from inspan.frontends.shared.event_formatter import EventFormatter

_COLOURS = ("cyan", "green", "yellow", "magenta", "blue")


class Tail:
    """Prints the events of one session, or of all that are active, as text or JSON."""

    def __init__(self, connection: Connection, *, as_json: bool, follow: bool) -> None:
        self._connection = connection
        self._as_json = as_json
        self._follow = follow
        self._labelled = False
        self._coloured = os.isatty(1) and not os.environ.get("NO_COLOR")
        self._tasks: dict[str, Future[None]] = {}
        self._failure: Future[None] = connection.loop.create_future()

    async def run(self, handle: str | None, back: int) -> None:
        store = self._connection.store
        if handle is not None:
            state = await store.ask(ReadState(await store.ask(FindSession(handle))))
            return await self._show(state, state.seq - back)
        self._labelled = True
        cursor = (await store.ask(AwaitActivity(None))).cursor
        states = await store.ask(ListSessions(active=True)) or await store.ask(ListSessions(limit=1))
        for state in reversed(states):
            if self._follow:
                self._start(state, state.seq - back)
            else:
                await self._show(state, state.seq - back)
        if self._follow:
            self._track("", self._connection.loop.create_task(self._discover(cursor)))
            await self._failure
        return None

    async def _discover(self, cursor: int) -> None:
        store = self._connection.store
        while True:
            activity = await store.ask(AwaitActivity(cursor))
            cursor = activity.cursor
            for session in activity.sessions.keys() - self._tasks.keys():
                self._start(await store.ask(ReadState(session)), activity.sessions[session])

    def _start(self, state: SessionState, after: int) -> None:
        self._track(state.id, self._connection.loop.create_task(self._show(state, after)))

    def _track(self, session: str, task: Future[None]) -> None:
        def ended(_: object) -> None:
            error = task.exception()
            if error and not (session and isinstance(error, InspanError) and error.code == "missing"):
                reject(self._failure, error)

        self._tasks[session] = task
        task.add_done_callback(ended)

    async def _show(self, state: SessionState, after: int) -> None:
        """Prints one session from the start of the turn in which `after` lies, so that every result has its call."""
        start = seq = await self._start_of_turn(state, max(after, 0))
        follower = Follower(self._connection, state, start, live=self._follow)
        projector = Projector(replace(state, seq=start, queue=(), job=None))
        formatter = EventFormatter()
        while self._follow or seq < state.seq:
            lines = []
            for item in await follower.next():
                seq = item.seq if isinstance(item, Record) else seq
                for event in projector.feed(item):
                    lines += (
                        [self._json(state, event)] if self._as_json else self._formatted(state, item, formatter, event)
                    )
                if (ran := _command_in(item)) and not self._as_json:
                    lines += self._formatted(state, item, formatter, events.MessageEnd(ran))
            write(b"".join(lines))

    async def _start_of_turn(self, state: SessionState, after: int) -> int:
        if after == 0 or (after >= state.seq and not state.run):
            return min(after, state.seq)
        earlier = await Follower(self._connection, state, max(0, after - 500), live=False).next()
        starts = (
            item.seq - 1
            for item in earlier
            if isinstance(item, Record) and type(item.fact) in (TurnStarted, RunStarted)
        )
        return max((seq for seq in starts if seq <= after), default=after)

    def _json(self, state: SessionState, event: events.Event) -> bytes:
        return b'{"sessionId":%b,%b\n' % (encode(state.id), encode(event)[1:])

    def _formatted(
        self, state: SessionState, item: FeedItem, formatter: EventFormatter, event: events.Event
    ) -> list[bytes]:
        if not (lines := formatter.format(event)):
            return []
        at = item.at if isinstance(item, Record) else now_ms()
        margin = click.style(time.strftime("%H:%M:%S ", time.localtime(at // 1000)), dim=True)
        if self._labelled:
            margin += click.style(f"{short_id(state.id)} ", _COLOURS[sum(state.id.encode()) % len(_COLOURS)])
        labelled = (f"{margin}{line}\n" for line in lines)
        return [(line if self._coloured else click.unstyle(line)).encode() for line in labelled]


def _command_in(item: FeedItem) -> BashMessage | None:
    return item.fact.message if isinstance(item, Record) and isinstance(item.fact, ShellFinished) else None


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option("-f", "--follow", is_flag=True, help="Keep showing new events.")
@click.option("-n", "--records", type=click.IntRange(0), default=200, metavar="N", help="How far back to start.")
@json_flag
def tail(session: str | None, follow: bool, records: int, as_json: bool) -> None:
    """Show the end of a session's log. With no SESSION, that of all active sessions, or else of the latest.

    \b
      inspan tail -f
      inspan tail 3f9c1a2b -n 50 --json
    """
    connected(
        lambda connection: Tail(connection, as_json=as_json, follow=follow).run(session, records), any_version=True
    )
