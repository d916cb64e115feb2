"""A session's tree, with every branch."""

import asyncio
from collections.abc import Sequence

from htpy import Element, a, form, mark, span

from inspan.common.text import printable
from inspan.frontends.export.tree_rows import row_text, searched_text, shown_entries
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.pages.base import Form, reading_action
from inspan.frontends.web.pages.session_base import SessionPage
from inspan.frontends.web.protocol import Cursor
from inspan.frontends.web.render.text import one_liner
from inspan.frontends.web.render.widgets import action_button, choices, empty_state, link_button, search_field
from inspan.store.projections.tree import TreeRow, lineage

_FILTERS = {"default": "All", "no-tools": "No tools", "user-only": "Prompts", "labeled-only": "Labels"}
_STEP = 150  # rows
_WIDTH = 200


class TreePage(SessionPage):
    """`/sessions/ID/tree`. It starts at the current entry, and grows both ways as the user scrolls."""

    kind = "tree"
    name = "Tree"
    tab = "tree"

    async def load(self, cursor: Cursor) -> None:
        wanted = self.query.get("filter", "")
        self._filter = wanted if wanted in _FILTERS else "default"
        self._whole = await self.shared.tree()
        await asyncio.to_thread(self._choose_rows)

    def _choose_rows(self) -> None:
        leaf = self.session.state.leaf
        shown = shown_entries(self._whole, self._filter, leaf)
        for word in self.query.get("q", "").lower().split():
            shown = {entry_id for entry_id in shown if word in searched_text(self._whole, entry_id)}
        self._rows = list(self._whole.rows(shown))
        self._current = set(lineage(self._whole.parents, leaf))
        self._here = next((each for each in lineage(self._whole.parents, leaf) if each in shown), None)
        place = next((place for place, row in enumerate(self._rows) if row.entry.id == self._here), 0)
        self._shown = range(len(self._rows))[max(0, place - _STEP) : place + _STEP]
        self._rendered: dict[int, Part] = {}

    def content(self) -> Sequence[Part]:
        if not self._rows:
            text = "No entry matches." if self.session.state.totals.messages else "The session has no messages yet."
            return [part("empty", empty_state("Nothing to show", text))]
        for place in self._shown:
            if place not in self._rendered:
                self._rendered[place] = part(self._rows[place].entry.id, self._row(self._rows[place]))
        earlier = [_loader("Earlier entries", "earlier")] if self._shown.start else []
        later = [_loader("Later entries", "later")] if self._shown.stop < len(self._rows) else []
        return [*earlier, *(self._rendered[place] for place in self._shown), *later]

    def _row(self, row: TreeRow) -> Element:
        entry_id = row.entry.id
        kind, said = row_text(self._whole, row.entry, _WIDTH)
        label = self._whole.labels.get(entry_id)
        is_here = entry_id == self._here
        classes = ["entry", entry_id in self._current and "current", kind in ("user", "assistant") and kind]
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
        self._shown = range(self._shown.start, min(len(self._rows), self._shown.stop + _STEP))


def _loader(text: str, action: str) -> Part:
    return part(action, action_button(text, action, style="load", data_visible=True))
