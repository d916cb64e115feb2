"""Finding, starting, naming, copying and deleting sessions."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from inspan.bus.messages.store import ListSessions
from inspan.bus.messages.store_admin import Delete, Hit, Search
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.common.fuzzy import has_words
from inspan.common.ids import short_id
from inspan.common.text import one_line
from inspan.frontends.client import actions, transfer
from inspan.frontends.client.session import Session
from inspan.frontends.client.tasks import control
from inspan.frontends.export.formats import export_session
from inspan.frontends.shared.formatting import ago, short_path
from inspan.frontends.shared.reports.context import session_context
from inspan.frontends.shared.reports.cost import cost_tables, session_spending
from inspan.frontends.shared.reports.table import as_view
from inspan.frontends.shared.search import query_while_typing
from inspan.frontends.shared.session_summary import facts_of, title_of
from inspan.frontends.shared.task_text import describe_deletion
from inspan.frontends.shared.view.session_facts import status_facts
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.dialogs.base import CONFIRM, Dialog, Option, Picker, option_picker
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.render.lines import Line, Span, fit, marked

_SCOPE = "app.session.toggleScope"
_RENAME = "app.session.rename"
_DELETE = "app.session.delete"
_HITS = 500


class SessionMatch(NamedTuple):
    """A session in the list of `/resume`, with where the search found it."""

    state: SessionState
    hit: Hit | None = None


@dataclass(kw_only=True)
class SessionActions:
    """The slash commands that act on whole sessions."""

    view: SessionView
    notices: Notices
    dialogs: DialogManager

    async def new(self) -> None:
        await self.switch(await actions.new_session_like(self.view.session))

    async def clone(self) -> None:
        copy, _ = await actions.fork(self.view.session)
        await self.switch(copy)
        self.notices.say("This is a copy; the original is as it was.")

    async def switch(self, to: Session | str) -> None:
        """Attaches to another session, given itself or its id."""
        old = self.view.session
        await (self.view.open(to) if isinstance(to, str) else self.view.show(to))
        if old is not self.view.session and old.state.busy and not old.state.header.ephemeral:
            self.notices.say(f"“{one_line(old.state.title, 50)}” is still at work; /board shows it.")
        if problem := self.view.session.opened.problem:
            self.notices.error(problem.message)

    async def go_to_parent(self) -> None:
        await self.switch(actions.parent_of(self.view.session.state))

    async def set_name(self, text: str) -> None:
        await self._rename(self.view.session.state, text)

    def describe(self) -> None:
        state = self.view.session.state
        self._show_facts([("Name", title_of(state)), *facts_of(state)])

    def show_status(self) -> None:
        self._show_facts(status_facts(self.view))

    async def show_context(self) -> None:
        self.notices.show(as_view(await session_context(self.view.session)))

    async def show_cost(self) -> None:
        spending = await session_spending(self.view.connection.store, self.view.session.id)
        self.notices.show(as_view(cost_tables(spending)))

    async def export(self, path: str) -> None:
        written = await export_session(self.view.connection.store, self.view.session.id, path or None)
        self.notices.say(f"Wrote {short_path(written)}")

    async def import_file(self, path: str) -> None:
        if not path:
            raise InspanError("Name the file, as in /import session.jsonl.")
        warnings: list[str] = []
        await self.switch(await transfer.import_file(self.view.connection.store, path, warn=warnings.append))
        for warning in warnings:
            self.notices.warn(warning)

    async def resume(self, words: str) -> None:
        if chosen := await self.choose_session(words):
            await self.switch(chosen)

    async def choose_session(self, words: str = "") -> str | None:
        """Lists sessions to search, rename and delete, and returns the id of the one that is chosen."""
        store = self.view.connection.store
        here = self.view.session.state.config.cwd
        cwd: str | None = here

        async def find(typed: str) -> list[SessionMatch]:
            """Those whose title has the words, then those that have them anywhere."""
            found = {
                state.id: SessionMatch(state) for state in states.values() if has_words(_search_text(state), typed)
            }
            if typed.strip():
                with suppress(InspanError):  # what has been typed so far may not be a query yet
                    for hit in await store.ask(Search(query_while_typing(typed), cwd, limit=_HITS)):
                        if hit.session in states:
                            found.setdefault(hit.session, SessionMatch(states[hit.session], hit))
            return list(found.values())

        while True:
            states = {state.id: state for state in await store.ask(ListSessions(cwd))}
            picker = Picker(
                f"Sessions in {short_path(cwd)}" if cwd else "Sessions in every folder",
                find,
                lambda found, width: _draw_row(found, width, here, self.view.session.id),
                text=words,
                keys={CONFIRM: "open", _SCOPE: "all" if cwd else "here", _RENAME: "rename", _DELETE: "delete"},
                empty="No session has that." if states else "There are no sessions here yet.",
            )
            action = await self.dialogs.ask(picker)
            words = picker.text
            if action == _SCOPE:
                cwd = None if cwd else here
            elif not action:
                return None
            elif picker.item and action == CONFIRM:
                return picker.item.state.id
            elif picker.item:
                with self.notices.reporting():
                    state = picker.item.state
                    await (self._delete(state) if action == _DELETE else self._rename(state, ""))

    def _show_facts(self, facts: list[tuple[str, str]]) -> None:
        size = max(len(what) for what, _ in facts) + 2
        self.notices.say("\n".join(f"{what:{size}}{value}" for what, value in facts), "")

    async def _rename(self, state: SessionState, text: str) -> None:
        if wanted := text or await self.dialogs.ask_text(Dialog("Name the session", text=state.name or "")):
            await control.rename(self.view.connection, state.id, wanted)

    async def _delete(self, state: SessionState) -> None:
        if state.id == self.view.session.id:
            raise InspanError("That is the open session; start another with /new, then delete it.")
        options = [Option("Keep it"), Option("Delete it for good", value="delete")]
        about = f"{title_of(state)}\n{describe_deletion(state)}".rstrip()
        chosen = await self.dialogs.pick(option_picker("Delete this session?", options, about=about))
        if chosen and chosen.value:
            await self.view.connection.store.ask(Delete((state.id,)))


def _search_text(state: SessionState) -> str:
    return f"{state.name or ''} {state.first_line} {short_id(state.id)}"


def _draw_row(found: SessionMatch, width: int, here: str, current: str) -> list[Span]:
    state, hit = found
    start = [(f"{ago(state.updated):>8} {state.totals.messages:>5}  ", "muted")]
    start += [(f"{state.status} ", "warning")] if state.status != "idle" else []
    title = [(title_of(state), "accent" if state.id == current else "bold" if state.name else "")]
    folder = [(f"  {short_path(state.config.cwd)}", "muted")] if state.config.cwd != here else []
    if not hit:
        return [*start, *title, *folder]
    skipped = max(0, hit.marks[0][0] - 15) if hit.marks else 0
    snippet = Line(((hit.snippet[skipped:], "muted"),))
    for first, last in hit.marks:
        snippet = marked(snippet, first - skipped, last - skipped, "warning bold")
    return [*start, *fit(title, width // 3).spans, ("  …" if skipped else "  ", "muted"), *snippet.spans, *folder]
