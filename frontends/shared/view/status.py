"""What stands around a frontend's editor: the agent's activity, the queue, and the facts of the footer."""

from inspan.bus.model.conversation import text_of
from inspan.bus.model.modes import MODES, Mode
from inspan.bus.model.placement import PinnedFolder
from inspan.bus.model.tree_jobs import TreeJob
from inspan.common.text import one_line
from inspan.frontends.shared.formatting import count, dollars, duration, short_path, time_left
from inspan.frontends.shared.spans import Span
from inspan.frontends.shared.typed_prompt import collapse_skill
from inspan.frontends.shared.view.labels import describe_placement, shown_name
from inspan.frontends.shared.view.session_view import SessionView

_LONGEST_PATH = 40
_LONGEST_COMMAND = 80
_MODE_ROLES: dict[Mode, str] = {"plan": "accent", "ask": "success", "accept-edits": "warning", "allow-all": "muted"}
_LANES = {"steer": "steering", "followUp": "follow-up", "aside": "aside"}


def describe_activity(view: SessionView, now: int) -> list[Span]:
    """What the agent is doing or waiting for. Empty if it is idle."""
    state = view.session.state
    run = state.run
    if view.waiting_for:
        return [(view.waiting_for, "warning")]
    if state.waits and not state.busy:
        return [(one_line(f"Waiting for {', '.join(wait.subject for wait in state.waits)}", _LONGEST_COMMAND), "muted")]
    if not state.busy:
        return [("Paused", "warning"), (" · /continue goes on", "muted")] if state.settled.paused else []
    if run and run.aborted_at:
        return [("Stopping", "warning")]
    if run and run.stage == "backoff":
        return [(f"Retry {run.retries} in {time_left(run.retry_at, now)}", "warning")]
    if run and run.checking:
        return [("Checking", "accent"), (f" {one_line(run.checking.command, _LONGEST_COMMAND)}", "muted")]
    if run and run.wakes_at:
        return [("Sleeping", "accent"), (f" for another {time_left(run.wakes_at, now)}", "muted")]
    if state.job or run:
        what = _job(state.job) if state.job else "Working"
        return [(what, "accent"), (f" {duration(now - view.busy_since)}", "muted")]
    return [(" ".join(("Running", *(each.name for each in state.invocations))), "shell")]


def _job(job: TreeJob) -> str:
    if job.reason != "move":
        return "Compacting"
    return "Summarising" if job.summarise else "Going back"


def queued_messages(view: SessionView, width: int) -> list[tuple[str, str]]:
    """The kind and the start of each message that waits to be sent."""
    waiting = []
    for each in view.session.state.queue:
        if each.lane in _LANES:
            typed, _ = collapse_skill(text_of(each.message.content))
            waiting.append((_LANES[each.lane], one_line(typed, width) or "an image"))
    return waiting


def folder(view: SessionView) -> list[Span]:
    state = view.session.state
    path = state.folder if isinstance(state.config.placement, PinnedFolder) else short_path(state.config.cwd)
    branch = [(f" ({view.workspace.branch})", "shell")] if view.workspace and view.workspace.branch else []
    return [(path if len(path) <= _LONGEST_PATH else f"…{path[-_LONGEST_PATH:]}", "muted"), *branch]


def name(view: SessionView) -> list[Span]:
    state = view.session.state
    shown = "not saved" if state.header.ephemeral else shown_name(state)
    return [(shown, "")] if shown else []


def model(view: SessionView) -> list[Span]:
    chosen = view.session.state.model or view.model
    return [(f"{chosen.provider}/", "muted"), (chosen.id, "")] if chosen else [("no model: /login", "warning")]


def thinking(view: SessionView) -> list[Span]:
    return [(view.session.state.thinking or "off", "accent")] if view.model and view.model.reasoning else []


def mode(view: SessionView) -> list[Span]:
    shown = view.coming_mode or view.session.mode
    return [(f"{MODES[shown].label} mode", _MODE_ROLES[shown])]


def context(view: SessionView) -> list[Span]:
    if not view.model or view.tokens is None:
        return []
    share = 100 * view.tokens / max(view.model.context_window, 1)
    role = "error" if share > 90 else "warning" if share > 70 else "muted"
    return [(f"{share:.{int(0 < share < 10)}f}% of {count(view.model.context_window)}", role)]


def cost(view: SessionView) -> list[Span]:
    total = view.session.state.totals.usage.cost.total
    return [(dollars(total), "muted")] if total else []


def tokens(view: SessionView) -> list[Span]:
    used = view.session.state.totals.usage
    return [(f"↑{count(used.prompt_tokens)} ↓{count(used.output)}", "muted")] if used.context_tokens else []


def cached(view: SessionView) -> list[Span]:
    used = view.session.state.totals.usage
    return [(f"{used.cache_read / used.prompt_tokens:.0%} cached", "muted")] if used.cache_read > 0 else []


def other_frontends(view: SessionView) -> list[Span]:
    others = list(view.session.presence.frontends)
    if view.frontend in others:
        others.remove(view.frontend)
    return [(f"with {', '.join(sorted(others))}", "accent")] if others else []


def machine(view: SessionView) -> list[Span]:
    return (
        [(f"on {view.workspace.machine}", "muted")]
        if view.workspace and not view.session.state.config.placement
        else []
    )


def placement(view: SessionView) -> list[Span]:
    words = describe_placement(view.session.state)
    return [(words, "shell")] if words else []
