"""What a review needs besides the diff: the agent's last answer, and a way to send comments back."""

from collections.abc import Sequence

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.commands import Receipt
from inspan.bus.messages.store import ReadPage, ReadState
from inspan.bus.model.conversation import text_of
from inspan.bus.model.entries import read_entry, reply_in
from inspan.common.errors import InspanError
from inspan.common.text import fenced
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import user_message
from inspan.frontends.client.tasks.control import send

_PAGE = 16  # entries; the answer is nearly always among the last few


class LineComment(JsonStruct, frozen=True):
    """A reviewer's comment on a line of a diff."""

    path: str
    line: int  # in the new file, or for a removed line, in the old one
    code: str  # that line, or several from it on
    text: str
    removed: bool = False


async def last_answer(connection: Connection, session: str) -> str:
    """The text of the latest reply that has any. Only the end of the conversation is read."""
    leaf = (await connection.store.ask(ReadState(session))).leaf
    while leaf:
        page = await connection.store.ask(ReadPage(session, leaf, _PAGE))
        entries = [read_entry(raw) for raw in page.entries]
        for reply in filter(None, map(reply_in, reversed(entries))):
            if not reply.failed and (text := text_of(reply.content)):
                return text
        leaf = entries[0].parent_id if page.more else None
    return ""


async def send_comments(
    connection: Connection,
    session: str,
    comments: Sequence[LineComment],
    note: str = "",
    *,
    command: str | None = None,
    after: int | None = None,
) -> Receipt:
    """Sends the comments, each with its code, and a general `note`, as one message. The task sets to work on it."""
    message = user_message(review_prompt(comments, note))
    return await send(connection, session, message, "followUp", command=command, after=after)


def review_prompt(comments: Sequence[LineComment], note: str) -> str:
    if not (comments or note.strip()) or not all(comment.text.strip() for comment in comments):
        raise InspanError("A comment is empty; say what should change.")
    parts = ["I have reviewed your changes. Deal with each of these comments.", note.strip()]
    for comment in comments:
        place = f"{comment.path}, line {comment.line}{' (removed)' if comment.removed else ''}:"
        parts.append(f"{place}\n{fenced(comment.code)}\n{comment.text.strip()}")
    return "\n\n".join(filter(None, parts))
