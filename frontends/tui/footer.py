"""The two lines at the bottom. `PARTS` lists what is in each corner; on a narrow screen the last ones are left out."""

from collections.abc import Callable, Sequence

from inspan.bus.places import Pinned, Travelling
from inspan.bus.state import SessionState
from inspan.frontends.cli.tables import short_path
from inspan.frontends.tui.figures import count, dollars
from inspan.frontends.tui.lines import Line, Span, fit, joined, width_of
from inspan.frontends.tui.seat import KIND, Seat

Part = Callable[[Seat], list[Span]]
_LONGEST_PATH = 40


def _folder(seat: Seat) -> list[Span]:
    state = seat.session.state
    path = state.folder if isinstance(state.config.place, Pinned) else short_path(state.config.cwd)
    branch = [(f" ({seat.place.branch})", "shell")] if seat.place and seat.place.branch else []
    return [(path if len(path) <= _LONGEST_PATH else f"…{path[-_LONGEST_PATH:]}", "muted"), *branch]


def _name(seat: Seat) -> list[Span]:
    state = seat.session.state
    return [(name, "")] if (name := "not saved" if state.header.ephemeral else state.name) else []


def _model(seat: Seat) -> list[Span]:
    model = seat.session.state.model or seat.model
    return [(f"{model.provider}/", "muted"), (model.id, "")] if model else [("no model: /login", "warning")]


def _thinking(seat: Seat) -> list[Span]:
    return [(seat.session.state.thinking or "off", "accent")] if seat.model and seat.model.reasoning else []


def _context(seat: Seat) -> list[Span]:
    if not seat.model or seat.tokens is None:
        return []
    share = 100 * seat.tokens / max(seat.model.context_window, 1)
    role = "error" if share > 90 else "warning" if share > 70 else "muted"
    return [(f"{share:.{int(0 < share < 10)}f}% of {count(seat.model.context_window)}", role)]


def _cost(seat: Seat) -> list[Span]:
    return [(dollars(cost), "muted")] if (cost := seat.session.state.totals.usage.cost.total) else []


def _tokens(seat: Seat) -> list[Span]:
    used = seat.session.state.totals.usage
    return [(f"↑{count(used.prompt_tokens)} ↓{count(used.output)}", "muted")] if used.context_tokens else []


def _cached(seat: Seat) -> list[Span]:
    used = seat.session.state.totals.usage
    return [(f"{used.cache_read / used.prompt_tokens:.0%} cached", "muted")] if used.cache_read > 0 else []


def _company(seat: Seat) -> list[Span]:
    others = list(seat.session.presence.frontends)
    if KIND in others:
        others.remove(KIND)
    return [(f"with {', '.join(sorted(others))}", "accent")] if others else []


def _host(seat: Seat) -> list[Span]:
    return [(f"on {seat.place.host}", "muted")] if seat.place and not seat.session.state.config.place else []


def _away(seat: Seat) -> list[Span]:
    return [(words, "shell")] if (words := whereabouts(seat.session.state)) else []


def whereabouts(state: SessionState) -> str:
    """Nothing for a session whose tools work in its own folder, with the user's rights."""
    place, sandbox = state.config.place, state.config.sandbox
    words = ["sandboxed" + " with network" * sandbox.network] if sandbox else []
    if isinstance(place, Pinned):
        words.append(f"on {place.host}")
    elif isinstance(place, Travelling):
        host = state.mooring.host if state.mooring else place.label
        words.append(f"in a copy on {host}" if place.label else "in a worktree")
    elif place:
        words.append("in its parent's copy")
    return " ".join(words)


PARTS: list[tuple[list[Part], list[Part]]] = [
    ([_folder, _name], [_model, _thinking]),
    ([_context, _cost, _tokens, _cached], [_away, _company, _host]),
]


def footer(seat: Seat, width: int) -> list[Line]:
    lines = []
    for left, right in PARTS:
        end = _as_many_as_fit([part(seat) for part in right], width * 2 // 3)
        start = _as_many_as_fit([part(seat) for part in left], width - width_of(end) - 5)
        lines.append(fit([("  ", ""), *start], width - 1, end))
    return lines


def _as_many_as_fit(parts: Sequence[list[Span]], width: int) -> list[Span]:
    parts = [part for part in parts if part]
    while len(parts) > 1 and width_of(joined(parts)) > width:
        parts = parts[:-1]
    return joined(parts)
