"""Finds, imports, forks or makes the session that a command names."""

import os
import re

from msgspec import Struct

from inspan.bus.messages.store import FindSession, ListSessions
from inspan.bus.model.bundled import BUNDLED
from inspan.bus.model.config import Config
from inspan.bus.model.records import Created
from inspan.common.errors import InspanError
from inspan.common.ids import SESSION_ID, iso_time, new_session_id, now_ms
from inspan.frontends.client.connection import Connection


class SessionTarget(Struct, frozen=True):
    """Which session to open. With nothing but `cwd`, a new session."""

    cwd: str
    latest: bool = False  # the folder's latest session, if it has one
    session: str | None = None  # an id, a part of one, a name, or the path of a session file
    session_id: str | None = None  # exactly this id, created if need be
    fork: str | None = None  # a copy of this session
    ephemeral: bool = False


async def locate(connection: Connection, target: SessionTarget) -> str | Created:
    """The id of a session that exists, or the header to make it with if it does not."""
    if target.session_id is not None and not re.fullmatch(SESSION_ID, target.session_id):
        raise InspanError("A session id has up to 128 letters, digits and `._-`, and a letter or digit at each end.")
    source = target.fork if target.fork is not None else target.session
    if target.latest:
        source = await latest_in(connection, target.cwd)
    if source is None:
        return new_header(Config(target.cwd), target.session_id, ephemeral=target.ephemeral)
    if target.fork is None and not target.ephemeral:
        return await find(connection, source)
    return await _copy(connection, source, target)


async def latest_in(connection: Connection, cwd: str, *, only_to_read: bool = False) -> str | None:
    """The folder's latest session. A background task is taken only if the user has no session of their own there.

    A tool's command never gets the session that called it, unless it is `only_to_read`. Nor does it get another that
    is busy, which may be waiting for that one in turn.
    """
    calling = None if only_to_read else calling_session(connection)
    folder = None if connection.is_remote else cwd
    wanted = ListSessions(folder, limit=None if calling else 1, children=False, background_last=True)
    for state in await connection.store.ask(wanted):
        if not calling or not (state.busy or state.id == calling):
            return state.id
    return None


def calling_session(connection: Connection) -> str | None:
    """The id of the session whose tool is running this program, if one is."""
    variables = os.environ if connection.is_remote else connection.caller.variables
    return variables.get("INSPAN_SESSION_ID")


def new_header(
    config: Config,
    session: str | None = None,
    parent: str | None = None,
    *,
    ephemeral: bool = False,
    background: bool = False,
) -> Created:
    return Created(session or new_session_id(), iso_time(now_ms()), config, parent, ephemeral, background=background)


async def find(connection: Connection, handle: str) -> str:
    """The id of the session with this id, name or file. A session file is imported first."""
    if not is_path(handle):
        return await connection.store.ask(FindSession(handle))
    from inspan.frontends.client.transfer import import_file

    return await import_file(connection.store, handle)


def resource_path(given: str, *, bundled: bool = False) -> str:
    """The absolute path of a resource that must exist. With `bundled`, a bundled extension's name is kept."""
    if bundled and given in BUNDLED:
        return given
    if not os.path.exists(path := os.path.abspath(os.path.expanduser(given))):
        others = f", or one of {', '.join(BUNDLED)}" if bundled else ""
        raise InspanError(f"There is no {given}; give the path of a file or a folder{others}.")
    return path


def is_path(handle: str) -> bool:
    return handle.lower().endswith(".jsonl") or (os.sep in handle and os.path.exists(handle))


async def _copy(connection: Connection, source: str, target: SessionTarget) -> str:
    from inspan.bus.messages.store_admin import Fork
    from inspan.frontends.client.transfer import import_file

    new = target.session_id or new_session_id()
    cwd = None if target.fork is None else target.cwd
    if is_path(source):
        return await import_file(connection.store, source, fork_as=new, cwd=cwd, ephemeral=target.ephemeral)
    original = await find(connection, source)
    await connection.store.ask(Fork(original, new, whole=True, cwd=cwd, ephemeral=target.ephemeral))
    return new
