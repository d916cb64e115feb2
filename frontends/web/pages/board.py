"""The board: the tasks of every project, with what needs the user first."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from htpy import div, h2, span

from inspan.bus.model.tasks import Task
from inspan.frontends.shared.board.labels import count_label
from inspan.frontends.shared.formatting import ago
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.pages.base import parts
from inspan.frontends.web.pages.task_actions import TaskActions
from inspan.frontends.web.render.tasks import task_row
from inspan.frontends.web.render.text import spans
from inspan.frontends.web.render.widgets import empty_state, icon, link_button, page_header

_CACHED_ROWS = 2000


class BoardPage(TaskActions):
    """`/`."""

    kind = "board"
    name = "Board"

    def header(self) -> Sequence[Part]:
        def render() -> list[Part]:
            counts = count_label(task for section in feed.sections for task in section.tasks)
            new = self.can_act and link_button([icon("plus"), "New"], "/new", "button primary wide-only")
            return parts(page_header(self.name, span(".place")[spans(counts)], new))

        feed = self.services.feed
        return feed.rendered(("board header", self.can_act), render)

    def content(self) -> Sequence[Part]:
        return self.services.feed.rendered(("board", self.can_act), self._sections)

    def _sections(self) -> list[Part]:
        sections = self.services.feed.sections
        if not sections:
            text = "Each session and task appears here as it starts, from this page or from a terminal."
            start = self.can_act and link_button("Start a session", "/new", "button primary")
            return [part("empty", empty_state("Nothing has been started yet", text, start))]
        groups = Counter(task.group for section in sections for task in section.tasks if task.is_open)
        made = []
        for title, tasks in sections:
            made.append(part(title, div(".section")[h2[title], span(".muted")[len(tasks)]]))
            made += (
                _row(
                    task, bool(task.group) and task.is_open and groups[task.group] > 1, self.can_act, ago(task.updated)
                )
                for task in tasks
            )
        return made


@lru_cache(maxsize=_CACHED_ROWS)
def _row(task: Task, has_alternatives: bool, can_act: bool, _age: str) -> Part:
    """A row is rendered again only when its task has changed, or the age that it shows."""
    return part(task.id, task_row(task, has_alternatives=has_alternatives, can_act=can_act))
