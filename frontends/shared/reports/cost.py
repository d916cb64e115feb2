"""`/cost` and `inspan usage`: where the money went, each miss of the provider's cache, and what pruning saved."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.store_admin import CacheMiss, MissCause, Purpose, Spending
from inspan.bus.model.conversation import Cost, Usage
from inspan.bus.model.entries import read_entry
from inspan.bus.transport.sockets import Link
from inspan.common.text import pluralise
from inspan.frontends.client.transfer import read_entries
from inspan.frontends.shared.formatting import count, dollars, duration
from inspan.frontends.shared.reports.table import Row, Table
from inspan.store.projections.spending import spending_of

T = TypeVar("T")
K = TypeVar("K")
MISSES_LISTED = 12
_SMALLEST_SHOWN = 0.0005
_PURPOSES: dict[Purpose, str] = {
    "reply": "Replies",
    "summary": "Summaries",
    "refresh": "Cache refreshes",
    "child": "Subagents",
    "extension": "Extensions",
}
_CAUSES: dict[MissCause, str] = {
    "pause": "The cache expired",
    "model": "Another model",
    "compaction": "Compaction",
    "pruning": "Pruning",
    "tools": "The tools changed",
    "instructions": "The instructions changed",
    "thinking": "Another thinking level",
    "context_edit": "A message was edited",
    "branch": "Another branch",
    "unknown": "No cause in the log",
}


class CostBreakdown(JsonStruct, frozen=True, omit_defaults=False):
    """The figures of a cost report, for programs. The misses are part of the input and the cache writes."""

    cost: Cost
    by_purpose: dict[Purpose, float]
    misses: list[CacheMiss]
    saved_by_pruning: float

    @classmethod
    def of(cls, spending: list[Spending]) -> "CostBreakdown":
        purposes = grouped(spending, lambda spent: spent.purpose)
        return cls(
            total_usage(spending).cost,
            {purpose: total_usage(group).cost.total for purpose, group in purposes.items()},
            sorted((spent.miss for spent in spending if spent.miss), key=lambda miss: miss.at),
            sum(spent.saved for spent in spending),
        )


async def session_spending(store: Link, session: str) -> list[Spending]:
    """What each request of a session cost, on every branch and with its subagents."""
    return spending_of(map(read_entry, await read_entries(store, session)))


def cost_tables(spending: list[Spending], misses_listed: int = MISSES_LISTED) -> list[Table]:
    """The report. If there are more misses than it lists, it lists the dearest, and adds up all of them by cause."""
    if not spending:
        return [Table("Nothing was used.")]
    breakdown = CostBreakdown.of(spending)
    tables = [_by_token_kind(spending)]
    if len(breakdown.by_purpose) > 1:
        tables.append(_by_purpose(spending))
    if len(breakdown.misses) > misses_listed:
        tables.append(_by_cause(breakdown.misses))
    if breakdown.misses:
        tables.append(_each_miss(breakdown.misses, misses_listed))
    saved = breakdown.saved_by_pruning
    if saved >= _SMALLEST_SHOWN:
        tables.append(Table(f"Pruning saved about {dollars(saved)}, after the cache writes that it caused."))
    elif saved <= -_SMALLEST_SHOWN:
        tables.append(Table(f"Pruning has cost about {dollars(-saved)} so far, which later turns earn back."))
    return tables


def total_usage(spending: Iterable[Spending]) -> Usage:
    return sum((spent.usage for spent in spending), Usage())


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _by_token_kind(spending: list[Spending]) -> Table:
    usage = total_usage(spending)
    cost = usage.cost
    parts = [
        ("Output", count(usage.output), cost.output),
        ("Cache reads", count(usage.cache_read), cost.cache_read),
        ("Cache writes", count(usage.cache_write), cost.cache_write),
        ("Uncached input", count(usage.input), cost.input),
    ]
    # Some providers report what they charged, which need not be what the listed prices give.
    rest = cost.total - sum(amount for _, _, amount in parts)
    if abs(rest) >= _SMALLEST_SHOWN:
        parts.append(("Other charges" if rest > 0 else "Discounts", "", abs(rest)))
    rows = [Row(label, (tokens, dollars(amount)), _share(amount, cost.total)) for label, tokens, amount in parts]
    return Table(f"Cost: {dollars(cost.total)} for {pluralise(_requests(spending), 'request')}", rows)


def _by_purpose(spending: list[Spending]) -> Table:
    total = total_usage(spending).cost.total
    groups = grouped(spending, lambda spent: spent.purpose)
    rows = []
    for purpose, label in _PURPOSES.items():
        if group := groups.get(purpose):
            amount = total_usage(group).cost.total
            rows.append(Row(label, (f"{_requests(group):,}", dollars(amount)), _share(amount, total)))
    return Table("By kind of request", rows)


def _by_cause(misses: list[CacheMiss]) -> Table:
    total = _cost_of(misses)
    groups = sorted(grouped(misses, lambda miss: miss.cause).values(), key=_cost_of, reverse=True)
    rows = [
        Row(_CAUSES[group[0].cause], (f"{len(group):,}", dollars(_cost_of(group))), _share(_cost_of(group), total))
        for group in groups
    ]
    return Table(f"Cache misses by cause: {dollars(total)} of the cost", rows)


def _each_miss(misses: list[CacheMiss], most: int) -> Table:
    dearest = sorted(misses, key=lambda miss: miss.cost, reverse=True)[:most]
    rows = []
    for miss in sorted(dearest, key=lambda miss: miss.at):
        when = time.strftime("%b %d %H:%M", time.localtime(miss.at / 1000))
        cause = _CAUSES[miss.cause] + (f" in a pause of {duration(miss.idle_ms)}" if miss.cause == "pause" else "")
        rows.append(Row(when, (count(miss.tokens), dollars(miss.cost)), note=cause))
    if len(rows) < len(misses):
        return Table(f"The {len(rows)} dearest of {len(misses):,} misses", rows)
    return Table(f"Cache misses: {dollars(_cost_of(misses))} of the cost", rows)


def _requests(spending: list[Spending]) -> int:
    return sum(spent.requests for spent in spending)


def _cost_of(misses: list[CacheMiss]) -> float:
    return sum(miss.cost for miss in misses)


def _share(amount: float, total: float) -> float:
    return min(1, amount / total) if total > 0 else 0
