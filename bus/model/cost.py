"""What a request cost."""

import msgspec

from inspan.bus.model.conversation import Cost, Usage
from inspan.bus.model.models import Prices


def priced(
    usage: Usage, prices: Prices, *, charged: float | None = None, cache_write_factor: float | None = None
) -> Usage:
    """The usage with its cost. The highest tier that the prompt reaches prices the whole request.

    A long-lived cache is written at `cache_write_factor` times the input rate, not at the listed one.
    """
    rates = prices.at(usage.prompt_tokens)
    parts = (
        usage.input * rates.input / 1e6,
        usage.output * rates.output / 1e6,
        usage.cache_read * rates.cache_read / 1e6,
        usage.cache_write * (cache_write_factor * rates.input if cache_write_factor else rates.cache_write) / 1e6,
    )
    return msgspec.structs.replace(usage, cost=Cost(*parts, total=charged or sum(parts)))
