"""The lines around the editor: queued messages, what the agent is doing, and a dialog's title and keys."""

from collections.abc import Sequence

from inspan.common.text import one_line
from inspan.frontends.shared.view.labels import shown_name
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.shared.view.status import describe_activity, queued_messages
from inspan.frontends.tui.dialogs.base import Dialog
from inspan.frontends.tui.input.keymap import Keymap
from inspan.frontends.tui.render.lines import MARGIN, Line, Span, fit, indent, joined, width_of, wrap

SPIN_MS = 120
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_QUEUED_SHOWN = 4


def rule(width: int, role: str, left: Sequence[Span] = (), right: Sequence[Span] = ()) -> Line:
    """A horizontal line, with text at either end."""
    end = [(" ", ""), *right, (" ─", role)] if right else []
    start = fit([("─ ", role), *left, (" ", "")], width - width_of(end)).spans if left else ()
    return Line((*start, ("─" * (width - width_of((*start, *end))), role), *end))


def border_role(view: SessionView) -> str:
    """The role of the editor's border, which shows how hard the model thinks."""
    return f"level-{view.session.state.thinking or 'off'}" if view.model and view.model.reasoning else "rule"


def activity(view: SessionView, keymap: Keymap, now: int, *, connected: bool) -> list[Span]:
    """What the agent is doing, for the line above the editor."""
    state = view.session.state
    spinner = _SPINNER[now // SPIN_MS % len(_SPINNER)]
    if not connected:
        return [(f"{spinner} The connection to the fleet is lost; reconnecting", "error")]
    if not (doing := describe_activity(view, now)):
        return []
    role = doing[0][1]
    if view.waiting_for:
        return [("◆ ", role), *doing]
    if not state.busy:
        return [("■ ", role), *doing]
    is_stopping = state.run and state.run.aborted_at
    return joined([[(f"{spinner} ", role), *doing], [] if is_stopping else hint(keymap, "app.interrupt", "stops")])


def window_title(view: SessionView) -> str:
    state = view.session.state
    name = view.session.display.title or f"{shown_name(state) or state.config.cwd.rpartition('/')[2]} - inspan"
    mark = "◆ " if state.questions else "● " if state.busy else ""
    return one_line(mark + name, 80)


def queued(view: SessionView, keymap: Keymap, width: int) -> list[Line]:
    """The lines of the messages that wait to be sent."""
    waiting = queued_messages(view, width)
    lines = [[(f"↳ {lane}: ", "accent"), (text, "")] for lane, text in waiting[:_QUEUED_SHOWN]]
    if len(waiting) > _QUEUED_SHOWN:
        lines.append([(f"  and {len(waiting) - _QUEUED_SHOWN} more", "muted")])
    back = hint(keymap, "app.message.dequeue", "takes back")
    return [fit(spans, width - 1, back if spans is lines[-1] else ()) for spans in lines]


def heading(dialog: Dialog, width: int) -> list[Line]:
    """A dialog's title and explanation. A secret answer is drawn here, as dots."""
    about = indent(wrap([(dialog.about, "")], width - 3), MARGIN) if dialog.about else []
    secret = [
        fit([("› ", "accent"), ("•" * len(dialog.text), "") if dialog.text else (dialog.placeholder, "muted")], width)
    ]
    return [rule(width, "accent", [(dialog.title, "bold")]), *about, *(secret if dialog.field == "secret" else [])]


def hints(dialog: Dialog, keymap: Keymap) -> list[Span]:
    return joined(hint(keymap, action, what) for action, what in dialog.keys.items() if what)


def hint(keymap: Keymap, action: str, what: str) -> list[Span]:
    key = keymap.name(action)
    return [(f"{key} {what}", "muted")] if key else []
