"""The editor of a session, and what stands around it: questions, widgets, the queue and the status."""

from htpy import Element, Node, a, button, div, form, input, label, li, p, span, textarea, ul

from inspan.common.ids import now_ms
from inspan.common.text import printable
from inspan.frontends.shared.board.labels import check_label, headline, size_label
from inspan.frontends.shared.spans import joined
from inspan.frontends.shared.transcript.tool_bodies import MAX_LINES
from inspan.frontends.shared.view import status
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.render.questions import question_form
from inspan.frontends.web.render.tasks import task_buttons
from inspan.frontends.web.render.text import extension_view, one_liner, spans
from inspan.frontends.web.render.widgets import action_button, callout, icon, link_button, session_address
from inspan.store.projections.tasks import task_of

_QUEUED_WIDTH = 200


def editor(draft: str, placeholder: str, *controls: Node, completes: bool, **attributes: str | int | bool) -> Element:
    """A message's text and images, above a row of controls. static/editor.js gives it its keys."""
    field = textarea(
        name="text",
        placeholder=placeholder,
        aria_label="Message",
        aria_controls=completes and "suggestions",
        data_draft=draft,
        data_focuses=True,
        data_key="i",
        **attributes,
    )
    picker = input(".visually-hidden", type="file", accept="image/*", multiple=True, aria_label="Attach images")
    return div(".editor")[
        completes and ul("#suggestions.suggestions", role="listbox", aria_label="Suggestions", data_own=True),
        div(".attachments", data_own=True),
        field,
        div(".controls")[label(".button.quiet", title="Attach images")[icon("image"), picker], controls],
    ]


def session_dock(view: SessionView, problem: str | None, *, can_act: bool, above: Element | None) -> list[Part]:
    """All that is under a transcript. `above` is a question of the page's own."""
    state = view.session.state
    asked = state.questions[0].question if state.questions else None
    elements = {
        "problem": callout(problem, "error") if problem else None,
        "widgets-above": _widgets(view, "aboveEditor"),
        "own-question": above,
        "question": question_form(asked, state.id, state.folder, can_act=can_act, above_editor=True) if asked else None,
        "queue": _queue(view, can_act),
        "activity": _activity(view, can_act),
        "editor": _composer(view) if can_act else p(".watching")["You are watching. This device can change nothing."],
        "widgets-below": _widgets(view, "belowEditor"),
        "status": _status(view, can_act),
    }
    return [part(key, element) for key, element in elements.items() if element]


def _composer(view: SessionView) -> Element:
    state = view.session.state
    commands = button(".button.quiet", type="button", data_types="/", aria_label="Commands", title="Commands")
    model = state.model or view.model
    name: Node = [span[model.id if model else "No model"], spans(status.thinking(view))]
    stop = action_button(icon("stop"), "stop", style="button stop", aria_label="Stop", title="Stop (Esc)")
    follow_up = button(".button", name="lane", value="followUp", title="Send once the agent is done (Alt+Enter)")
    send_label = "Steer" if state.run else "Send"
    send = button(".button.primary", name="lane", value="steer", aria_label=send_label, title=f"{send_label} (Enter)")
    controls = [
        commands[icon("slash")],
        link_button(name, session_address(state.id, "model"), "button quiet model", title="Model and thinking level"),
        span(".spacer"),
        span(".sending")[state.busy and stop, bool(state.run) and follow_up["Follow up"]],
        send[icon("send")],
    ]
    placeholder = "Steer the agent" if state.run else "Message the agent"
    if state.questions and (asked := state.questions[0].question).free_text:
        placeholder = asked.text or placeholder
    return form(data_action="send", data_outbox=True, novalidate=True)[
        editor(state.id, placeholder, controls, completes=True, rows=1, required=True)
    ]


def _activity(view: SessionView, can_act: bool) -> Element:
    state = view.session.state
    if state.questions:
        waiting = len(state.questions) - 1
        return div(".activity", role="status")[bool(waiting) and span(".muted")[f"{waiting} more to answer"]]
    doing = status.describe_activity(view, now_ms())
    if state.busy:
        timer = span(aria_hidden="true")[spans(doing[1:])]  # or it would be read out each second
        return div(".activity", role="status")[span(".dot.running"), spans(doing[:1]), timer]
    task = task_of(state)
    if task.state not in ("paused", "failed", "ready to review"):
        return div(".activity", role="status")
    is_ready = task.state == "ready to review"
    summary = spans(joined([size_label(task.changes, with_files=True), check_label(task.check)]))
    return div(".activity", role="status")[
        span(".headline")[summary if is_ready else one_liner(*headline(task))],
        can_act and task_buttons(task, ["resume"]),
        task.own_workspace and link_button("Review", session_address(task.id, "changes")),
    ]


def _queue(view: SessionView, can_act: bool) -> Element | None:
    if not (waiting := status.queued_messages(view, _QUEUED_WIDTH)):
        return None
    items = (li[span(".accent")[lane], span[text]] for lane, text in waiting)
    take_back = can_act and action_button("Take back", "dequeue", style="button quiet")
    return div(".queue")[ul(aria_label="Queued messages")[items], take_back]


def _widgets(view: SessionView, placement: str) -> Element | None:
    widgets = [each for each in view.session.display.widgets.values() if each.placement == placement and each.view]
    views = [extension_view(widget.view[:MAX_LINES]) for widget in widgets]
    return div(".widgets", tabindex="0", role="group", aria_label="Extensions")[views] if views else None


def _status(view: SessionView, can_act: bool) -> Element:
    """The extensions' status and keys, and the figures of the terminal's footer. A key is a button here."""
    session = view.session
    figures = joined([status.context(view), status.cost(view), status.cached(view)])
    mode = spans(status.mode(view))
    shortcuts = (
        action_button(printable(each.description or each.key), "shortcut", {"key": each.key}, style="chip")
        for each in session.catalog.shortcuts
    )
    return div(".status")[
        [span(".chip.shell")[printable(text)] for text in session.display.statuses.values()],
        can_act and shortcuts,
        span(".spacer"),
        span[spans(status.other_frontends(view))],
        a(href=session_address(session.id, "mode"))[mode] if can_act else span[mode],
        bool(figures) and a(href=session_address(session.id, "cost"))[spans(figures)],
    ]
