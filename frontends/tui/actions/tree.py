"""Going to another point of the session, or forking from one."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import get_args

from inspan.bus.messages.commands import AppendEntry
from inspan.bus.model.entries import LabelEntry, read_entry
from inspan.common.errors import InspanError
from inspan.frontends.client import actions
from inspan.frontends.client.transfer import read_entries
from inspan.frontends.shared.tree_rows import leaves_content, row_text, searched_text, shown_entries
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.actions.rewind import RewindActions
from inspan.frontends.tui.actions.sessions import SessionActions
from inspan.frontends.tui.dialogs.base import CONFIRM, Dialog, Option, Picker, option_picker
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.input.editor import Editor
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import TreeFilter, UiSettings
from inspan.frontends.tui.render.lines import Span
from inspan.store.projections.tree import Tree, TreeRow, lineage

_FILTER = "app.tree.filter.cycleForward"
_LABEL = "app.tree.editLabel"
_FOLD = "app.tree.fold"
_KIND_ROLES = {"user": "accent", "assistant": "success", "summary": "shell", "shell": "shell"}


@dataclass(kw_only=True)
class TreeActions:
    """`/tree` and `/fork`."""

    view: SessionView
    settings: UiSettings
    notices: Notices
    dialogs: DialogManager
    editor: Editor
    session_actions: SessionActions
    rewind_actions: RewindActions

    async def show(self) -> None:
        session = self.view.session
        names = get_args(TreeFilter)
        whole = await self._read()
        mode = str(self.settings.preferences.tree_filter_mode)
        text = ""
        at = session.state.leaf
        folded: set[str] = set()
        while True:
            keys = {CONFIRM: "go there", _FILTER: "filter", _LABEL: "label", _FOLD: "fold"}
            picker = _picker(
                f"Tree · {mode}", whole, mode, leaf=session.state.leaf, at=at, text=text, keys=keys, folded=folded
            )
            if not (action := await self.dialogs.ask(picker)):
                return
            text = picker.text
            at = picker.item.entry.id if picker.item else at
            if action == _FILTER:
                mode = names[(names.index(mode) + 1) % len(names)]
            elif picker.item and action == _FOLD:
                folded ^= {picker.item.entry.id} if whole.children(picker.item.entry.id) else set()
            elif picker.item and action == _LABEL:
                await self._label(whole, picker.item.entry.id)
                whole = await self._read()
            elif picker.item and await self._navigate(whole, picker.item.entry.id):
                return

    async def fork(self) -> None:
        whole = await self._read()
        leaf = self.view.session.state.leaf
        picker = _picker("Fork from before a prompt", whole, "user-only", leaf=leaf, at=leaf, keys={CONFIRM: "fork"})
        if row := await self.dialogs.pick(picker):
            new, text = await actions.fork(self.view.session, row.entry.id)
            await self.session_actions.switch(new)
            self.notices.say("This is a fork; the original is as it was.")
            self.editor.suggest(text or "")

    async def _read(self) -> Tree:
        if not self.view.session.state.totals.messages:
            raise InspanError("The session has no messages yet.")
        raws = await read_entries(self.view.connection.store, self.view.session.id)
        return await asyncio.to_thread(Tree, map(read_entry, raws))

    async def _label(self, whole: Tree, entry_id: str) -> None:
        old = whole.labels.get(entry_id)
        asking = Dialog("Label", text=old.text if old else "", placeholder="An empty label removes it")
        text = await self.dialogs.ask_text(asking)
        if text is not None:
            await self.view.session.do(AppendEntry(LabelEntry(entry_id, text.strip() or None)))

    async def _navigate(self, whole: Tree, entry_id: str) -> bool:
        """Moves the session to an entry, after asking about files and a summary. False if the user cancels."""
        session = self.view.session
        target = whole.pick(entry_id).leaf
        self.rewind_actions.require_idle()
        choice = await self.rewind_actions.ask_about_files(entry_id)
        if choice is None:
            return False
        how: str | None = "plain"
        instructions = None
        if leaves_content(whole, session.state.leaf, target) and not session.settings.branch_summary.skip_prompt:
            options = [
                Option("No summary", "The model forgets what came after this point", "plain"),
                Option("Summarise", "Bring along a summary of the branch that you leave", "summary"),
                Option("Summarise with instructions", "Say what the summary should keep", "instructed"),
            ]
            chosen = await self.dialogs.pick(option_picker("Leave this branch", options))
            how = chosen.value if chosen else None
        if how == "instructed":
            instructions = await self.dialogs.ask_text(Dialog("What should the summary keep?"))
        if how is None or (how == "instructed" and instructions is None):
            return False
        moved = await actions.navigate(
            session,
            entry_id,
            summarise=how != "plain",
            instructions=instructions or None,
            files=choice.files,
            include=choice.include,
        )
        self.editor.suggest(await moved or "")
        return True


def _picker(
    title: str,
    whole: Tree,
    mode: str,
    *,
    leaf: str | None,
    at: str | None,
    keys: dict[str, str],
    text: str = "",
    folded: Collection[str] = (),
) -> Picker[TreeRow]:
    """A picker of the entries that `mode` shows. The cursor starts at `at`, or at the nearest one before it."""

    @cache
    def words_of(entry_id: str) -> str:
        return searched_text(whole, entry_id)

    def find(typed: str) -> list[TreeRow]:
        kept = shown if typed else shown - _below(whole, folded)
        for word in typed.lower().split():
            kept = {entry_id for entry_id in kept if word in words_of(entry_id)}
        return list(whole.rows(kept))

    def draw(row: TreeRow, width: int) -> list[Span]:
        entry_id = row.entry.id
        kind, said = row_text(whole, row.entry, width)
        found = whole.labels.get(entry_id)
        label = [(f"[{found.text}] ", "warning")] if found else []
        mark = ("● " if entry_id == here else "• ", "accent") if entry_id in current else ("  ", "")
        label += [("⊞ ", "warning")] if entry_id in folded else []
        role = _KIND_ROLES.get(kind, "muted")
        plain = entry_id in current and role != "muted"
        return [(row.guide, "muted"), mark, *label, (f"{kind}  ", role), (said, "" if plain else "muted")]

    def nearest_shown(end: str | None) -> str | None:
        return next((entry_id for entry_id in lineage(whole.parents, end) if entry_id in shown), None)

    shown = shown_entries(whole, mode, leaf)
    current = set(lineage(whole.parents, leaf))
    here = nearest_shown(leaf)
    start = nearest_shown(at)
    return Picker(title, find, draw, start=lambda row: row.entry.id == start, text=text, keys=keys)


def _below(whole: Tree, tops: Collection[str]) -> set[str]:
    found: set[str] = set()
    waiting = list(tops)
    while waiting:
        children = {child.id for child in whole.children(waiting.pop())} - found
        found |= children
        waiting += children
    return found
