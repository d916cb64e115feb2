"""The board's sections. Within one, tasks keep the order in which they were started, so rows do not jump about."""

from collections.abc import Iterable
from typing import NamedTuple

from inspan.bus.model.tasks import Task, TaskState

_TITLES: dict[TaskState, str] = {
    "needs you": "Needs you",
    "failed": "Failed",
    "ready to review": "Ready to review",
    "paused": "Paused",
    "working": "Working",
    "queued": "Queued",
    "applied": "Done",
    "discarded": "Done",
    "idle": "Done",
}


class Section(NamedTuple):
    """A heading of the board, and the tasks under it."""

    title: str
    tasks: list[Task]


def sections_of(tasks: Iterable[Task], here: str) -> list[Section]:
    """The sections that have any task, the most urgent first. Each starts with the tasks of the folder `here`."""
    found: dict[str, list[Task]] = {title: [] for title in _TITLES.values()}
    for task in sorted(tasks, key=lambda task: (task.cwd != here, task.id)):  # an id starts with its time
        found[_TITLES[task.state]].append(task)
    return [Section(title, listed) for title, listed in found.items() if listed]


def is_done(task: Task) -> bool:
    return _TITLES[task.state] == "Done"


def search_text(task: Task) -> str:
    """What a filter looks through."""
    return f"{task.title} {task.state} {task.cwd} {task.model or ''} {task.host or ''} {task.id}"
