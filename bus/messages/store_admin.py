"""What the store is asked about sessions as a whole: copying, importing, deleting, searching and adding up."""

from typing import Literal

from msgspec import Raw

from inspan.bus.codec import JsonStruct
from inspan.bus.model.conversation import Usage
from inspan.bus.model.state import SessionState
from inspan.bus.transport.wire import Request

# A record as the database keeps it: seq, at, entry id, parent id, and the fact as JSON
RecordRow = tuple[int, int, str | None, str | None, Raw]


class Fork(Request[None], frozen=True):
    """Copies a session's configuration and entries, but no run or queue. A fork of one in memory stays there."""

    session: str
    new: str  # the id of the copy, so that a repeat is harmless
    leaf: str | None = None
    whole: bool = False  # every branch and the source's own leaf, instead of the path to `leaf`
    cwd: str | None = None
    ephemeral: bool = False


class Outline(JsonStruct, frozen=True):
    """A session's state and the shape of its tree, which an import compares with its file."""

    state: SessionState
    parents: dict[str, str | None]  # of every entry


class ReadOutline(Request[Outline | None], frozen=True):
    """Reads a session's outline. The answer is None if there is no such session."""

    session: str


class Upload(Request[None], frozen=True):
    """Stores the next records of a session that is being imported. Nobody sees them until `Import`."""

    upload: str
    rows: list[RecordRow]
    ephemeral: bool = False


class Import(Request[None], frozen=True):
    """Ends an upload with its last records, or adds them to an idle session. `state` is what they fold to.

    Fails with `stale` if the session has changed, or the store has restarted, since the import began.
    """

    upload: str
    rows: list[RecordRow]
    state: SessionState


class CancelUpload(Request[None], frozen=True):
    """Drops the records of an unfinished import."""

    upload: str


class Delete(Request[tuple[str, ...]], frozen=True):
    """Deletes sessions with their child sessions, and answers with the ids of both once all their files are gone.

    If any of them is busy, none is deleted.
    """

    sessions: tuple[str, ...]


class Hit(JsonStruct, frozen=True):
    """One entry that a search found."""

    session: str
    title: str  # the session's name, or its first prompt
    cwd: str
    entry: str
    at: int
    kind: str  # `user`, `assistant`, `tool bash` and so on
    snippet: str
    marks: tuple[tuple[int, int], ...]  # where the words are in the snippet


class Search(Request[list[Hit]], frozen=True):
    """Finds the latest entries that have all the words. Times are Unix milliseconds, and `until` is exclusive."""

    words: str
    cwd: str | None = None
    session: str | None = None
    since: int | None = None
    until: int | None = None
    limit: int = 20


Purpose = Literal["reply", "summary", "refresh", "child", "extension"]
MissCause = Literal[
    "pause", "model", "compaction", "pruning", "tools", "instructions", "thinking", "context_edit", "branch", "unknown"
]


class CacheMiss(JsonStruct, frozen=True):
    """The tokens of the previous prompt that a request did not find in the provider's cache, and what they cost."""

    at: int
    cause: MissCause
    tokens: int
    cost: float
    idle_ms: int  # since the cache was last used


class Spending(JsonStruct, frozen=True):
    """What one request cost, or the sum of several that are alike."""

    at: int
    model: str
    usage: Usage
    purpose: Purpose = "reply"
    miss: CacheMiss | None = None
    saved: float = 0  # dollars, by pruning
    requests: int = 1
    cwd: str = ""


class ReadSpending(Request[list[Spending]], frozen=True):
    """Adds up the usage of all sessions. An entry that was copied into forks counts once.

    The sums are by model, project, purpose and quarter of an hour, which lies within one day in every time zone.
    A request that missed the cache is a sum of its own.
    """

    cwd: str | None = None
    since: int | None = None
    until: int | None = None


class Backup(Request[None], frozen=True):
    """Writes a copy of the database as it is at one moment."""

    path: str


class Rebuild(Request[int], frozen=True):
    """Makes every state row and the search index again from the log. The answer is the number of sessions."""


class CheckDatabase(Request[None], frozen=True):
    """Reads every page, and fails if one is damaged."""
