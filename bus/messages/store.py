"""What the store is asked about a session's log: appends by the coordinator, and reads and listings by anyone."""

from msgspec import Raw

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.workers import Process, Progress
from inspan.bus.model.caller import Caller
from inspan.bus.model.records import Record
from inspan.bus.model.state import SessionState
from inspan.bus.model.tools import ToolResult
from inspan.bus.transport.wire import Notification, Request
from inspan.common.json_values import JsonObject


class ClaimEpoch(Notification, frozen=True):
    """The coordinator's first message on each connection. Appends of earlier epochs are refused from then on."""

    epoch: int


class Append(Request[None], frozen=True):
    """Adds records to a session's log, all or none. It fails with `stale` unless the first follows the log's last."""

    session: str
    id: str  # a repeat of the latest append lands once
    epoch: int
    records: list[Record]
    sync: bool  # answer only once it is on the disk


class PublishProgress(Notification, frozen=True):
    """Live progress for a session's followers, to be shown after the record `after`."""

    session: str
    after: int
    progress: Progress
    dropped: tuple[int, ...] = ()  # earlier parts of the same work that are no longer worth keeping
    abridged: bool = False  # it is a command's output, so a late follower may have missed some


class SessionOpened(Notification, frozen=True):
    """Says that the coordinator has a session open. The store keeps its caller, in case the coordinator restarts."""

    session: str
    caller: Caller | None


class SessionClosed(Notification, frozen=True):
    """Says that the coordinator no longer has a session open."""

    session: str


class AlertPending(Notification, frozen=True):
    """Says which alert `notifyCommand` has yet to finish with. The store keeps that for the next coordinator."""

    session: str
    alert: str | None


class ListPendingAlerts(Request[list[str]], frozen=True):
    """Lists the sessions that have such an alert."""


class Changed(Notification, frozen=True):
    """Tells the coordinator that an idle session which it has open was deleted or imported into."""

    session: str


class BranchPage(JsonStruct, frozen=True):
    """One page of a branch, read backwards."""

    entries: list[Raw]  # latest first
    earlier: "ReadBranch | None" = None  # asks for the next page


class ReadBranch(Request[BranchPage], frozen=True):
    """Reads the path to `leaf` backwards, as far as the first entry that its latest compaction keeps."""

    session: str
    leaf: str | None
    size: int = 0  # these two carry on from the pages before
    first_kept: str | None = None


class Loaded(JsonStruct, frozen=True):
    """The answer to `Load`."""

    state: SessionState
    branch: BranchPage  # the first page of the path to its leaf
    caller: Caller | None
    pending_alert: str | None = None


class Load(Request[Loaded], frozen=True):
    """Reads what the coordinator needs to open a session."""

    session: str


class ReadState(Request[SessionState], frozen=True):
    """Reads a session's state."""

    session: str


class ReadAbandoned(Request[list[Raw]], frozen=True):
    """Reads the entries on the path to `old` but not on the path to `new`, oldest first."""

    session: str
    old: str | None
    new: str | None


class ReadEntry(Request[Raw], frozen=True):
    """Reads one entry's JSON."""

    session: str
    id: str


class EntryPage(JsonStruct, frozen=True):
    """One page of entries, oldest first."""

    entries: list[Raw]
    more: bool


class ReadEntries(Request[EntryPage], frozen=True):
    """Reads the entries of every branch in the order they were added, from just after the one with id `since`."""

    session: str
    since: str | None = None


class FindSession(Request[str], frozen=True):
    """Finds the id of the one session that has this id or name, or whose id starts or ends with it."""

    handle: str


class ListSessions(Request[list[SessionState]], frozen=True):
    """Lists the states of sessions, latest first."""

    cwd: str | None = None
    active: bool = False  # only those working or paused
    limit: int | None = None
    children: bool = True  # also those that extensions started
    background_last: bool = False  # the user's own sessions come before background tasks


class Cursor(JsonStruct, frozen=True):
    """How far a follower has got: the last record and the last progress that it has seen."""

    seq: int
    live: int = 0


class Feed(JsonStruct, frozen=True):
    """What a follower has not seen yet, and its next cursor."""

    records: list[Record]
    live: list[PublishProgress]
    cursor: Cursor


class Follow(Request[Feed], frozen=True):
    """Waits for records or progress past the cursor. A follower sets its own pace by asking again."""

    session: str
    cursor: Cursor
    live: bool = True


class Activity(JsonStruct, frozen=True):
    """The sessions that have new records, and the next cursor."""

    sessions: dict[str, int]  # id to the seq that it had at the cursor
    cursor: int


class AwaitActivity(Request[Activity], frozen=True):
    """Waits until any session has records past the cursor. With None, it is answered at once."""

    cursor: int | None


class DescribeStore(Request[Process], frozen=True):
    """Asks for the store's own `Process`."""


class Recall(Request[ToolResult], frozen=True):
    """A call of the `recall` tool, over the path to `leaf`."""

    session: str
    leaf: str | None
    arguments: JsonObject


class ReadPage(Request[EntryPage], frozen=True):
    """Reads the end of the path to `leaf`, oldest first, including what compactions have replaced.

    The page before it is the one that ends at its first entry's parent.
    """

    session: str
    leaf: str | None
    limit: int = 200
