"""What a frontend needs in order to show a session's extensions and resources. All of it is data.

    session.catalog           commands, shortcuts, themes, and whether trust must be asked for; see `on_catalog`
    session.display           status lines, widgets and a title; see `on_display`
    session.opened.warnings   what was wrong with what was loaded; later ones are `Notified` records
    session.state.questions   the open questions: attach with `answers=True`, and close a dialog when its own leaves
    view_of(entry)            how an extension wants an entry or a tool result drawn

A slash command needs nothing special: `Submit` its text. Only shortcuts need `invoke`.
"""

import os
from typing import Literal

from inspan.bus.messages import commands
from inspan.bus.model.conversation import View
from inspan.bus.model.entries import Entry, MessageEntry
from inspan.bus.model.resources import Resources
from inspan.frontends.client.actions import save_setting
from inspan.frontends.client.session import Session
from inspan.runtime.project_trust import remember_trust


async def answer(session: Session, question: str, value: str | bool | None) -> None:
    """Answers a question, or dismisses it with None. Raises InspanError if another frontend was quicker."""
    await session.do(commands.AnswerQuestion(question, value))


async def invoke(session: Session, name: str, arguments: str = "", *, detach: bool = False) -> None:
    """Runs an extension's command by its name, or a shortcut by its key."""
    await session.do(commands.Invoke(name, arguments, detach))


async def reload(session: Session) -> None:
    await session.do(commands.Reload(reload=True))


def switch_state(session: Session, name: str) -> Literal["on", "off", "this session"]:
    """Whether the user's settings have a bundled extension on, or else only this session has it."""
    from inspan.runtime.packages import is_switched_on
    from inspan.runtime.settings_files import read_settings

    agent_dir = session.connection.agent_dir
    if is_switched_on(name, read_settings(agent_dir), has_servers=(agent_dir.path / "mcp.json").exists()):
        return "on"
    return "this session" if name in session.catalog.extensions else "off"


async def switch(session: Session, name: str, *, on: bool) -> str | None:
    """Switches a bundled extension on or off in the user's settings. Returns why this session keeps it, if it does."""
    from inspan.runtime.packages import with_switch
    from inspan.runtime.settings_files import read_settings

    listed = read_settings(session.connection.agent_dir).extensions
    await save_setting(session, "extensions", with_switch(listed, name, on=on))
    if on or name not in session.catalog.extensions:
        return None
    if session.state.has_work:
        return f"This session keeps {name} while it is at work; switch it off again afterwards."
    await Session.open(session.connection, session.id, commands.ConfigChange(drop_extensions=(name,)))
    await reload(session)
    is_kept = name in session.catalog.extensions
    return f"This session keeps {name}, for its mode or by the project's settings." if is_kept else None


async def decide_trust(session: Session, trusted: bool, scope: Literal["folder", "parent", "session"]) -> None:
    """Answers `catalog.undecided`, or changes an earlier answer. What follows from it is loaded at once."""
    config = session.state.config
    if scope != "session":
        folder = config.cwd if scope == "folder" else os.path.dirname(config.cwd)
        remember_trust(session.connection.agent_dir, config.cwd, None)
        remember_trust(session.connection.agent_dir, folder, trusted)
    if scope == "session" or config.resources.trust is not None:
        await Session.open(session.connection, session.id, commands.ConfigChange(resources=Resources(trust=trusted)))
    await session.do(commands.Reload())


def view_of(entry: Entry) -> View | None:
    """How an extension wants an entry drawn. A terminal must still strip its text of control codes."""
    view: View | None = getattr(entry.message if isinstance(entry, MessageEntry) else entry, "view", None)
    return view
