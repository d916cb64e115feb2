"""The view state of an attached session, kept up with its log."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from inspan.bus.messages.commands import Presence
from inspan.bus.messages.store import ReadPage
from inspan.bus.messages.workspace_queries import CompletePath, DescribeWorkspace, WorkspaceInfo
from inspan.bus.model import records as facts
from inspan.bus.model.entries import read_entry
from inspan.bus.model.modes import Mode
from inspan.bus.model.records import Record
from inspan.bus.transport.loop import Future
from inspan.common.errors import InspanError
from inspan.common.ids import now_ms
from inspan.frontends.client.follower import FeedItem
from inspan.frontends.client.session import Session
from inspan.frontends.shared.transcript.blocks import Banner
from inspan.frontends.shared.transcript.timeline import Timeline, restoration_note

_WAIT_SHOWN_AFTER_SECONDS = 0.3
_FIRST_PAGE_ENTRIES = 60
_PAGE_ENTRIES = 300


class ViewListener(Protocol):
    """The frontend that draws a `SessionView`."""

    def redraw_soon(self) -> None:
        """The view has changed."""

    def redraw_stream(self) -> None:
        """More of a reply or of a command's output has arrived."""

    def spawn(self, work: Awaitable[object]) -> object:
        """Runs work in the background, and redraws when it is done."""

    def alert(self, text: str) -> None:
        """The session needs the user's attention."""

    def fail(self, error: InspanError) -> None:
        """The session can no longer be followed."""

    def catalog_changed(self) -> None:
        """There are other commands or resources, or another session."""

    def fact_logged(self, fact: facts.Fact) -> None:
        """A fact has been logged since the session was opened."""


class SessionView:
    """The session that a frontend is attached to, with its transcript, model, context size and workspace."""

    def __init__(
        self,
        session: Session,
        frontend: str,
        listener: ViewListener,
        banner: Callable[[Session], Banner | None],
    ) -> None:
        """`frontend` is the name that others see attached. `banner` makes the first block of a transcript."""
        self.session = session
        self.connection = session.connection
        self.frontend = frontend
        self.timeline = Timeline(session.state, banner(session))
        self.model = session.opened.model
        self.workspace: WorkspaceInfo | None = None
        self.tokens: int | None = None  # in the context
        self.busy_since = now_ms()
        self.waiting_for: str | None = None  # unless that is the answer to a question
        self.coming_mode: Mode | None = None  # chosen here, and not logged yet
        self._listener = listener
        self._banner = banner
        self._paging = asyncio.Lock()
        self._switching = asyncio.Lock()
        self._counting_tokens = asyncio.Lock()

    @property
    def detach(self) -> bool:
        """Whether its runs go on without the app. Nobody could come back to a session that is only in memory."""
        return not self.session.state.header.ephemeral

    async def show(self, session: Session, *, attach: bool = True) -> None:
        """Attaches to a session, or only follows it. The old one is left, and goes on by itself, only once the new
        one can be shown.
        """
        async with self._switching:
            timeline = Timeline(session.state, self._banner(session))
            for notification in session.opened.warnings:
                timeline.notify(notification)
            await self._read_page(session, timeline, _FIRST_PAGE_ENTRIES)
            leaving = self.session
            self.session = session
            self.timeline = timeline
            self.model = session.opened.model
            self.tokens = None
            self.busy_since = now_ms()
            if leaving is not session:
                self.waiting_for = None
                self.coming_mode = None
                self._listener.spawn(leaving.detach())
            session.listeners.append(lambda update: self._on_update(session, update))
            session.on_presence = lambda presence: self._listener.spawn(self._on_presence(presence))
            session.on_catalog = lambda _: self._listener.catalog_changed()
            session.on_display = lambda _: self._listener.redraw_soon()
            session.ended.add_done_callback(self._on_end)
            session.follow(live=True)
        if attach:
            self._attach()

    async def attach(self) -> None:
        """Opens the session that has so far only been followed, and attaches to it."""
        await self.session.load()
        self.model = self.session.opened.model
        for notification in self.session.opened.warnings:
            self.timeline.notify(notification)
        self._attach()

    def _attach(self) -> None:
        self.session.attach(self.frontend, answers=True)
        self._listener.catalog_changed()
        self._listener.spawn(self.refresh_workspace())
        self._listener.spawn(self.refresh_tokens())

    async def open(self, session_id: str) -> None:
        if session_id != self.session.id:
            await self.show(await Session.open(self.connection, session_id))

    async def read_earlier(self) -> None:
        """Adds one more page of history to the start of the timeline."""
        timeline = self.timeline
        wanted = timeline.earlier
        async with self._paging:
            if timeline is self.timeline and timeline.earlier == wanted:
                await self._read_page(self.session, timeline, _PAGE_ENTRIES)

    @property
    def is_paging(self) -> bool:
        return self._paging.locked() or self._switching.locked()

    async def complete(self, text: str, *, fuzzy: bool) -> list[str]:
        """The workspace's paths that complete `text`."""
        cwd = self.session.state.config.cwd
        return await self.connection.coordinator.ask(
            CompletePath(self.session.id, cwd, self.connection.caller, text, fuzzy)
        )

    async def refresh_workspace(self) -> None:
        session = self.session
        with suppress(InspanError):  # the footer keeps what it had
            workspace = await self.connection.coordinator.ask(
                DescribeWorkspace(session.id, session.state.config.cwd, self.connection.caller)
            )
            if session is self.session:
                self.workspace = workspace

    async def _read_page(self, session: Session, timeline: Timeline, limit: int) -> None:
        if timeline.earlier is not None:
            page = await self.connection.store.ask(ReadPage(session.id, timeline.earlier, limit))
            timeline.prepend([read_entry(raw) for raw in page.entries], more=page.more)

    async def refresh_tokens(self) -> None:
        session = self.session
        async with self._counting_tokens:  # the first one fetches the branch for all that follow
            with suppress(InspanError):
                model = await session.model()
                branch = await session.branch(in_thread=True)
                if session is self.session:
                    self.model = model
                    self.tokens = branch.tokens

    def _on_update(self, session: Session, update: FeedItem) -> None:
        if session is not self.session:
            return
        if not isinstance(update, Record):
            self.timeline.apply_progress(update, session.state)
            self._listener.redraw_stream()
            return
        fact = update.fact
        self.timeline.apply_record(update, session.state)
        starts_other_work = isinstance(fact, facts.JobStarted | facts.Invoked) and not session.state.run
        if starts_other_work or isinstance(fact, facts.RunStarted):
            self.busy_since = update.at
        if update.seq > session.opened.state.seq:
            self._on_new_fact(fact)
        self._listener.redraw_soon()

    def _on_new_fact(self, fact: facts.Fact) -> None:
        """Reacts to a fact that was logged after the session was opened."""
        state = self.session.state
        if isinstance(fact, facts.LeafMoved):
            self.timeline = Timeline(state, self._banner(self.session))
            if state.job and state.job.files and state.rewound:
                self.timeline.append(restoration_note(state.rewound.restoration))
        self._listener.fact_logged(fact)
        if not self.session.is_attached:
            return
        if isinstance(fact, facts.Added | facts.LeafMoved):
            self._listener.spawn(self.refresh_tokens())
        if isinstance(fact, facts.Settled | facts.ShellFinished | facts.Configured | facts.WorkspaceLeased):
            self._listener.spawn(self.refresh_workspace())
        if isinstance(fact, facts.Settled) and not fact.aborted:
            self._listener.alert(fact.paused or state.last_line or "The run has ended.")

    def _on_end(self, ended: Future[InspanError | None]) -> None:
        if error := ended.result():
            self._listener.fail(error)

    async def _on_presence(self, presence: Presence) -> None:
        """Shows what the session waits for, after a moment: by then the log has told whether it is a question."""
        if presence.waiting:
            await asyncio.sleep(_WAIT_SHOWN_AFTER_SECONDS)
        if presence is self.session.presence:
            before = self.waiting_for
            self.waiting_for = None if self.session.state.questions else presence.waiting
            if self.waiting_for and self.waiting_for != before:
                self._listener.alert(self.waiting_for)
