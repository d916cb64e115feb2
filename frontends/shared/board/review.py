"""What a review shows, and the comments that it collects."""

from typing import NamedTuple

from inspan.bus.model.changes import ChangeSize, Diff, FileDiff
from inspan.frontends.client import changes
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.tasks.review import LineComment, last_answer
from inspan.frontends.shared.board.labels import size_label
from inspan.frontends.shared.diff import DiffRow, hunk_rows
from inspan.frontends.shared.spans import Span

_ACTIONS = {"modify": ("M", "accent"), "create": ("A", "success"), "delete": ("D", "error"), "rename": ("R", "accent")}


class ReviewContent(NamedTuple):
    """What a session has to show: its changes and its last answer."""

    diff: Diff
    answer: str


class CommentPlace(NamedTuple):
    """A line of a diff that can be commented on."""

    path: str
    row: DiffRow


async def read_review(connection: Connection, session: str, *, unapplied: bool) -> ReviewContent:
    diff = await changes.diff(connection, session, unapplied=unapplied)
    return ReviewContent(diff, await last_answer(connection, session))


def rows_of(file: FileDiff) -> list[DiffRow]:
    """A file's hunks as rows, after notes on what they cannot show."""
    notes = {
        f"Renamed from {file.old_path}": file.old_path,
        f"The mode changes from {' to '.join(file.modes or ())}": file.modes and file.action in ("modify", "rename"),
        "A binary file": file.binary,
        "The change is too large to show": file.too_large,
    }
    return [DiffRow("", note) for note, applies in notes.items() if applies] + hunk_rows(file.hunks)


def file_label(file: FileDiff) -> list[Span]:
    letter, role = _ACTIONS[file.action]
    return [(f"{letter} ", role), (file.path, "")]


def file_size(file: FileDiff) -> list[Span]:
    return [("binary", "muted")] if file.binary else size_label(ChangeSize(1, file.added, file.removed))


def line_comments(comments: dict[CommentPlace, str]) -> list[LineComment]:
    """The comments as they are sent, in the order of the files and their lines."""
    made = (
        LineComment(path, row.number or 0, row.text.removesuffix("\r"), text, removed=row.sign == "-")
        for (path, row), text in comments.items()
    )
    return sorted(made, key=lambda comment: (comment.path, comment.line))
