"""What it costs to send a token of context again, with and without the provider's cache."""

from typing import NamedTuple

from inspan.bus.model.models import Model
from inspan.bus.model.settings import Settings

_LONG_WRITE_FACTOR = 2  # of the input price; the least that a provider who bills writes asks for a long lifetime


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
