"""Where one session's money and time went, and what fills its context."""

import asyncio
import math
from collections.abc import Sequence

from htpy import Element

from inspan.frontends.client.follower import read_records
from inspan.frontends.shared.formatting import precise_duration
from inspan.frontends.shared.reports.context import context_tables, session_context
from inspan.frontends.shared.reports.cost import cost_tables
from inspan.frontends.web.frames import Part
from inspan.frontends.web.pages.base import parts
from inspan.frontends.web.pages.live import LivePage
from inspan.frontends.web.render.charts import Column, report, stacked_bars
from inspan.frontends.web.render.widgets import empty_state
from inspan.store.projections.context_usage import context_parts
from inspan.store.projections.spending import spending_of
from inspan.store.projections.trace import TurnTiming, trace

_MAX_COLUMNS = 120
_SERIES = ("Model", "Tools", "Waiting", "inspan")


class CostPage(LivePage):
    """`/sessions/ID/cost`."""

    kind = "charts"
    name = "Cost"
    tab = "cost"

    async def read(self) -> None:
        session = self.session
        entries = (await self.shared.tree()).entries.values()
        if not (spending := await asyncio.to_thread(spending_of, entries)):
            self._content = parts(
                empty_state("Nothing was used", "Cost, time and context appear after the first reply.")
            )
            return
        turns = await asyncio.to_thread(trace, await read_records(self.connection, session.state))
        branch = await session.branch(in_thread=True)
        if self.can_act:
            context = await session_context(session)
        else:  # only the gateway knows the size of the window, and it is not asked for a watcher
            context = context_tables(context_parts(branch), None)
        self._content = parts(_time_chart(turns) if turns else None, *map(report, [*cost_tables(spending), *context]))

    def content(self) -> Sequence[Part]:
        return self._content


def _time_chart(turns: list[TurnTiming]) -> Element:
    """A bar for each turn or, in a long session, for each few."""
    size = math.ceil(len(turns) / _MAX_COLUMNS)
    columns = []
    for start in range(0, len(turns), size):
        times = [(turn.model, turn.tools, turn.waiting, turn.harness) for turn in turns[start : start + size]]
        label = f"Turn {start + 1}" if size == 1 else f"Turns {start + 1}–{start + len(times)}"
        columns.append(Column(label, [sum(each) for each in zip(*times, strict=True)]))
    return stacked_bars("Time by turn", _SERIES, columns, precise_duration)
