"""The outcomes of one `--best-of`, side by side."""

from collections.abc import Sequence

from htpy import Element, div, h2, section, span

from inspan.bus.model.tasks import Task
from inspan.common.errors import InspanError
from inspan.common.text import printable
from inspan.frontends.client.tasks.best_of import candidates
from inspan.frontends.shared.board.actions import allowed_actions
from inspan.frontends.shared.board.labels import headline, size_label
from inspan.frontends.shared.board.review import ReviewContent, file_size, read_review, rows_of
from inspan.frontends.shared.formatting import dollars
from inspan.frontends.shared.spans import joined
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.pages.base import parts
from inspan.frontends.web.pages.task_actions import TaskActions
from inspan.frontends.web.protocol import Cursor, Reply
from inspan.frontends.web.render.diffs import file_preview
from inspan.frontends.web.render.tasks import check_result, state_badge
from inspan.frontends.web.render.text import markdown, spans
from inspan.frontends.web.render.widgets import action_button, empty_state, link_button, page_header, session_address

_FILES_LISTED = 8
_ROWS_SHOWN = 40  # of each; the review has all


class BestOfPage(TaskActions):
    """`/best-of/GROUP`."""

    kind = "best-of"

    async def enter(self, cursor: Cursor) -> None:
        self._outcomes: dict[Task, ReviewContent | None] = {}
        if not (tasks := self._tasks):
            raise InspanError("This best-of has no open tasks left.")
        self.name = f"Best of {len(tasks)}"
        self._prompt = tasks[0].title

    @property
    def _tasks(self) -> list[Task]:
        return candidates(self.services.feed.latest, self.path["group"])

    def header(self) -> Sequence[Part]:
        return parts(page_header(self.name, span(".place")[printable(self._prompt)], back="/"))

    def content(self) -> Sequence[Part]:
        for task in self._tasks:
            if task not in self._outcomes and task.is_open and not task.is_active:
                self._outcomes[task] = None
                self.services.background.spawn(self._read(task))
        if not self._tasks:
            return parts(empty_state("It is decided", "None of these tasks is open any more."))
        return [part(task.id, self._card(task)) for task in self._tasks]

    async def _read(self, task: Task) -> None:
        try:
            self._outcomes[task] = await read_review(self.connection, task.id, unapplied=True)
        except InspanError as error:
            self.push(Reply(error=str(error)))
        self.redraw()

    def _card(self, task: Task) -> Element:
        outcome = self._outcomes.get(task)
        files = outcome.diff.files[:_FILES_LISTED] if outcome else ()
        figures = joined([size_label(task.changes, with_files=True), [(dollars(task.cost), "muted")]])
        question = "Apply this one, and discard the others?"
        can_pick = self.can_act and "apply" in allowed_actions(task)
        return section(".card.candidate")[
            div(".heading")[h2[printable(task.model or "")], state_badge(task)],
            div[spans(figures)],
            check_result(task),
            markdown(outcome.answer) if outcome and not task.conflicts else div[spans([headline(task)])],
            div(".buttons")[
                can_pick
                and action_button("Pick", "pick", {"task": task.id}, style="button primary", data_confirm=question),
                can_pick
                and action_button("Pick and commit", "pick", {"task": task.id, "commit": "yes"}, data_confirm=question),
                link_button("Review", session_address(task.id, "changes"), data_row=""),
            ],
            (file_preview(file.path, rows_of(file), _ROWS_SHOWN, file_size(file)) for file in files),
        ]
