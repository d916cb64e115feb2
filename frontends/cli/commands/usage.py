"""`inspan usage`."""

import math

import click
from msgspec.structs import replace

from inspan.bus.messages.store import ReadState
from inspan.bus.messages.store_admin import ReadSpending, Spending
from inspan.bus.model.conversation import lines_of
from inspan.frontends.cli.completers import complete_session
from inspan.frontends.cli.index_queries import ask_index, filter_options
from inspan.frontends.cli.tables import json_flag, show_json, show_table
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.locate import find
from inspan.frontends.shared.blocking import connected, show
from inspan.frontends.shared.formatting import short_path
from inspan.frontends.shared.reports.cost import (
    MISSES_LISTED,
    CostBreakdown,
    cost_tables,
    session_spending,
)
from inspan.frontends.shared.reports.table import as_view
from inspan.frontends.shared.reports.usage import GROUPINGS, UsageRow, usage_rows

_HEADINGS = ("REQUESTS", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "HIT RATE", "COST")


@click.command()
@click.option("--by", type=click.Choice(list(GROUPINGS)), multiple=True, help="Only this table.")
@click.option("--session", shell_complete=complete_session, metavar="SESSION", help="Only this one, with every miss.")
@filter_options
@json_flag
def usage(
    by: tuple[str, ...], session: str | None, project: str | None, since: int | None, until: int | None, as_json: bool
) -> None:
    """Show tokens and cost by day, model and project, and where the money went. What a fork copied counts once.

    \b
      inspan usage --since 7d --by model
      inspan usage --session 3f9a
      inspan usage --project . --json
    """

    async def read(connection: Connection) -> list[Spending]:
        if session is None:
            return await ask_index(connection, ReadSpending(project, since, until))
        state = await connection.store.ask(ReadState(await find(connection, session)))
        requests = await session_spending(connection.store, state.id)
        wanted = (spent for spent in requests if (since or 0) <= spent.at < (until or math.inf))
        return [replace(spent, cwd=state.config.cwd) for spent in wanted]

    if session is not None and project:
        raise click.UsageError("Give --session or --project, not both.")
    spending = connected(read)
    tables = {grouping: usage_rows(spending, grouping) for grouping in by or GROUPINGS}
    total = UsageRow.of("total", spending)
    if as_json:
        show_json(tables | {"total": total, "breakdown": CostBreakdown.of(spending)})
        return
    if spending:
        for index, (grouping, sums) in enumerate(tables.items()):
            if index:
                show("")
            rows = [_cells(row) for row in (sums if index else [*sums, total])]
            show_table((grouping.upper(), *_HEADINGS), rows, right=_HEADINGS)
    if not (by and spending):
        report = cost_tables(spending, len(spending) if session else MISSES_LISTED)
        lines = [line.rstrip() for line in lines_of(as_view(report))]
        show("\n".join(["", *lines] if spending else lines))


def _cells(row: UsageRow) -> tuple[str, ...]:
    counts = row.requests, row.input, row.output, row.cache_read, row.cache_write
    cost = f"${row.cost:,.2f}" if row.cost >= 0.01 or not row.cost else f"${row.cost:.4f}"
    return short_path(row.name), *(f"{count:,}" for count in counts), f"{row.cache_hit_rate:.0%}", cost
