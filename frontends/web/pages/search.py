"""The search of all sessions, by their titles and by all their text."""

from collections.abc import Sequence
from pathlib import PurePath

from htpy import Element, a, div, form, h2, input, mark, span

from inspan.bus.messages.store_admin import Hit, Search
from inspan.common.errors import InspanError
from inspan.common.fuzzy import has_words
from inspan.common.text import printable
from inspan.frontends.shared.board.sections import search_text
from inspan.frontends.shared.formatting import ago
from inspan.frontends.shared.search import query_while_typing, snippet_pieces
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.pages.base import Page, parts
from inspan.frontends.web.protocol import Cursor
from inspan.frontends.web.render.tasks import task_row
from inspan.frontends.web.render.widgets import (
    address,
    empty_state,
    link_button,
    page_header,
    search_field,
    session_address,
)

_HITS = 100
_TITLES = 8
_LATEST = 100


class SearchPage(Page):
    """`/search?q=WORDS`, and with `session`, only in that one. With no words, it lists the latest sessions."""

    kind = "search"
    name = "Search"

    async def enter(self, cursor: Cursor) -> None:
        self._words = self.query.get("q", "").strip()
        self._session = self.query.get("session")
        words = self._words
        titled = [task for task in self.services.feed.latest if has_words(search_text(task), words)]
        listed = [] if self._session else titled[: _TITLES if words else _LATEST]
        self._content = _section("Sessions", [part(task.id, task_row(task)) for task in listed])
        problem = "Try other words, or fewer." if words else "Type to search what was said, run and changed."
        try:
            hits = await self._search() if words else []
        except InspanError as error:  # what has been typed so far may not be a query yet
            hits = []
            problem = str(error)
        self._content += _section("Messages", [part(f"{hit.session}/{hit.entry}", _hit(hit)) for hit in hits])
        self._content = self._content or [part("empty", empty_state("Nothing found" if words else "Search", problem))]

    async def _search(self) -> list[Hit]:
        return await self.connection.store.ask(
            Search(query_while_typing(self._words), session=self._session, limit=_HITS)
        )

    def header(self) -> Sequence[Part]:
        field = form(".toolbar", data_query=True, role="search")[
            search_field(
                "q", self._words, f"Search {'this session' if self._session else 'all sessions'}", focuses=True
            ),
            self._session and input(type="hidden", name="session", value=self._session),
            self._session and link_button("Search all", address("/search", q=self._words), "button quiet"),
        ]
        return parts(page_header(self.name, field))

    def content(self) -> Sequence[Part]:
        return self._content


def _section(title: str, rows: list[Part]) -> list[Part]:
    return [part(title, div(".section")[h2[title]]), *rows] if rows else []


def _hit(hit: Hit) -> Element:
    snippet = (mark[printable(text)] if matches else printable(text) for text, matches in snippet_pieces(hit))
    about = f"{hit.kind} · {PurePath(hit.cwd).name} · {ago(hit.at)}"
    return a(".hit", href=session_address(hit.session, "at", entry=hit.entry), data_row=True)[
        div(".heading")[span(".title")[printable(hit.title)], span(".muted")[printable(about)]],
        div(".snippet")[snippet],
    ]
