"""What an editor lets the user choose for a session: its model, thinking level and permission mode."""

from collections import Counter
from typing import Any

from acp import schema

from inspan.bus.messages.gateway import ListModels
from inspan.bus.model.models import Model
from inspan.bus.model.modes import MODES
from inspan.frontends.client.session import Session


def modes(session: Session) -> schema.SessionModeState:
    """The modes, for an editor that does not take them from the config options."""
    available = [
        schema.SessionMode(id=mode, name=info.label.capitalize(), description=info.description)
        for mode, info in MODES.items()
    ]
    return schema.SessionModeState(current_mode_id=session.mode, available_modes=available)


async def config_options(session: Session) -> list[Any]:
    if not (model := await session.model()):
        return []
    connection = session.connection
    others = await connection.coordinator.ask(ListModels(connection.caller, scope=session.settings.enabled_models))
    models = _labels({str(each.ref): each for each in (model, *others)})
    choices: list[tuple[str, str, str, str | None, dict[str, str]]] = [
        ("model", "Model", "model", str(model.ref), models),
        ("thinking", "Thinking", "thought_level", session.state.thinking, {n: n for n in model.thinking_levels}),
        ("mode", "Mode", "mode", session.mode, {mode.id: mode.name for mode in modes(session).available_modes}),
    ]
    return [
        schema.SessionConfigOptionSelect(
            id=key,
            name=name,
            category=category,
            current_value=current or "off",
            options=[schema.SessionConfigSelectOption(value=value, name=label) for value, label in values.items()],
        )
        for key, name, category, current, values in choices
        if len(values) > 1
    ]


def _labels(models: dict[str, Model]) -> dict[str, str]:
    """Each model's name and provider, or its id where a provider has two of one name."""
    counts = Counter((model.name, model.provider) for model in models.values())
    return {
        ref: f"{model.name if counts[model.name, model.provider] == 1 else model.id} ({model.provider})"
        for ref, model in models.items()
    }
