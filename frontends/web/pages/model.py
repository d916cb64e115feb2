"""Choosing a session's model, and how hard it thinks."""

from collections.abc import Sequence

from htpy import Element, div, form, h2, span

from inspan.bus.messages.commands import ModelSelector, SetModel
from inspan.bus.messages.gateway import ListModels
from inspan.bus.model.models import Model
from inspan.common.fuzzy import best_first
from inspan.frontends.client import actions
from inspan.frontends.shared.view.labels import describe_model
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.pages.base import Form, action, parts
from inspan.frontends.web.pages.session_base import SessionPage
from inspan.frontends.web.protocol import Cursor, Reply
from inspan.frontends.web.render.widgets import action_button, empty_state, search_field

_LISTED = 100


class ModelPage(SessionPage):
    """`/sessions/ID/model`."""

    name = "Model"
    is_for_watchers = False

    async def load(self, cursor: Cursor) -> None:
        await self.attached()
        connection = self.session.connection  # the attached one sees the providers of the session's extensions
        self._models = await connection.coordinator.ask(ListModels(connection.caller))

    def content(self) -> Sequence[Part]:
        if not self._models:
            return parts(empty_state("No provider has a key yet", "Run `inspan login` in a terminal to save one."))
        found = best_first(self.query.get("q", ""), self._models, lambda model: str(model.ref))
        if not found:
            return parts(empty_state("No model matches", "Try a part of its name."))
        rows = (part(str(model.ref), self._row(model)) for model in found[:_LISTED])
        return [part("heading", div(".section")[h2["Model"], span(".muted")[len(found)]]), *rows]

    def _row(self, model: Model) -> Element:
        current = self.shared.view.model
        is_current = current is not None and current.ref == model.ref
        content = [
            span(".title")[span(".muted")[f"{model.provider}/"], model.id],
            is_current and span(".badge.accent")["In use"],
            span(".about")[" · ".join(filter(None, describe_model(model)))],
        ]
        return action_button(
            content, "choose", {"provider": model.provider, "id": model.id}, style="choice", data_row=True
        )

    def dock(self) -> Sequence[Part]:
        model = self.shared.view.model
        current = self.session.state.thinking or "off"
        levels = [
            action_button(level, "think", {"level": level}, style="", aria_pressed=str(level == current).lower())
            for level in (model.thinking_levels if model and model.reasoning else ())
        ]
        return parts(
            div(".toolbar")[span(".muted")["Thinking"], div(".choices", role="group", aria_label="Thinking")[levels]]
            if levels
            else None,
            form(".toolbar", data_query=True)[search_field("q", self.query.get("q", ""), "Find a model", focuses=True)],
        )

    @action
    async def choose(self, form: Form) -> Reply:
        await self.session.do(SetModel(ModelSelector(form["id"], form["provider"])))
        return Reply(go=self.address())

    @action
    async def think(self, form: Form) -> Reply:
        await actions.set_thinking(self.session, form["level"])
        return Reply(go=self.address())
