"""Says in a line what a session is doing."""

from inspan.bus.model.state import Run, SessionState
from inspan.common.json_values import JsonObject
from inspan.common.text import one_line

_WIDTH = 200
_MAIN_ARGUMENTS = ("command", "pattern", "query", "path", "url", "question", "task", "reason")


def describe_call(arguments: JsonObject, width: int = _WIDTH) -> str:
    """A tool call's main arguments, or else all of them, on one line."""
    main = [arguments[name] for name in _MAIN_ARGUMENTS if arguments.get(name)]
    return one_line(" ".join(map(_in_words, main or arguments.values())), width)


def _in_words(value: object) -> str:
    """A value without JSON's punctuation. An object's first field stands for it, as an item's text does for a to-do."""
    items = value if isinstance(value, list) else [value]
    firsts = (next(iter(item.values()), "") if isinstance(item, dict) else item for item in items)
    return ", ".join("…" if isinstance(first, list | dict) else str(first) for first in firsts)


def activity_of(state: SessionState) -> str:
    """What the session is doing, or nothing if it is idle."""
    if state.job:
        activities = ["navigating" if state.job.reason == "move" else "compacting"]
    elif state.run:
        activities = _run_activities(state.run)
    else:
        activities = [f"! {shell.started.command}" for shell in state.shells]
        activities += [f"/{invoked.name}" for invoked in state.invocations]
        activities += [f"waiting for {wait.subject}" for wait in state.waits]
    return one_line("; ".join(activities), _WIDTH)


def _run_activities(run: Run) -> list[str]:
    if run.aborted_at:
        return ["stopping"]
    if run.checking:
        return [f"check {run.checking.command}"]
    if calls := [call for call in run.calls if not call.finished]:
        return [f"{call.asked.name} {describe_call(call.arguments)}" for call in calls]
    if run.stage == "backoff":
        return ["waiting to retry"]
    if run.stage == "closing":
        return ["finishing"]
    return ["thinking" if run.turns else "starting"]
