"""The two lines at the bottom. `PARTS` lists what is in each corner; on a narrow screen the last ones are left out."""

from collections.abc import Callable, Sequence

from inspan.frontends.shared.view import status
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.render.lines import Line, Span, fit, joined, width_of

Part = Callable[[SessionView], list[Span]]


PARTS: list[tuple[list[Part], list[Part]]] = [
    ([status.folder, status.name], [status.model, status.thinking]),
    (
        [status.context, status.cost, status.tokens, status.cached],
        [status.mode, status.placement, status.other_frontends, status.machine],
    ),
]


def footer(view: SessionView, width: int) -> list[Line]:
    lines = []
    for left, right in PARTS:
        end = _as_many_as_fit([part(view) for part in right], width * 2 // 3)
        start = _as_many_as_fit([part(view) for part in left], width - width_of(end) - 5)
        lines.append(fit([("  ", ""), *start], width - 1, end))
    return lines


def _as_many_as_fit(parts: Sequence[list[Span]], width: int) -> list[Span]:
    parts = [part for part in parts if part]
    while len(parts) > 1 and width_of(joined(parts)) > width:
        parts = parts[:-1]
    return joined(parts)
