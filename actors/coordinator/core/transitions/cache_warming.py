"""Keeps the provider's cache of the last request alive, by making that request again for one token of output.

A refresh costs a read of the prompt, and a miss costs many. So refreshes go on until together they would cost more than
the miss that they are expected to prevent. Only a request that was made since the session was loaded is refreshed, so
that opening or attaching to a session spends nothing.
"""

from msgspec.structs import replace

from inspan.actors.coordinator.core.effects import AskModel, Failed, RefreshCache
from inspan.actors.coordinator.core.provider_cache import cache_rates, reached_model
from inspan.actors.coordinator.core.transitions import cost_limit
from inspan.actors.coordinator.core.transitions.state_machine import CachedPrompt, SessionMachine
from inspan.bus.model.conversation import AssistantMessage
from inspan.bus.model.entries import CACHE_WARM
from inspan.bus.model.models import ModelRef

_MAX_IDLE_MS = 30 * 60 * 1000
_CHANCE_OF_RETURN = 0.5  # that a person who is attached prompts again; a run that waits for a tool is sure to
_MIN_MISS_DOLLARS = 0.01  # a smaller miss is not worth a request
_MARGIN_SHARE = 0.1  # of the lifetime: how long before its end a refresh is sent
_MIN_MARGIN_MS = 10_000


def note_request(machine: SessionMachine, request: AskModel) -> None:
    """Make this request the one to keep cached, if it is new."""
    if machine.cached_prompt and machine.cached_prompt.request == request:
        return
    now = machine.world.now
    budget = cost_limit.budget(machine)
    machine.cached_prompt = CachedPrompt(
        request,
        machine.run_context.model.ref,
        machine.run_context.thinking,
        machine.branch.model_messages,
        machine.branch.tokens,
        asked_at=now,
        used_at=now,
        cost_ceiling=None if budget is None else _spent(machine) + budget,
    )


def note_reply(machine: SessionMachine, reply: AssistantMessage) -> None:
    """Give up on a request that may not have been cached, as its refresh would be a whole write."""
    if not reached_model(reply):
        machine.cached_prompt = None


def advance(machine: SessionMachine) -> None:
    if machine.refresh:
        _await_refresh(machine, machine.refresh)
    if machine.refresh or not (cached := machine.cached_prompt):
        return
    lifetime = machine.run_context.settings.cache_lifetime_ms(machine.run_context.model)
    if not lifetime or not _is_current(machine, cached):
        return
    margin = round(min(max(_MARGIN_SHARE * lifetime, _MIN_MARGIN_MS), lifetime / 3))
    due = cached.used_at + lifetime - margin
    now = machine.world.now
    is_late = now > due + margin // 2  # as after a laptop's sleep. It might have to write the whole cache again
    if not is_late and _is_worth_it(machine, cached, due, lifetime - margin) and machine.wait_until(due):
        machine.cached_prompt = replace(cached, used_at=now, refreshes=cached.refreshes + 1)
        work = f"{cached.request.work}/refresh{cached.refreshes}"
        machine.refresh = RefreshCache(work, cached.request.work)
        machine.request_effect(machine.refresh)


def _await_refresh(machine: SessionMachine, refresh: RefreshCache) -> None:
    """See a refresh to its end whatever else happens, as it is paid for. One that fails or misses is the last."""
    reply = machine.request_effect(refresh)
    if reply is None:
        return
    machine.refresh = None
    if not isinstance(reply, Failed):
        machine.count_usage(CACHE_WARM, reply.usage, ModelRef(reply.provider, reply.model))
    is_useless = isinstance(reply, Failed) or reply.failed or (reply.usage.prompt_tokens and not reply.usage.cache_read)
    if is_useless and machine.cached_prompt and machine.cached_prompt.request.work == refresh.request:
        machine.cached_prompt = replace(machine.cached_prompt, given_up=True)


def _is_current(machine: SessionMachine, cached: CachedPrompt) -> bool:
    """Whether the next request would begin as the cached one did."""
    run_context = machine.run_context
    if cached.given_up or (cached.model, cached.thinking) != (run_context.model.ref, run_context.thinking):
        return False
    return cached.history is machine.branch.model_messages


def _is_worth_it(machine: SessionMachine, cached: CachedPrompt, due: int, interval: int) -> bool:
    state = machine.state
    settings = machine.run_context.settings
    is_idle = not state.run or bool(state.questions)
    if settings.cache_warming == "off" or (not state.run and settings.cache_warming == "streaming"):
        return False
    if is_idle and not (machine.world.attended and due <= cached.asked_at + _MAX_IDLE_MS):
        return False
    rates = cache_rates(machine.run_context.model, settings, cached.tokens)
    price = cached.tokens * rates.hit
    miss = cached.tokens * rates.miss_penalty
    if miss < _MIN_MISS_DOLLARS or not _is_within_budget(machine, cached, price):
        return False
    wakes_at = state.run and state.run.wakes_at
    needed = 1 + max(0, wakes_at - due) // interval if wakes_at else 1  # a sleep that outlasts them gets none
    return (cached.refreshes + needed) * price < miss * (_CHANCE_OF_RETURN if is_idle else 1)


def _is_within_budget(machine: SessionMachine, cached: CachedPrompt, price: float) -> bool:
    """Refreshes count against the limit of the prompt that they follow, even once its run has settled."""
    if machine.state.run:
        budget = cost_limit.budget(machine)
        return budget is None or price <= budget
    return cached.cost_ceiling is None or _spent(machine) + price <= cached.cost_ceiling


def _spent(machine: SessionMachine) -> float:
    return machine.state.totals.usage.cost.total
