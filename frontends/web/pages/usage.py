"""What all sessions have cost: by day, model and project, and where the money went."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta

from htpy import Element, div, form, span

from inspan.bus.messages.store_admin import ReadSpending, Spending
from inspan.frontends.shared.formatting import count, dollars, short_path
from inspan.frontends.shared.reports.cost import cost_tables, grouped
from inspan.frontends.shared.reports.table import Row, Table
from inspan.frontends.shared.reports.usage import GROUPINGS, UsageRow, usage_rows
from inspan.frontends.web.frames import Part
from inspan.frontends.web.pages.base import Page, parts
from inspan.frontends.web.protocol import Cursor
from inspan.frontends.web.render.charts import Column, report, stacked_bars
from inspan.frontends.web.render.widgets import choices, empty_state, page_header

_PERIODS = {"7": "7 days", "30": "30 days", "90": "90 days", "365": "Year"}
_SERIES = 4  # the dearest models have a colour each, and the others share one
_ROWS = 12


class UsagePage(Page):
    """`/usage?days=N`."""

    kind = "charts"
    name = "Usage"

    async def enter(self, cursor: Cursor) -> None:
        wanted = self.query.get("days", "")
        self._period = wanted if wanted in _PERIODS else "30"
        days = [date.today() - timedelta(back) for back in reversed(range(int(self._period)))]
        since = round(datetime.combine(days[0], time()).timestamp() * 1000)
        spending = await self.connection.store.ask(ReadSpending(since=since))
        if not spending:
            self._content = parts(empty_state("Nothing was used", "Tokens and cost appear here after the first reply."))
            return
        total = UsageRow.of("total", spending)
        tables = [_ranking(spending, "model", total), _ranking(spending, "project", total), *cost_tables(spending)]
        self._content = parts(_totals(total), _by_day(spending, days, total), *map(report, tables))

    def header(self) -> Sequence[Part]:
        periods = form(".toolbar", data_query=True)[choices("days", _PERIODS.items(), self._period, "Period")]
        return parts(page_header(self.name, span(".spacer"), periods))

    def content(self) -> Sequence[Part]:
        return self._content


def _tokens(row: UsageRow) -> int:
    return row.input + row.output + row.cache_read + row.cache_write


def _measure(total: UsageRow) -> tuple[str, Callable[[UsageRow], float], Callable[[float], str]]:
    """The name of what the bars show, how to get it and how to write it: cost or, if all was free, tokens."""
    if total.cost:
        return "Cost", lambda row: row.cost, dollars
    return "Tokens", _tokens, lambda tokens: count(round(tokens))


def _totals(total: UsageRow) -> Element:
    figures = {
        "Cost": dollars(total.cost),
        "Requests": f"{total.requests:,}",
        "Tokens": count(_tokens(total)),
        "Cache hits": f"{total.cache_hit_rate:.0%}",
    }
    return div(".totals")[(div(".card")[span(".muted")[name], span(".total")[text]] for name, text in figures.items())]


def _by_day(spending: list[Spending], days: list[date], total: UsageRow) -> Element:
    name, size_of, show = _measure(total)
    models = [row.name for row in usage_rows(spending, "model")]
    series = models if len(models) <= _SERIES + 1 else [*models[:_SERIES], "Others"]
    cells = grouped(
        spending, lambda spent: (GROUPINGS["day"](spent), spent.model if spent.model in series else "Others")
    )
    columns = [
        Column(
            f"{day:%b} {day.day}", [size_of(UsageRow.of("", cells.get((day.isoformat(), each), []))) for each in series]
        )
        for day in days
    ]
    return stacked_bars(f"{name} by day", series, columns, show)


def _ranking(spending: list[Spending], grouping: str, total: UsageRow) -> Table:
    _, size_of, _ = _measure(total)
    rows = [
        Row(short_path(row.name), (count(_tokens(row)), dollars(row.cost)), size_of(row) / (size_of(total) or 1))
        for row in usage_rows(spending, grouping)[:_ROWS]
    ]
    return Table(f"By {grouping}", rows)
