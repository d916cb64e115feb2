"""A session's title and totals in plain text, for an export or a listing."""

from collections.abc import Iterator

from inspan.bus.model.state import SessionState
from inspan.common.text import one_line
from inspan.frontends.shared.formatting import local_time

_TITLE_WIDTH = 120


def title_of(state: SessionState) -> str:
    return one_line(state.title or f"Session {state.id}", _TITLE_WIDTH)


def facts_of(state: SessionState) -> Iterator[tuple[str, str]]:
    totals = state.totals
    yield "Folder", state.config.cwd
    if state.model:
        yield "Model", str(state.model)
    yield "Updated", local_time(state.updated)
    yield "Messages", f"{totals.user_messages + totals.assistant_messages:,}"
    yield "Tool calls", f"{totals.tool_calls:,}"
    yield "Tokens", f"{totals.usage.prompt_tokens:,} in, {totals.usage.output:,} out"
    yield "Cost", f"${totals.usage.cost.total:,.2f}"
    yield "Session", state.id
