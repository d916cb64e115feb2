"""The review of a session's changes: a diff by file, comments on its lines, and what becomes of a task."""

import asyncio
import hashlib
from collections.abc import Container, Sequence
from contextlib import suppress

import msgspec
from htpy import Element, Node, button, details, div, form, h2, li, p, section, span, summary, textarea, ul
from markupsafe import Markup

from inspan.bus.codec import encode
from inspan.bus.model.changes import Diff, FileDiff
from inspan.bus.model.tasks import Task
from inspan.common.errors import InspanError
from inspan.common.text import pluralise, printable
from inspan.frontends.client.tasks.review import send_comments
from inspan.frontends.shared.board.actions import TaskAction, allowed_actions
from inspan.frontends.shared.board.labels import size_label
from inspan.frontends.shared.board.review import (
    CommentPlace,
    file_label,
    file_size,
    line_comments,
    read_review,
    rows_of,
)
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.pages.base import Form, action, parts, reading_action
from inspan.frontends.web.pages.live import LivePage
from inspan.frontends.web.protocol import Call, Cursor, Reply
from inspan.frontends.web.render.diffs import side_by_side, unified
from inspan.frontends.web.render.tasks import check_result, task_buttons
from inspan.frontends.web.render.text import markdown, spans
from inspan.frontends.web.render.widgets import action_button, callout, empty_state, icon, link_button
from inspan.store.projections.tasks import task_of

_LINES_AT_FIRST = 600  # the files after these are rendered as they come into view
_LARGE_FILE_LINES = 1500  # one with more is folded at first
_WRAPPED_AT = 60
_TOGGLED = "toggled "  # before a path, in the cursor. All else there is the place of a comment.
_COMMENT_BUTTON = Markup(
    '<button type="button" class="number" data-action="comment" data-fields="file={file}&amp;row={row}" '
    'aria-label="Comment on line {number}"{focus}>{number}</button>'
)


class ReviewPage(LivePage):
    """`/sessions/ID/changes`. It does not attach, so a task stays one that runs unattended."""

    kind = "review"
    name = "Changes"
    tab = "changes"
    attaches = False

    async def load(self, cursor: Cursor) -> None:
        self._toggled = {name.removeprefix(_TOGGLED) for name in cursor.opened if name.startswith(_TOGGLED)}
        self._comments = list(filter(None, map(_parse_place, cursor.opened)))
        self._newest_comment: CommentPlace | None = None
        self._in_view = set(cursor.loaded)  # paths
        self._rendering = asyncio.Lock()

    async def read(self) -> None:
        async with self._rendering:
            task = self._task
            outcome = await read_review(self.connection, task.id, unapplied=task.own_workspace and task.is_open)
            lines = 0
            for file in outcome.diff.files:
                if lines < _LINES_AT_FIRST:
                    self._in_view.add(file.path)
                lines += _screen_lines(file)
            index = await asyncio.to_thread(lambda: part("index", _file_index(outcome.diff, self._takes_comments)))
            self._files = await self._rendered(outcome.diff, {file.path for file in outcome.diff.files})
            self._index = index
            self._outcome = outcome

    async def _render_again(self, *paths: str) -> None:
        async with self._rendering:
            self._files |= await self._rendered(self._outcome.diff, paths)

    async def _rendered(self, diff: Diff, paths: Container[str]) -> dict[str, Part]:
        """These files, by path. A large one takes seconds, for which the other tabs must not wait."""
        wanted = [(number, file) for number, file in enumerate(diff.files) if file.path in paths]
        return await asyncio.to_thread(
            lambda: {file.path: part(f"file {file.path}", self._file(number, file)) for number, file in wanted}
        )

    @property
    def _task(self) -> Task:
        return task_of(self.session.state)

    @property
    def _takes_comments(self) -> bool:
        return self.can_act and "message" in allowed_actions(self._task)

    @property
    def version(self) -> object:
        state = self.session.state
        return state.busy, state.landing, state.rewound, state.last_run

    @property
    def cursor(self) -> Cursor:
        opened = (*(_TOGGLED + path for path in sorted(self._toggled)), *map(_place_name, self._comments))
        return Cursor(self.session.state.seq, opened=opened, loaded=tuple(sorted(self._in_view)))

    def content(self) -> Sequence[Part]:
        if not self._files:
            return parts(*self._overview(), self._no_changes())
        return [*parts(*self._overview()), self._index, *self._files.values()]

    def _no_changes(self) -> Element:
        if self._task.state == "discarded":
            return empty_state("The task was discarded", "Its conversation is kept.")
        return empty_state("No files have changed", "What the agent edits appears here, for you to comment on.")

    def _overview(self) -> list[Element | None]:
        task = self._task
        answer = self._outcome.answer
        notes = "\n".join(self._outcome.diff.notes)
        conflict = f"Merge conflict in {', '.join(task.conflicts)}. The agent can resolve it in its own workspace."
        return [
            callout(conflict, "error") if task.conflicts else None,
            callout("The agent is still at work, so this may change.", "accent") if task.is_active else None,
            callout(task.reason) if task.reason and not task.check and not task.is_active else None,
            callout(notes) if notes else None,
            section(".card.answer")[h2["The agent's answer"], markdown(answer)] if answer else None,
            check_result(task),
            self._stale_comments(),
        ]

    def _stale_comments(self) -> Element | None:
        """Comments on lines that have since changed. They can still be sent, with the code that they were about."""
        paths = {place.path for place in self._comments}
        files = (file for file in self._outcome.diff.files if file.path in paths)
        current = {CommentPlace(file.path, row) for file in files for row in rows_of(file)}
        stale = [place for place in self._comments if place not in current]
        shown = [(p(".path")[printable(each.path)], unified([each.row], each.path), self._box(each)) for each in stale]
        return section(".card")[h2["Comments on lines that have changed"], shown] if stale else None

    def _has_comments(self, path: str) -> bool:
        """Such a file cannot be folded, as its comments would then not be sent."""
        return any(place.path == path for place in self._comments)

    def _file(self, number: int, file: FileDiff) -> Element:
        has_comments = self._has_comments(file.path)
        is_open = has_comments or (_screen_lines(file) <= _LARGE_FILE_LINES) != (file.path in self._toggled)
        heading = [icon("fold"), span(".subject")[spans(file_label(file))], span(".details")[spans(file_size(file))]]
        expanded = "true" if is_open else "false"
        body: Node = None
        if has_comments or (is_open and file.path in self._in_view):
            body = self._diff(number, file)
        elif is_open:
            body = action_button("Show the diff", "show", {"path": file.path}, style="load", data_visible=True)
        return section(".file")[
            action_button(
                heading,
                "toggle",
                {"path": file.path},
                style="fold",
                id=f"file-{number}",
                aria_expanded=expanded,
                data_row=True,
            ),
            body,
        ]

    def _diff(self, number: int, file: FileDiff) -> Element:
        def comment_button(index: int) -> Markup:
            focus = Markup(' tabindex="-1"') if rows[index].sign == " " else ""
            return _COMMENT_BUTTON.format(file=number, row=index, number=rows[index].number, focus=focus)

        rows = rows_of(file)
        old_numbers = {line.new: line.old for hunk in file.hunks for line in hunk.lines if line.new and line.old}
        places = (CommentPlace(file.path, row) for row in rows)
        boxes = {index: self._box(place) for index, place in enumerate(places) if place in self._comments}
        gutter = comment_button if self._takes_comments else None
        return side_by_side(rows, file.path, old_numbers=old_numbers, number=gutter, below=boxes)

    def _box(self, place: CommentPlace) -> Element:
        name = _place_name(place)
        digest = hashlib.blake2b(name.encode(), digest_size=8).hexdigest()
        field = textarea(
            name=name,
            form="review",
            rows=2,
            placeholder="What should change here?",
            aria_label=f"Comment on line {place.row.number} of {place.path}",
            data_draft=f"comment {self.session.id} {digest}",
            data_focuses=place == self._newest_comment and "always",
        )
        remove = action_button(
            icon("close"), "uncomment", {"place": name}, style="button quiet", aria_label="Remove the comment"
        )
        return div(id=f"comment-{digest}", class_="comment")[field, remove]

    def dock(self) -> Sequence[Part]:
        if not self._takes_comments:
            return ()
        task = self._task
        count = len(self._comments)
        note = textarea(
            name="note",
            rows=1,
            placeholder="Ask for changes",
            aria_label="A note to the agent",
            data_draft=f"note {task.id}",
        )
        send = button(class_=["button", count > 0 and "primary"])[
            f"Send {pluralise(count, 'comment')}" if count else "Send"
        ]
        wanted: Sequence[TaskAction] = ("resolve", "discard") if task.conflicts else ("apply", "commit", "discard")
        landing = task_buttons(task, wanted, primary=None if count else wanted[0]) if task.own_workspace else []
        if task.group and task.is_open:
            landing.append(link_button("Compare", f"/best-of/{task.group}", "button quiet"))
        feedback = form("#review.feedback", data_action="send_review", data_outbox=True, aria_label="Your review")[
            note, send
        ]
        return parts(div(".review-actions")[feedback, bool(landing) and div(".buttons")[landing]])

    @reading_action
    async def toggle(self, form: Form) -> None:
        if not self._has_comments(form["path"]):
            self._toggled ^= {form["path"]}
            await self.show(form)

    @reading_action
    async def show(self, form: Form) -> None:
        self._in_view.add(form["path"])
        await self._render_again(form["path"])

    @reading_action
    async def comment(self, form: Form) -> None:
        try:
            file = self._outcome.diff.files[form.number("file")]
            place = CommentPlace(file.path, rows_of(file)[form.number("row")])
        except IndexError:
            raise InspanError("The diff has changed; choose the line again.") from None
        self._comments += [] if place in self._comments else [place]
        self._newest_comment = place
        await self._render_again(file.path)

    @reading_action
    async def uncomment(self, form: Form) -> None:
        if (place := _parse_place(form["place"])) and place in self._comments:
            self._comments.remove(place)
            await self._render_again(place.path)

    @action
    async def send_review(self, form: Form) -> Reply:
        written = {place: text for name, text in form.fields.items() if text.strip() and (place := _parse_place(name))}
        comments = line_comments(written)
        await send_comments(self.connection, self.session.id, comments, form["note"], command=form.id, after=form.seq)
        return Reply(notice="Sent to the agent.")

    async def call(self, call: Call) -> Reply | None:
        """Takes away the comments that were sent. That is not left to the action, which a repeat does not run."""
        reply = await super().call(call)
        if call.action == "send_review":
            sent = {place for name, _ in call.fields if (place := _parse_place(name))}
            self._comments = [place for place in self._comments if place not in sent]
            await self._render_again(*(place.path for place in sent))
        return reply


def _file_index(diff: Diff, can_comment: bool) -> Element:
    hint = can_comment and span(".muted")[" · to comment, choose a line's number"]
    links = (
        li[
            button(type="button", data_focus=f"#file-{number}")[
                span[spans(file_label(file))], span[spans(file_size(file))]
            ]
        ]
        for number, file in enumerate(diff.files)
    )
    return details(".card.file-index")[summary[spans(size_label(diff.size, with_files=True)), hint], ul[links]]


def _screen_lines(file: FileDiff) -> int:
    """About how many lines a file's diff takes once its long ones are wrapped."""
    return sum(1 + len(line.text) // _WRAPPED_AT for hunk in file.hunks for line in hunk.lines)


def _place_name(place: CommentPlace) -> str:
    """A place with its code, as text that the tab can keep."""
    return encode(place).decode()


def _parse_place(name: str) -> CommentPlace | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(name, type=CommentPlace)
    return None
