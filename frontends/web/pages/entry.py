"""One point of a session, on whichever branch: the conversation around it, and the ways to go on from there."""

from collections.abc import Sequence

from htpy import button, div, form, input
from msgspec.structs import replace

from inspan.bus.messages.commands import AppendEntry
from inspan.bus.messages.store import ReadEntries, ReadEntry, ReadPage
from inspan.bus.model.entries import LabelEntry, read_entry
from inspan.frontends.client import actions
from inspan.frontends.client.session import Session
from inspan.frontends.shared.transcript.timeline import Timeline
from inspan.frontends.shared.typed_prompt import collapse_skill
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.pages.base import Form, action, parts
from inspan.frontends.web.pages.chat import TranscriptPage
from inspan.frontends.web.protocol import Cursor, Draft, Reply
from inspan.frontends.web.render.widgets import action_button, link_button, session_address
from inspan.frontends.web.transcript import Transcript, Window
from inspan.store.projections.tree import prompt_in

_ENTRIES_AFTER = 12
_PAGE_ENTRIES = 100


class _BranchHistory:
    """The path to an entry, read a page at a time."""

    def __init__(self, session: Session, leaf: str) -> None:
        self.session = session
        self.timeline = Timeline(replace(session.state, leaf=leaf, shells=()))

    async def read_earlier(self) -> None:
        if (wanted := self.timeline.earlier) is not None:
            page = await self.session.connection.store.ask(ReadPage(self.session.id, wanted, _PAGE_ENTRIES))
            if wanted == self.timeline.earlier:
                self.timeline.prepend([read_entry(raw) for raw in page.entries], more=page.more)


class EntryPage(TranscriptPage):
    """`/sessions/ID/at?entry=ENTRY`."""

    kind = "entry"
    tab = "tree"

    async def load(self, cursor: Cursor) -> None:
        store = self.connection.store
        self._entry = read_entry(await store.ask(ReadEntry(self.session.id, self.query.get("entry", ""))))
        added_later = map(read_entry, (await store.ask(ReadEntries(self.session.id, self._entry.id))).entries)
        self._path = [self._entry]
        for entry in added_later:
            if len(self._path) > _ENTRIES_AFTER:
                break
            if entry.parent_id == self._path[-1].id:
                self._path.append(entry)
        history = _BranchHistory(self.session, self._path[-1].id)
        await history.read_earlier()
        self._transcript = Transcript(history)
        self.window = Window(self._transcript)
        await self.window.restore(cursor)

    def content(self) -> Sequence[Part]:
        self._transcript.changed()
        blocks = self.window.parts()
        is_prompt = prompt_in(self._entry) is not None
        after = {entry.id for entry in self._path[0 if is_prompt else 1 :]}
        place = next((place for place, each in enumerate(blocks) if each.key.rpartition("/")[0] in after), len(blocks))
        marker = part("marker", div(".marker", data_reveal=True)["Before this prompt" if is_prompt else "This point"])
        return [*blocks[:place], marker, *blocks[place:]]

    def dock(self) -> Sequence[Part]:
        chat = link_button("Open the chat", self.address())
        if not self.can_act:
            return parts(div(".buttons")[chat])
        rewind = link_button("Rewind to here…", self.address("rewind", entry=self._entry.id), "button primary")
        labelling = form(".feedback", data_action="label")[
            input(name="label", placeholder="A label; none removes it", aria_label="Label"), button(".button")["Label"]
        ]
        return parts(div(".review-actions")[labelling, div(".buttons")[rewind, action_button("Fork", "fork"), chat]])

    @action
    async def label(self, form: Form) -> Reply:
        await self.session.do(AppendEntry(LabelEntry(self._entry.id, form["label"].strip() or None)))
        return Reply(go=self.address("tree"))

    @action
    async def fork(self, _: Form) -> Reply:
        leaf, text = await actions.pick(self.session, self._entry.id)
        copy = await actions.copy_path(self.session, leaf)
        notice = "This is a fork; the original is as it was."
        return Reply(go=session_address(copy), draft=Draft(copy, collapse_skill(text or "")[0]), notice=notice)
