"""Gathers a session's kit: its settings, its model from the gateway, and what its workspace offers."""

import asyncio

from msgspec.structs import replace

from inspan.actors.coordinator.core.kit import Kit
from inspan.actors.coordinator.workers import Workers
from inspan.bus.caller import Caller
from inspan.bus.commands import Submit, Wish
from inspan.bus.conversation import THINKING_LEVELS, Image, ThinkingLevel
from inspan.bus.errors import InspanError
from inspan.bus.generation import Resolved, ResolveModel
from inspan.bus.home import Home
from inspan.bus.models import ImageLimits
from inspan.bus.settings import Settings, read_settings
from inspan.bus.state import SessionState
from inspan.bus.tools import FitImages, Survey, Surveyed
from inspan.bus.wire import Failure


async def outfit(home: Home, workers: Workers, state: SessionState, before: Kit, caller: Caller, wish: Wish) -> Kit:
    """What goes wrong becomes the kit's `problem`, unless it keeps a wish from coming true."""
    config, problem = state.config, None
    resolve = ResolveModel(caller, wish.pattern, wish.provider, state.model, config.model_scope)
    resolved, surveyed = await asyncio.gather(
        workers.ask("gateway", resolve),
        workers.ask_executor(state.id, Survey(config.cwd, str(home.path), config.context_files)),
        return_exceptions=True,
    )
    kit = before
    if isinstance(surveyed, Surveyed):
        kit = replace(kit, surveyed=surveyed)
    else:
        problem = _failure(surveyed)
    try:
        settings = read_settings(home)
        if not isinstance(resolved, Resolved):
            raise resolved
    except InspanError as error:
        if wish != Wish():
            raise
        return replace(kit, problem=_failure(error))
    thinking = thinking_level(wish.thinking or resolved.thinking, resolved, state, before, settings)
    problem = problem or (Failure(resolved.unusable) if resolved.unusable else None)
    return Kit(settings, resolved.model, thinking, kit.surveyed, resolved.secrets, problem)


def thinking_level(
    asked: ThinkingLevel | None, resolved: Resolved, state: SessionState, before: Kit, settings: Settings
) -> ThinkingLevel:
    model = resolved.model
    own = next((level for level in THINKING_LEVELS if level == state.thinking), None)
    if model.ref != state.model:
        # `off` on a model that cannot think was nobody's choice, so it does not carry over.
        own = settings.model_thinking_levels.get(str(model.ref)) or (own if before.model.reasoning else None)
    return model.nearest_level(asked or own or settings.default_thinking_level)


def image_limits(kit: Kit) -> ImageLimits | None:
    return kit.model.image_limits if kit.settings.images.auto_resize else None


async def with_images_fitted(workers: Workers, kit: Kit, submit: Submit) -> Submit:
    content = submit.message.content
    if isinstance(content, str) or not any(isinstance(block, Image) for block in content):
        return submit
    fitted = await workers.ask("executor", FitImages(content, image_limits(kit)))
    return replace(submit, message=replace(submit.message, content=fitted))


def _failure(error: BaseException) -> Failure:
    if not isinstance(error, InspanError):
        raise error
    return Failure(str(error), error.code)
