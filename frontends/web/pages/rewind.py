"""Going back to a point of a session, with the files or without, and undoing that. What would change is shown first."""

from collections.abc import Sequence

from htpy import Element, a, button, div, fieldset, form, h2, legend, p, section, span, textarea

from inspan.bus.model.snapshots import Restoration, Selection
from inspan.common.text import one_line, pluralise
from inspan.frontends.client import actions, rewind
from inspan.frontends.shared.diff import parse_patch
from inspan.frontends.shared.typed_prompt import collapse_skill
from inspan.frontends.web.frames import Part
from inspan.frontends.web.pages.base import Form, action, parts
from inspan.frontends.web.pages.session_base import SessionPage
from inspan.frontends.web.protocol import Cursor, Draft, Reply
from inspan.frontends.web.render.diffs import file_preview
from inspan.frontends.web.render.widgets import action_button, callout, empty_state, link_button, option

_PROMPTS = 200
_WIDTH = 300
_DIFF_ROWS = 1000  # of each file


class RewindPage(SessionPage):
    """`/sessions/ID/rewind?entry=ENTRY`. With no entry, it lists the prompts to choose from."""

    name = "Rewind"
    tab = "tree"
    is_for_watchers = False

    async def load(self, cursor: Cursor) -> None:
        await self.attached()
        self._entry = self.query.get("entry", "")
        self._content = parts(*(await self._preview() if self._entry else await self._prompts()))

    async def _prompts(self) -> list[Element]:
        links = [
            a(".entry.user.current", href=self.address("rewind", entry=entry), data_row=True)[
                span(".dot"), span(".said")[one_line(collapse_skill(text)[0], _WIDTH) or "An image"]
            ]
            for entry, text in await rewind.prompts(self.session, _PROMPTS)
        ]
        if not links:
            return [empty_state("Nothing to rewind", "The session has no prompts yet.")]
        return [div(".section")[h2["Rewind to before a prompt"]], *links]

    async def _preview(self) -> list[Element | None]:
        _, prompt = await actions.pick(self.session, self._entry)
        planned = await rewind.preview_or_note(self.session, self._entry)
        restores = f"Restores {pluralise(len(planned.files), 'file')}; this can be undone"
        uncertain = [option("path", each.path, each.label, kind="checkbox") for each in planned.uncertain]
        choices = form("#rewind.card", data_action="go_back")[
            h2[f"Rewind to before “{one_line(collapse_skill(prompt)[0], 80)}”" if prompt else "Rewind to this point"],
            option("files", "yes", "Take the files back too", restores, kind="checkbox", checked=True)
            if planned.files or planned.uncertain
            else p(".muted")["No file would change."],
            bool(uncertain) and fieldset[legend[f"Also these? They {rewind.WHY_UNCERTAIN}."], uncertain],
            option(
                "summarise",
                "yes",
                "Bring a summary along",
                "Of the branch that you leave; it costs a request",
                kind="checkbox",
            ),
            textarea(
                name="instructions",
                rows=1,
                placeholder="What should the summary keep?",
                aria_label="What the summary should keep",
            ),
        ]
        return [choices, *_restoration(planned)]

    def content(self) -> Sequence[Part]:
        return self._content

    def dock(self) -> Sequence[Part]:
        go_back = bool(self._entry) and button(".button.primary", form="rewind")["Rewind"]
        undo = (
            rewind.can_undo(self.session)
            and not self._entry
            and link_button("Undo the last rewind", self.address("undo"))
        )
        return parts(div(".buttons")[go_back, undo, link_button("Cancel", self.address(), "button quiet")])

    @action
    async def go_back(self, form: Form) -> Reply:
        moved = await actions.navigate(
            self.session,
            self._entry,
            summarise=bool(form["summarise"]),
            instructions=form["instructions"].strip() or None,
            files=bool(form["files"]),
            include=Selection(paths=tuple(form.fields.getlist("path"))),
        )
        return Reply(go=self.address(), draft=Draft(self.session.id, collapse_skill(await moved or "")[0]))


class UndoPage(SessionPage):
    """`/sessions/ID/undo`."""

    name = "Undo the last rewind"
    tab = "tree"
    is_for_watchers = False

    async def load(self, cursor: Cursor) -> None:
        await self.attached()
        about = section(".card")[h2[self.name], p(".muted")["The conversation and the files go back to before it."]]
        self._content = parts(about, *_restoration(await rewind.preview_undo(self.session)))

    def content(self) -> Sequence[Part]:
        return self._content

    def dock(self) -> Sequence[Part]:
        cancel = link_button("Cancel", self.address(), "button quiet")
        return parts(div(".buttons")[action_button("Undo it", "undo", style="button primary"), cancel])

    @action
    async def undo(self, _: Form) -> Reply:
        await rewind.undo(self.session)
        return Reply(go=self.address())


def _restoration(planned: Restoration) -> list[Element | None]:
    """What would stay as it is, and then the diff of each file."""
    omitted = "\n".join(rewind.omissions(planned))
    sections: list[Element | None] = [callout(omitted) if omitted else None]
    for patch, about in ((planned.diff, ""), (planned.uncertain_diff, "uncertain")):
        for file in parse_patch(patch):
            sections.append(file_preview(file.path, file.rows, _DIFF_ROWS, [(about or file.status, "muted")]))
    return sections
