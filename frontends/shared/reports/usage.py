"""Tokens and cost, added up by day, model or project."""

from collections.abc import Callable
from datetime import date

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.store_admin import Spending
from inspan.frontends.shared.reports.cost import grouped, total_usage

GROUPINGS: dict[str, Callable[[Spending], str]] = {
    "day": lambda spent: date.fromtimestamp(spent.at / 1000).isoformat(),
    "model": lambda spent: spent.model,
    "project": lambda spent: spent.cwd,
}


class UsageRow(JsonStruct, frozen=True):
    """The tokens and cost of one day, model or project."""

    name: str
    requests: int
    input: int
    output: int
    cache_read: int
    cache_write: int
    cache_hit_rate: float  # the share of all prompt tokens that were read from a cache
    cost: float

    @classmethod
    def of(cls, name: str, spending: list[Spending]) -> "UsageRow":
        used = total_usage(spending)
        return cls(
            name=name,
            requests=sum(spent.requests for spent in spending),
            input=used.input,
            output=used.output,
            cache_read=used.cache_read,
            cache_write=used.cache_write,
            cache_hit_rate=used.cache_read / (used.prompt_tokens or 1),
            cost=round(used.cost.total, 8),
        )


def usage_rows(spending: list[Spending], grouping: str) -> list[UsageRow]:
    """One row for each group: days in order, and otherwise the most expensive first."""
    groups = grouped(spending, GROUPINGS[grouping])
    sums = [UsageRow.of(name, groups[name]) for name in sorted(groups)]
    return sums if grouping == "day" else sorted(sums, key=lambda row: -row.cost)
