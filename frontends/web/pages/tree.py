"""A session's tree, with every branch."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from htpy import Element, a, form, mark, span

from inspan.common.text import printable
from inspan.frontends.shared.tree_rows import row_text, searched_text, shown_entries
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.pages.base import Form, reading_action
from inspan.frontends.web.pages.live import LivePage
from inspan.frontends.web.protocol import Cursor
from inspan.frontends.web.render.text import one_liner
from inspan.frontends.web.render.widgets import action_button, choices, empty_state, link_button, search_field
from inspan.store.projections.tree import Tree, TreeRow, lineage

_FILTERS = {"default": "All", "no-tools": "No tools", "user-only": "Prompts", "labeled-only": "Labels"}
_STEP = 150  # rows
_WIDTH = 200


class _Listing(NamedTuple):
    """The rows of a tree that pass the page's filters."""

    whole: Tree
    rows: list[TreeRow]
    places: dict[str, int]  # of each entry among the rows
    current: set[str]  # the entries of the current branch
    here: str | None  # the last of them that has a row


class TreePage(LivePage):
    """`/sessions/ID/tree`. It starts at the current entry, and grows both ways as the user scrolls."""

    kind = "tree"
    name = "Tree"
    tab = "tree"

    async def load(self, cursor: Cursor) -> None:
        wanted = self.query.get("filter", "")
        self._filter = wanted if wanted in _FILTERS else "default"
        self._listing = _Listing(Tree(()), [], {}, set(), None)
        self._shown = range(0)

    async def read(self) -> None:
        leaf = self.session.state.leaf
        listing = await asyncio.to_thread(self._list, await self.shared.tree(), leaf)
        self._shown = self._places_to_show(listing)
        self._listing = listing
        self._rendered: dict[int, Part] = {}

    def _list(self, whole: Tree, leaf: str | None) -> _Listing:
        shown = shown_entries(whole, self._filter, leaf)
        for word in self.query.get("q", "").lower().split():
            shown = {entry_id for entry_id in shown if word in searched_text(whole, entry_id)}
        rows = list(whole.rows(shown))
        places = {row.entry.id: place for place, row in enumerate(rows)}
        current = list(lineage(whole.parents, leaf))
        return _Listing(whole, rows, places, set(current), next((each for each in current if each in shown), None))

    def _places_to_show(self, listing: _Listing) -> range:
        """The rows of a new listing for the tab: those that it has with any new ones, or else those around the leaf."""
        places = range(len(listing.rows))
        ids = (self._listing.rows[place].entry.id for place in self._shown)
        if kept := [listing.places[each] for each in ids if each in listing.places]:
            had_the_end = self._shown.stop == len(self._listing.rows)
            return places[kept[0] if self._shown.start else 0 : kept[-1] + 1 + (_STEP if had_the_end else 0)]
        here = listing.places.get(listing.here or "", 0)
        return places[max(0, here - _STEP) : here + _STEP]

    def content(self) -> Sequence[Part]:
        rows = self._listing.rows
        if not rows:
            text = "No entry matches." if self.session.state.totals.messages else "The session has no messages yet."
            return [part("empty", empty_state("Nothing to show", text))]
        for place in self._shown:
            if place not in self._rendered:
                self._rendered[place] = part(rows[place].entry.id, self._row(rows[place]))
        earlier = [_loader("Earlier entries", "earlier")] if self._shown.start else []
        later = [_loader("Later entries", "later")] if self._shown.stop < len(rows) else []
        return [*earlier, *(self._rendered[place] for place in self._shown), *later]

    def _row(self, row: TreeRow) -> Element:
        entry_id = row.entry.id
        kind, said = row_text(self._listing.whole, row.entry, _WIDTH)
        label = self._listing.whole.labels.get(entry_id)
        is_here = entry_id == self._listing.here
        classes = ["entry", entry_id in self._listing.current and "current", kind in ("user", "assistant") and kind]
        link = a(class_=classes, href=self.address("at", entry=entry_id), data_row=True, data_reveal=is_here)
        return link[
            span(".guide", aria_hidden="true")[row.guide],
            span(".dot"),
            span(".kind")[{"user": "You", "assistant": "Agent"}.get(kind, kind)],
            label and mark[printable(label.text)],
            span(".said")[one_liner(said) if kind == "assistant" else said],
            is_here and span(".badge.accent")["Here"],
        ]

    def dock(self) -> Sequence[Part]:
        can_undo = self.can_act and self.session.state.rewound is not None
        filters = form(".toolbar", data_query=True)[
            search_field("q", self.query.get("q", ""), "Filter the tree"),
            choices("filter", _FILTERS.items(), self._filter, "Entries to show"),
            can_undo and link_button("Undo the last rewind", self.address("undo")),
        ]
        return [part("filters", filters)]

    @reading_action
    async def earlier(self, _: Form) -> None:
        self._shown = range(max(0, self._shown.start - _STEP), self._shown.stop)

    @reading_action
    async def later(self, _: Form) -> None:
        self._shown = range(self._shown.start, min(len(self._listing.rows), self._shown.stop + _STEP))


def _loader(text: str, action: str) -> Part:
    return part(action, action_button(text, action, style="load", data_visible=True))
