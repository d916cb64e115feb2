"""Whether to prune now.

An edit makes the provider cache all that follows it again, at many times the price of reading it. Nobody knows how long
a session will go on, so this is the problem of renting or buying, with its usual answer: rewrite once carrying the
stale tokens has cost as much as the rewrite will.
"""

from collections.abc import Sequence
from typing import NamedTuple

from inspan.actors.coordinator.core.provider_cache import CacheRates, cache_rates, is_cold
from inspan.actors.coordinator.core.pruning.batch import Batch, batch_for
from inspan.actors.coordinator.core.pruning.selection import Protected, Step, recent_count, select
from inspan.bus.model.conversation import AssistantMessage, Thinking, UserMessage
from inspan.bus.model.entries import ContextEditEntry, reply_in
from inspan.bus.model.models import Model
from inspan.bus.model.settings import Settings
from inspan.store.projections.branch import Branch
from inspan.store.projections.messages import text_tokens

MIN_CONTEXT_TOKENS = 50_000
MAX_COST_SHARE = 0.1  # of what the session has cost. It is the most that is lost if the session ends just after a batch
_MIN_BATCH_TOKENS = 10_000
_INSTEAD_OF_SUMMARY = 0.5  # of the compaction threshold: a batch must leave no more to stand in for a compaction


class Situation(NamedTuple):
    """What the decision depends on, besides the branch."""

    model: Model
    settings: Settings
    protected: Protected
    now: int
    spent: float  # by the whole session, in dollars
    mid_task: bool  # the next request continues the model's own calls, and does not open with a prompt
    is_nearly_full: bool  # without pruning, a summary would be asked for now


def edits_due(branch: Branch, situation: Situation) -> list[ContextEditEntry]:
    """The batch to log before the next request. Nearly always there is none."""
    if branch.tokens < MIN_CONTEXT_TOKENS:
        return []
    rates = cache_rates(situation.model, situation.settings, branch.tokens)
    cold = is_cold(branch, situation.model, situation.settings, situation.now)
    if not (cold or rates.hit):
        return []
    must_wait = _would_drop_current_thinking(branch, situation)
    if must_wait and not situation.is_nearly_full:
        return []
    start = 0 if cold else branch.stable_items
    steps = select(branch, start, situation.protected)
    if not (batch := batch_for(steps)):
        return []
    is_due = not must_wait and (cold or _pays(branch, start, steps, batch, rates, situation))
    if not (is_due or _avoids_summary(branch, batch, situation)):
        return []
    return batch.entries(_thinking_left(branch, batch) if situation.model.binds_thinking else None)


def _avoids_summary(branch: Branch, batch: Batch, situation: Situation) -> bool:
    threshold, _ = situation.settings.compaction.sizes(situation.model)
    left = branch.tokens * (1 - batch.tokens / branch.estimated)
    return situation.is_nearly_full and left <= _INSTEAD_OF_SUMMARY * threshold


def _pays(
    branch: Branch, start: int, steps: Sequence[Step], batch: Batch, rates: CacheRates, situation: Situation
) -> bool:
    if batch.tokens < _MIN_BATCH_TOKENS:
        return False
    cached = branch.items[start : _last_reply_index(branch)]  # what is newer has to be written in any case
    rewrite = max(0, sum(item.tokens for item in cached) - batch.tokens) * rates.miss_penalty
    rethinking = _thinking_of_task(branch) * rates.output if _loses_thinking(situation) else 0
    price = rewrite + rethinking
    return price <= _stale_tokens_resent(branch, steps) * rates.hit and price <= MAX_COST_SHARE * situation.spent


def _stale_tokens_resent(branch: Branch, steps: Sequence[Step]) -> int:
    """The stale tokens, times the requests since each left the recent results or since the last batch."""
    calls = [(call, step.age) for step in steps for call in step.calls]
    _, recent_age = calls[-recent_count([call for call, _ in calls])]
    limit = _requests_since_batch(branch)
    return sum(call.tokens * min(age - recent_age, limit) for call, age in calls if not call.keep)


def _requests_since_batch(branch: Branch) -> int:
    count = 0
    for entry in reversed(branch.entries):
        if isinstance(entry, ContextEditEntry) and entry.pruned:
            break
        count += reply_in(entry) is not None
    return count


def _last_reply_index(branch: Branch) -> int:
    items = branch.items
    return next(index for index in reversed(range(len(items))) if isinstance(items[index].message, AssistantMessage))


def _loses_thinking(situation: Situation) -> bool:
    """Whether a batch would void thinking that the model is still working from."""
    return situation.model.binds_thinking and situation.mid_task


def _would_drop_current_thinking(branch: Branch, situation: Situation) -> bool:
    """Whether the model made the calls that it is about to see answered out of thinking that a batch would void.

    Behind a reply that failed, it may have.
    """
    if not (_loses_thinking(situation) and (reply := branch.last_reply)):
        return False
    return reply.failed or any(isinstance(block, Thinking) for block in reply.content)


def _thinking_of_task(branch: Branch) -> int:
    tokens = 0
    for item in reversed(branch.items):
        if isinstance(item.message, UserMessage):
            break
        if isinstance(item.message, AssistantMessage) and (shown := _thinking_tokens(item.message)):
            tokens += max(shown, item.message.usage.reasoning)
    return tokens


def _thinking_left(branch: Branch, batch: Batch) -> int:
    """The tokens of thinking in the replies that the batch does not edit."""
    edited = {edit.target_id for edit in batch.edits}
    others = (item.message for item in branch.items if item.entry_id not in edited)
    return sum(_thinking_tokens(message) for message in others if isinstance(message, AssistantMessage))


def _thinking_tokens(reply: AssistantMessage) -> int:
    return sum(text_tokens(block.thinking) for block in reply.content if isinstance(block, Thinking))
