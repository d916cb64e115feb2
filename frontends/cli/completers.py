"""What Tab offers for an argument that is a session or a file."""

import os
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:  # every command imports this module, so all else is imported only on a Tab
    from click.shell_completion import CompletionItem

_SESSIONS_READ = 200
_TIMEOUT_SECONDS = 0.5


def _recent_sessions(typed: str, agent_dir: str | None) -> "list[CompletionItem]":
    """Asks the store directly, as a `Connection` would start a fleet, and wait for one that is stuck."""
    from click.shell_completion import CompletionItem

    from inspan.bus.messages.store import ListSessions
    from inspan.bus.model.state import SessionState
    from inspan.bus.transport.loop import SmallLoop
    from inspan.bus.transport.sockets import Link, Routes
    from inspan.common.agent_dir import AgentDir
    from inspan.common.errors import InspanError
    from inspan.common.ids import short_id
    from inspan.common.text import one_line
    from inspan.runtime import fleet_control

    async def ask() -> list[SessionState]:
        store = Link(loop, folder.endpoint("store"), Routes())
        loop.call_later(_TIMEOUT_SECONDS, lambda: store.abandon(InspanError("The store does not answer.")))
        return await store.ask(ListSessions(limit=_SESSIONS_READ))

    folder = AgentDir(agent_dir)
    loop = SmallLoop()
    try:
        states = loop.run(ask()) if "INSPAN_JOIN" not in os.environ and fleet_control.is_running(folder) else []
    except (InspanError, OSError):
        return []
    return [
        CompletionItem(short_id(state.id), help=one_line(state.title, 60))
        for state in states
        if short_id(state.id).startswith(typed)
    ]


def complete_session(ctx: click.Context, param: click.Parameter, typed: str) -> "list[CompletionItem]":
    return complete_path(ctx, param, typed) if "/" in typed else _recent_sessions(typed, ctx.params.get("agent_dir"))


def complete_path(ctx: click.Context, param: click.Parameter, typed: str) -> "list[CompletionItem]":
    return click.Path().shell_complete(ctx, param, typed)
