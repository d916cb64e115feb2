"""What the pages of one session share: the session itself, and a header with a tab for each page."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from htpy import Element, a, div, h1, nav, span

from inspan.bus.messages.store import FindSession
from inspan.bus.model.records import Accepted
from inspan.common.text import printable
from inspan.frontends.client.follower import read_records
from inspan.frontends.client.session import Session
from inspan.frontends.shared.board.labels import size_label
from inspan.frontends.shared.spans import joined
from inspan.frontends.shared.view import status
from inspan.frontends.web.frames import Part
from inspan.frontends.web.pages.base import Form, PageContext, parts
from inspan.frontends.web.pages.task_actions import TaskActions
from inspan.frontends.web.protocol import Cursor, Reply
from inspan.frontends.web.render.tasks import state_badge, title_of
from inspan.frontends.web.render.text import spans
from inspan.frontends.web.render.widgets import icon, link_button, session_address
from inspan.frontends.web.sessions import SharedSession
from inspan.store.projections.tasks import task_of

_TABS = {"": "Chat", "changes": "Changes", "tree": "Tree", "cost": "Cost", "details": "Details"}


class SessionPage(TaskActions):
    """A page about the session that its address names."""

    tab = ""  # a key of `_TABS`
    attaches = True  # unless the device can only watch
    shows_tasks = False
    shared: SharedSession

    def __init__(self, context: PageContext, **path: str) -> None:
        super().__init__(context, **path)
        self._has_joined = False

    async def enter(self, cursor: Cursor) -> None:
        session_id = await self.connection.store.ask(FindSession(self.path["session"]))
        self.shared = await self.services.sessions.join(session_id, self, attach=self.attaches and self.can_act)
        self._has_joined = True
        await self.load(cursor)

    async def load(self, cursor: Cursor) -> None:
        """Loads what the page shows besides the session's state."""

    def close(self) -> None:
        if self._has_joined:
            self.shared.watchers.discard(self)

    @property
    def session(self) -> Session:
        return self.shared.view.session

    @property
    def title(self) -> str:
        title = printable(self.session.display.title or title_of(task_of(self.session.state)))
        return f"{self.name} · {title}" if self.name else title

    def address(self, page: str = "", **query: str | int | None) -> str:
        return session_address(self.session.id, page, **query)

    async def attached(self) -> None:
        """Waits until the session's commands and settings are known."""
        if self.shared.attaching:
            await self.shared.attaching

    async def has_accepted(self, form: Form) -> bool:
        """Whether the session has taken a call's command already, through a server that ended before it could reply."""
        if form.seq is None:
            return False
        records = await read_records(self.connection, self.session.state, form.seq)
        return any(record.fact == Accepted(form.id) for record in records)

    async def act(self, handler: Callable[[Any, Form], Awaitable[Reply | None]], form: Form) -> Reply | None:
        await self.attached()
        return await super().act(handler, form)

    def header(self) -> Sequence[Part]:
        if self.shared.error:
            raise self.shared.error
        return self.shared.rendered(f"header {self.tab}", lambda: parts(self._bar()))

    def _bar(self) -> Element:
        view = self.shared.view
        task = task_of(self.session.state)
        size = span(".size")[spans(size_label(task.changes))] if task.is_open else None
        tabs = (
            a(href=self.address(page), aria_current=page == self.tab and "page", data_key=number)[
                name, page == "changes" and size
            ]
            for number, (page, name) in enumerate(_TABS.items(), 1)
        )
        return div(".bar.session-bar")[
            link_button(icon("back"), "/", "button quiet back", aria_label="Board"),
            div(".titles")[
                div[h1[title_of(task)], task.state != "idle" and state_badge(task)],
                div(".place")[spans(joined([status.folder(view), status.placement(view)]))],
            ],
            nav(".tabs", aria_label="Session")[tabs],
        ]
