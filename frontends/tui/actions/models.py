"""Choosing a model, and how hard it thinks."""

from dataclasses import dataclass

from inspan.bus.messages.commands import ConfigChange, ModelSelector, SetModel
from inspan.bus.messages.gateway import ListModels
from inspan.bus.model.models import Model
from inspan.common.errors import InspanError
from inspan.common.fuzzy import best_first
from inspan.common.text import pluralise
from inspan.frontends.client import actions
from inspan.frontends.client.session import Session
from inspan.frontends.shared.view.labels import describe_model
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.dialogs.base import CONFIRM, Option, Picker, option_picker
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import UiSettings
from inspan.frontends.tui.render.lines import Span

_SAVE = "app.models.save"
_TOGGLE = "app.models.toggle"


@dataclass(kw_only=True)
class ModelActions:
    """`/model`, `/scoped-models`, `/thinking`, and the keys that cycle through them."""

    view: SessionView
    settings: UiSettings
    notices: Notices
    dialogs: DialogManager

    async def usable_models(self) -> list[Model]:
        connection = self.view.connection
        return await connection.coordinator.ask(ListModels(connection.caller))

    async def set_model(self, name: str = "") -> None:
        """Uses the model of that name, or else offers those that match it."""
        if not (models := await self.usable_models()):
            raise InspanError("No provider has a key yet; /login saves one.")
        if named := actions.model_named(models, name):
            await self._use(named)
        else:
            await self.choose(models, name)

    async def choose(self, models: list[Model], typed: str = "", *, first_time: bool = False) -> bool:
        """Lets the user pick a model, and says whether they did. The `first_time`, it also becomes the default."""

        def draw(each: Model, _: int) -> list[Span]:
            window, price, features = describe_model(each)
            return [
                (f"{each.provider}/", "muted"),
                (each.id.ljust(size - len(each.provider)), "accent" if each.ref == current else ""),
                (f"{window:>6}  {price:15}{features}", "muted"),
            ]

        current = self.view.session.state.model
        size = min(48, max(len(str(each.ref)) for each in models))
        picker = Picker(
            "Model",
            lambda text: best_first(text, models, lambda each: str(each.ref)),
            draw,
            start=lambda each: each.ref == current,
            text=typed,
            keys={} if first_time else {_SAVE: "choose as default"},
        )
        action = await self.dialogs.ask(picker)
        chosen = picker.item
        if not (action and chosen):
            return False
        await self._use(chosen)
        if first_time or action == _SAVE:
            await actions.save_setting(self.view.session, "defaultProvider", chosen.provider)
            await actions.save_setting(self.view.session, "defaultModel", chosen.id)
            self.notices.say(f"New sessions start with {chosen.ref}.")
        return True

    async def choose_scope(self) -> None:
        def draw(name: str, _: int) -> list[Span]:
            return [("☑ ", "success") if name in kept else ("☐ ", "muted"), (name, "")]

        session = self.view.session
        connection = self.view.connection
        patterns = session.state.config.model_scope or session.settings.enabled_models
        scoped = await connection.coordinator.ask(ListModels(connection.caller, scope=patterns)) if patterns else []
        kept = [str(each.ref) for each in scoped]
        names = list(dict.fromkeys((*kept, *(str(each.ref) for each in await self.usable_models()))))
        picker = Picker(
            "Models to go through",
            lambda typed: best_first(typed, names),
            draw,
            about="With none ticked, it is all of them.",
            keys={CONFIRM: "save", _TOGGLE: "tick"},
        )
        while (action := await self.dialogs.ask(picker)) == _TOGGLE:
            if name := picker.item:
                picker.start = name.__eq__
                kept = [each for each in kept if each != name] if name in kept else [*kept, name]
        if action:
            if session.state.config.model_scope:  # `--models` would go before the setting
                await Session.open(connection, session.id, ConfigChange(model_scope=tuple(kept)))
            await actions.save_setting(session, "enabledModels", kept)
            key = self.settings.keymap.name("app.model.cycleForward")
            self.notices.flash(f"{key} goes through {pluralise(len(kept or names), 'model')}")

    async def _use(self, chosen: Model) -> None:
        await self.view.session.do(SetModel(ModelSelector(chosen.id, chosen.provider)))
        self.notices.flash(f"Model: {chosen.ref}")

    async def cycle_model(self, step: int) -> None:
        cycled = await actions.cycle_model(self.view.session, step)
        self.notices.flash(f"Model: {cycled[0].ref}" if cycled else "There is no other model")

    async def cycle_thinking(self) -> None:
        level = await actions.cycle_thinking(self.view.session)
        self.notices.flash(f"Thinking: {level}" if level else "This model has no thinking levels")

    async def set_thinking(self, wanted: str) -> None:
        session = self.view.session
        if not wanted:
            options = [Option(level, value=level) for level in await actions.thinking_levels(session)]
            if not (
                chosen := await self.dialogs.pick(option_picker("Thinking", options, current=session.state.thinking))
            ):
                return
            wanted = chosen.value
        await actions.set_thinking(session, wanted)
