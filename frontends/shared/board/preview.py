"""The end of a session's transcript, kept up with its log without attaching to it."""

from collections.abc import Callable

from inspan.bus.messages.store import ReadPage, ReadState
from inspan.bus.model.entries import read_entry
from inspan.bus.model.records import Record
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.follower import Follower, start_of_run
from inspan.frontends.shared.transcript.timeline import Timeline
from inspan.store.projections.fold import fold

_ENTRIES = 30


async def follow_preview(connection: Connection, session: str, on_change: Callable[[Timeline], object]) -> None:
    """Calls `on_change` with the timeline at once, and whenever it grows, until this is cancelled."""
    state = await connection.store.ask(ReadState(session))
    timeline = Timeline(state)
    if timeline.earlier:
        page = await connection.store.ask(ReadPage(session, timeline.earlier, _ENTRIES))
        timeline.prepend([read_entry(raw) for raw in page.entries], more=page.more)
    follower = Follower(connection, state, start_of_run(state))
    while True:
        on_change(timeline)
        for item in await follower.next():
            if isinstance(item, Record):
                state = fold(state, item) if item.seq > state.seq else state
                timeline.apply_record(item, state)
            else:
                timeline.apply_progress(item, state)
