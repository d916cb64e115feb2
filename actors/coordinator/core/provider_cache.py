"""What the log and a model's prices tell of the provider's prompt cache: whether it is warm, and what it saves."""

from typing import NamedTuple

from inspan.bus.model.conversation import AssistantMessage, Image, SystemMessage, as_blocks
from inspan.bus.model.entries import CACHE_WARM, ContextEditEntry, UsageEntry, reply_in
from inspan.bus.model.models import Model
from inspan.bus.model.settings import Settings
from inspan.store.projections.branch import Branch
from inspan.store.projections.messages import entry_time

_LONG_WRITE_FACTOR = 2  # of the input price; the least that a provider who bills writes asks for a long lifetime
_LONGEST_LIFETIME_MS = 24 * 3600 * 1000  # of any provider's cache
_SUMMARY_WINDOW_SHARE = 0.8  # a fuller context may leave too little room to write a summary after it
_MAX_SUMMARY_IMAGE_BYTES = 8 << 20  # a summary's request crosses the bus in one piece


class CacheRates(NamedTuple):
    """Dollars for one token. All are 0 for a model that is free or has no known prices."""

    hit: float
    miss: float
    output: float

    @property
    def miss_penalty(self) -> float:
        return max(0, self.miss - self.hit)


def cache_rates(model: Model, settings: Settings, prompt_tokens: int) -> CacheRates:
    """The rates for a prompt of this size. Where no cache price is listed, the input price applies."""
    listed = model.cost.at(prompt_tokens)
    hit = listed.cache_read or listed.input
    miss = listed.cache_write or listed.input
    if listed.cache_write and settings.cache_retention == "long":
        miss = max(miss, _LONG_WRITE_FACTOR * listed.input)
    elif listed.cache_write and settings.cache_retention == "none":  # one that bills no writes caches unasked
        hit = miss = listed.input
    return CacheRates(hit / 1e6, miss / 1e6, listed.output / 1e6)


def is_cold(branch: Branch, model: Model, settings: Settings, now: int) -> bool:
    """Whether the provider has none of this context in its cache: it has expired, or this model never saw it."""
    lifetime = settings.cache_lifetime_ms(model) or _LONGEST_LIFETIME_MS
    for entry in reversed(branch.entries):
        reply = reply_in(entry)
        if entry is branch.compaction:
            return True
        if isinstance(entry, UsageEntry) and entry.kind == CACHE_WARM and entry.model == model.id:
            return now > entry_time(entry) + lifetime
        if reply and (reply.provider, reply.model) == (model.provider, model.id) and reached_model(reply):
            return now > reply.timestamp + lifetime
    return True


def is_cheaper_from_cache(branch: Branch, model: Model, settings: Settings, now: int, transcript_tokens: int) -> bool:
    """Whether to ask for a summary at the end of the cached conversation, rather than with a transcript of it."""
    tokens = branch.tokens
    if tokens > _SUMMARY_WINDOW_SHARE * model.context_window or is_cold(branch, model, settings, now):
        return False
    rates = cache_rates(model, settings, tokens)
    cached = min(tokens, _cached_tokens(branch, model))
    from_cache = cached * rates.hit + (tokens - cached) * rates.miss
    from_transcript = transcript_tokens * model.cost.at(transcript_tokens).input / 1e6
    return from_cache < from_transcript and _image_bytes(branch) <= _MAX_SUMMARY_IMAGE_BYTES


def reached_model(reply: AssistantMessage) -> bool:
    """Whether the provider is known to have read the request, and so to have cached it."""
    return not reply.failed or reply.usage.prompt_tokens > 0


def _cached_tokens(branch: Branch, model: Model) -> int:
    """How much of the last request the provider said that it has cached, unless the context has been edited since."""
    for entry in reversed(branch.entries):
        if isinstance(entry, ContextEditEntry):
            break
        if reply := reply_in(entry):
            return reply.usage.cache_read + reply.usage.cache_write if reply.model == model.id else 0
    return 0


def _image_bytes(branch: Branch) -> int:
    contents = (
        each.content for each in branch.model_messages if not isinstance(each, AssistantMessage | SystemMessage)
    )
    return sum(len(block.data) for content in contents for block in as_blocks(content) if isinstance(block, Image))
