"""Choosing a session's permission mode, and which bundled extensions are on."""

from collections.abc import Sequence

from htpy import Element, div, h2, span

from inspan.bus.messages.commands import SetMode
from inspan.bus.model.bundled import BUNDLED
from inspan.bus.model.modes import MODES, parse_mode
from inspan.common.errors import InspanError
from inspan.frontends.client import extensions
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.pages.base import Form, action
from inspan.frontends.web.pages.session_base import SessionPage
from inspan.frontends.web.protocol import Cursor, Reply
from inspan.frontends.web.render.widgets import action_button


class ModePage(SessionPage):
    """`/sessions/ID/mode`."""

    name = "Mode"
    is_for_watchers = False

    async def load(self, cursor: Cursor) -> None:
        await self.attached()

    def content(self) -> Sequence[Part]:
        rows = {"modes": div(".section")[h2["Permission mode"]]}
        for mode, info in MODES.items():
            badge = "In use" if mode == self.session.mode else None
            rows[f"mode {mode}"] = _row(info.label.capitalize(), badge, info.description, "choose", {"mode": mode})
        rows["extensions"] = div(".section")[h2["Bundled extensions"], span(".muted")["for every session"]]
        for name, bundled in BUNDLED.items():
            state = extensions.switch_state(self.session, name)
            badge = None if state == "off" else state.capitalize()
            fields = {"name": name, "to": "off" if state == "on" else "on"}
            rows[name] = _row(name, badge, bundled.summary, "switch", fields)
        return [part(key, row) for key, row in rows.items()]

    @action
    async def choose(self, form: Form) -> Reply:
        await self.session.do(SetMode(parse_mode(form["mode"])))
        return Reply(go=self.address())

    @action
    async def switch(self, form: Form) -> None:
        if form["name"] not in BUNDLED:
            raise InspanError(f"There is no bundled extension {form['name']!r}.")
        if problem := await extensions.switch(self.session, form["name"], on=form["to"] == "on"):
            raise InspanError(problem)


def _row(title: str, badge: str | None, about: str, action_name: str, fields: dict[str, str]) -> Element:
    content = [span(".title")[title], badge and span(".badge.accent")[badge], span(".about")[about]]
    return action_button(content, action_name, fields, style="choice", data_row=True)
