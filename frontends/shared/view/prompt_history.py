"""The prompts of earlier sessions. They are read from the logs, so deleting a session also takes its prompts away."""

from collections.abc import AsyncIterator

from inspan.bus.messages.store import ListSessions
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.rewind import prompts_of
from inspan.frontends.shared.typed_prompt import collapse_skill

_SESSIONS = 100
_PROMPTS_A_SESSION = 50


async def earlier_prompts(connection: Connection, cwd: str) -> AsyncIterator[list[str]]:
    """The prompts of each of a folder's sessions. The latest come first."""
    for state in await connection.store.ask(ListSessions(cwd, limit=_SESSIONS, children=False)):
        found = await prompts_of(connection, state, _PROMPTS_A_SESSION)
        yield [collapse_skill(text)[0] for _, text in found if text.strip()]
