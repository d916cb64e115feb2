"""The sessions that tabs have open. All tabs on one session share its view, and what is rendered of it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from inspan.bus.model.entries import read_entry
from inspan.bus.model.records import Fact, Notified, RunStarted
from inspan.common.errors import InspanError
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import Session
from inspan.frontends.client.transfer import read_entries
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.board.labels import announcement
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.web.errors import log_if_bug
from inspan.frontends.web.frames import Part
from inspan.frontends.web.protocol import Alert, Draft, Reply
from inspan.frontends.web.render.widgets import session_address
from inspan.frontends.web.transcript import Transcript
from inspan.store.projections.tasks import task_of
from inspan.store.projections.tree import Tree

Connect = Callable[[], Awaitable[Connection]]
_LINGER_SECONDS = 3  # after its last tab has left, which may only be going to another of its pages


class Watcher(Protocol):
    """A page that shows a session."""

    def redraw(self) -> None: ...
    def push(self, message: Reply | Alert) -> None: ...


class SharedSession:
    """One session with its own connection to the fleet. It is its view's `ViewListener`."""

    def __init__(self, session: Session) -> None:
        self.view = SessionView(session, "web", self, lambda _: None)
        self.transcript = Transcript(self.view)
        self.watchers: set[Watcher] = set()
        self.error: InspanError | None = None  # why it can no longer be followed
        self.attaching: asyncio.Future[None] | None = None
        self._tree: tuple[int, asyncio.Future[Tree]] | None = None  # with the seq that it was read at
        self._has_run = False  # since it was opened
        self._asks_trust: bool | None = None  # None: if the project has files that need it
        self._background = BackgroundWork(log_if_bug)
        self._rendered: dict[str, list[Part]] = {}

    async def start(self, *, attach: bool) -> None:
        """Returns once the store has given the transcript's end. The coordinator may take longer to load a session."""
        await self.view.show(self.view.session, attach=False)
        self._background.spawn(self._tick())
        if attach:
            self.attaching = self._background.spawn(self.view.attach())
            self.attaching.add_done_callback(lambda _: self.redraw_soon())

    async def close(self) -> None:
        self._background.cancel_all()
        await self.view.connection.leave()

    @property
    def problem(self) -> str | None:
        """Why the session would refuse a prompt, if that is known."""
        if self.attaching and self.attaching.done() and (error := self.attaching.exception()):
            return str(error)
        problem = self.view.session.opened.problem
        return problem.message if problem and not self._has_run else None

    @property
    def asks_trust(self) -> bool:
        return bool(self.view.session.catalog.undecided) if self._asks_trust is None else self._asks_trust

    def ask_trust(self, asks: bool) -> None:
        """Shows the question whether the project is trusted, or takes it away."""
        self._asks_trust = asks
        self.redraw_soon()

    async def tree(self) -> Tree:
        """Every entry. It is kept while the session stays as it is, as each letter of a filter asks for it."""
        session = self.view.session

        async def read() -> Tree:
            raws = await read_entries(session.connection.store, session.id)
            return await asyncio.to_thread(Tree, map(read_entry, raws))

        if not self._tree or self._tree[0] != session.state.seq:
            self._tree = session.state.seq, self._background.spawn(read())
        return await self._tree[1]

    def rendered(self, name: str, render: Callable[[], list[Part]]) -> list[Part]:
        """Parts that are the same in every tab. They are kept until more changes than the text that streams."""
        if name not in self._rendered:
            self._rendered[name] = render()
        return self._rendered[name]

    async def _tick(self) -> None:
        """Keeps the timers current, which no record does."""
        while True:
            await asyncio.sleep(1)
            if self.view.session.state.busy:
                self.redraw_soon()

    # `ViewListener`

    def redraw_soon(self) -> None:
        self._rendered.clear()
        self.redraw_stream()

    def redraw_stream(self) -> None:
        self.transcript.changed()
        for watcher in self.watchers:
            watcher.redraw()

    def spawn(self, work: Awaitable[object]) -> object:
        task = self._background.spawn(work)
        task.add_done_callback(lambda _: self.redraw_soon())
        return task

    def alert(self, text: str) -> None:
        """The task feed tells of questions, and of runs that end with nobody attached. This has the other runs."""
        state = self.view.session.state
        if state.last_run and state.last_run.was_attended and not state.busy:
            for watcher in self.watchers:
                watcher.push(Alert(announcement(task_of(state)), text, session_address(state.id)))

    def fail(self, error: InspanError) -> None:
        self.error = error
        self.redraw_soon()

    def catalog_changed(self) -> None:
        self.redraw_soon()

    def fact_logged(self, fact: Fact) -> None:
        self._has_run |= isinstance(fact, RunStarted)
        if isinstance(fact, Notified) and fact.level == "draft" and self.attaching:
            for watcher in self.watchers:
                watcher.push(Reply(draft=Draft(self.view.session.id, fact.message)))


class Sessions:
    """Opens a session for its first tab, and closes it after its last."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self._open: dict[tuple[str, bool], asyncio.Future[SharedSession]] = {}
        self._background = BackgroundWork(log_if_bug)

    async def join(self, session_id: str, watcher: Watcher, *, attach: bool) -> SharedSession:
        """Without `attach` the session is only read, and does not know of the watcher."""
        key = (session_id, attach)
        if key not in self._open or _has_failed(self._open[key]):
            self._open[key] = self._background.spawn(self._start(session_id, attach))
        shared = await asyncio.shield(self._open[key])
        shared.watchers.add(watcher)
        return shared

    async def close(self) -> None:
        self._background.cancel_all()
        await self._background.finished()

    async def _start(self, session_id: str, attach: bool) -> SharedSession:
        connection = await self._connect()
        try:
            shared = SharedSession(await Session.read(connection, session_id))
            await shared.start(attach=attach)
        except BaseException:
            connection.close()
            raise
        self._background.spawn(self._close_when_unused(shared, (session_id, attach)))
        return shared

    async def _close_when_unused(self, shared: SharedSession, key: tuple[str, bool]) -> None:
        opening = self._open[key]
        unused_seconds = 0
        with suppress(asyncio.CancelledError):
            while unused_seconds < _LINGER_SECONDS:
                await asyncio.sleep(1)
                unused_seconds = 0 if shared.watchers else unused_seconds + 1
        if self._open.get(key) is opening:
            del self._open[key]
        await shared.close()


def _has_failed(opening: asyncio.Future[SharedSession]) -> bool:
    if not opening.done():
        return False
    if opening.exception():
        return True
    shared = opening.result()
    return bool(shared.error or (shared.attaching and shared.attaching.done() and shared.attaching.exception()))
