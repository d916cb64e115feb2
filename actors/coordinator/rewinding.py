"""Asks a session's executor to take its files from where the session stands to another place in the tree."""

from inspan.actors.coordinator.site import Site
from inspan.bus.caller import Caller
from inspan.bus.entries import read_entry, reply_in
from inspan.bus.queries import ReadAbandoned
from inspan.bus.rewinding import Restoration, Route, Turn
from inspan.bus.sockets import Link
from inspan.bus.state import SessionState
from inspan.bus.tools import Restore


async def restore(
    store: Link,
    site: Site,
    state: SessionState,
    caller: Caller,
    leaf: str | None,
    undoes: Turn | None,
    as_turn: Turn | None = None,
) -> Restoration:
    """Without `as_turn` it is a preview. With `undoes`, only what that rewind did is taken back."""

    async def turns_only_on(path: str | None, other: str | None) -> tuple[Turn, ...]:
        entries = map(read_entry, await store.ask(ReadAbandoned(state.id, path, other)))
        replies = ((entry.id, reply_in(entry)) for entry in entries)
        return tuple(Turn(entry, reply.timestamp) for entry, reply in replies if reply and reply.tool_calls)

    if undoes:
        route = Route((undoes,))
    else:
        route = Route(await turns_only_on(state.leaf, leaf), await turns_only_on(leaf, state.leaf))
    return await site.ask(Restore(site.workspace(caller), route, as_turn))
