"""What a session's log is made of: tree entries, and the control facts that say how a run stands.

These are a storage format. A released field keeps its name and meaning; a new one needs a default.
"""

from functools import cached_property
from typing import Any, Literal

from msgspec import Raw, field

from inspan.bus.codec import JsonStruct, encode
from inspan.bus.model.changes import ChangeSize, Commit
from inspan.bus.model.checks import CheckResult
from inspan.bus.model.config import Config
from inspan.bus.model.conversation import BashMessage, ToolResultMessage, Usage
from inspan.bus.model.entries import Entry, read_entry
from inspan.bus.model.inputs import Input
from inspan.bus.model.models import ModelRef
from inspan.bus.model.placement import Checkpoint, SyncedCopy
from inspan.bus.model.questions import Question
from inspan.bus.model.registrants import Hook
from inspan.bus.model.snapshots import Restoration, TurnId
from inspan.bus.model.tools import Tool
from inspan.bus.model.tree_jobs import Compacted, Summary, TreeJob
from inspan.common.json_values import JsonObject


class _Fact(JsonStruct, frozen=True):
    """Something that happened in a session. The tag is its name in the log."""


class Created(_Fact, frozen=True, tag="created"):
    """A session's header, which is always its first record."""

    id: str
    timestamp: str
    config: Config
    parent_session: str | None = None
    ephemeral: bool = False  # kept in memory only
    child: bool = False  # an extension started it, to work for its parent
    background: bool = False  # a task that was sent off to a workspace of its own, by a batch or by --detach
    group: str | None = None  # shared by the tasks of one `--best-of`
    forked_from: str | None = None  # for a fork, the first session in its line of forks


class Configured(_Fact, frozen=True, tag="configured"):
    """The configuration was replaced."""

    config: Config


class Accepted(_Fact, frozen=True, tag="accepted"):
    """A command was carried out. It is logged with what the command did, so that a repeat does nothing."""

    command: str


class Added(_Fact, frozen=True, tag="added", dict=True):
    """A new entry, which becomes the leaf."""

    raw: Raw

    @cached_property
    def entry(self) -> Entry:
        return read_entry(self.raw)

    @classmethod
    def of(cls, entry: Entry) -> "Added":
        added = cls(Raw(encode(entry)))
        added.__dict__["entry"] = entry
        return added


class LeafMoved(_Fact, frozen=True, tag="leaf_moved"):
    """Another entry became the leaf."""

    leaf: str | None
    model: ModelRef | None = None  # these two are given by an import or a fork; navigating keeps the session's
    thinking: str | None = None


class Registered(_Fact, frozen=True, tag="lent"):
    """The tools and hooks that a frontend or the extensions provide, in place of those they had before.

    It is logged so that a restart cannot skip a hook that would block a call.
    """

    registrant: str = field(name="lender")
    tools: tuple[Tool, ...] = ()
    hooks: tuple[Hook, ...] = ()
    sections: dict[str, str] = {}  # of the system prompt
    choices: tuple[tuple[str, ...], ...] = ()  # of active tools, each like `ToolChoice.only` and none beyond it
    changes_run_alone: bool = False  # its gate judges by the files, so it must see what earlier calls did


class Asked(_Fact, frozen=True, tag="asked"):
    """A question was opened."""

    question: Question
    asker: str  # an incarnation: the question ends with it


class Answered(_Fact, frozen=True, tag="answered"):
    """A question was closed, with or without an answer."""

    question: str
    value: str | bool | None = None  # None: dismissed, expired or withdrawn
    unheard: bool = False  # there was nobody to ask


class Invoked(_Fact, frozen=True, tag="invoked"):
    """An extension's command or shortcut was started."""

    work: str
    name: str
    arguments: str
    worker: str
    detached: bool = False


class InvocationEnded(_Fact, frozen=True, tag="invocation_ended"):
    """An extension's command or shortcut ended."""

    work: str
    error: str | None = None


class Queued(_Fact, frozen=True, tag="queued"):
    """An input joined the queue."""

    input: Input


class Dequeued(_Fact, frozen=True, tag="dequeued"):
    """Inputs left the queue. They were delivered, and their entries follow, or they were taken back."""

    inputs: tuple[str, ...]
    delivered: bool


class RunStarted(_Fact, frozen=True, tag="woke"):
    """A run began. The session is busy from here until `Settled`."""

    detached: bool  # it goes on without a frontend
    needs_reply: bool = field(default=False, name="owed")  # the model has yet to answer what is already there
    continues: bool = False  # no user prompted it, so it counts toward the limits of the run before


class AttendanceChanged(_Fact, frozen=True, tag="attendance_changed"):
    """A run has no frontend attached from here on, or has one again."""

    attended: bool


class AgentStarted(_Fact, frozen=True, tag="agent_started"):
    """The agent loop began, or began again after a retry or more input."""

    needs_reply: bool = field(default=False, name="owed")  # an extension has asked for one more request


class TurnStarted(_Fact, frozen=True, tag="turn_started"):
    """A turn began: one model request, and the tool calls of its reply."""


class ModelAsked(_Fact, frozen=True, tag="model_asked"):
    """A model request was sent. Twice in a row, it means that a restart interrupted the first."""

    work: str
    model: ModelRef
    api: str


class CallOpened(_Fact, frozen=True, tag="call_opened"):
    """A tool call's turn has come. Its hooks and its dispatch follow."""

    index: int  # among the last reply's calls


class CallDispatched(_Fact, frozen=True, tag="call_dispatched"):
    """A tool call was given to one worker."""

    index: int
    work: str
    worker: str  # an incarnation: no other process may run the call
    arguments: JsonObject | None = None  # if not as the model wrote them
    changes: bool = False  # its tool is not read-only


class TimerStarted(_Fact, frozen=True, tag="timer_started"):
    """A call of the `sleep` tool began to wait."""

    index: int
    until: int  # Unix milliseconds


class CallFinished(_Fact, frozen=True, tag="call_finished"):
    """A tool call has its result."""

    index: int
    # The result, until those of earlier calls are entries. None if its entry is the next record
    message: ToolResultMessage | None = field(default=None, name="held")
    structured_content: Any = None
    terminate: bool = False


class TurnEnded(_Fact, frozen=True, tag="turn_ended"):
    """The reply and the results of all its calls are entries."""

    needs_reply: bool = field(name="owed")


class AgentEnded(_Fact, frozen=True, tag="agent_ended"):
    """The agent loop ended. A retry or more input may start it again within the run."""

    will_retry: bool = False


class RetryScheduled(_Fact, frozen=True, tag="retry_scheduled"):
    """A failed model request will be made again after a delay."""

    attempt: int
    max_attempts: int
    delay_ms: int
    error_message: str


class RetryEnded(_Fact, frozen=True, tag="retry_ended"):
    """The retries are over, because one succeeded or none is left."""

    success: bool
    attempt: int
    final_error: str | None = None


class CheckStarted(_Fact, frozen=True, tag="check_started"):
    """An attempt at the session's check was given to one executor."""

    work: str
    worker: str
    command: str
    deadline: int | None = None  # Unix milliseconds


class CheckFinished(_Fact, frozen=True, tag="check_finished"):
    """The attempt at the check ended."""

    result: CheckResult | None  # None: it was aborted, or its executor was lost


class AnswerRejected(_Fact, frozen=True, tag="answer_rejected"):
    """The model's answer does not fit the output schema."""

    attempt: int  # counts from 1 since the user's last message
    problem: str


class WaitStarted(_Fact, frozen=True, tag="wait_started"):
    """An extension has begun something that will wake the agent when it ends."""

    key: str
    subject: str  # what is waited for
    worker: str  # an incarnation: the wait ends with it


class WaitEnded(_Fact, frozen=True, tag="wait_ended"):
    """A wait is over."""

    key: str
    cancelled: bool = False  # by an abort, so its end is not to wake the agent


class AbortAsked(_Fact, frozen=True, tag="abort_asked"):
    """Someone asked for the run to stop."""


class Settled(_Fact, frozen=True, tag="settled"):
    """The run is over."""

    aborted: bool = False
    paused: str | None = None  # why the run stopped with more to do


class JobStarted(_Fact, frozen=True, tag="job_started"):
    """A compaction or a navigation began."""

    job: TreeJob


class JobRetried(_Fact, frozen=True, tag="job_retried"):
    """A summary request failed and will be made again; with `began`, the wait is over."""

    retry: RetryScheduled
    began: bool = False


class JobEnded(_Fact, frozen=True, tag="job_ended"):
    """A compaction or a navigation ended."""

    job: TreeJob
    result: Compacted | None = None
    aborted: bool = False
    error_message: str | None = None
    futile: bool = False  # the context is still over the threshold


SummaryKind = Literal["compaction", "branch_summary"]  # of the `UsageEntry` for a summary that no entry holds


class SummarySpent(_Fact, frozen=True, tag="summary_spent"):
    """What the summary under way has cost so far, with an estimate for the input of its open requests.

    If it is aborted or cut by a restart, nothing more will be heard of it, and this is what is counted.
    """

    work: str
    attempt: str  # new each time that the compactor is asked
    kind: SummaryKind
    usage: Usage


class BackgroundSummaryStarted(_Fact, frozen=True, tag="draft_started"):
    """A summary of everything before `first_kept` was started ahead of need."""

    work: str
    first_kept: str


class BackgroundSummaryEnded(_Fact, frozen=True, tag="draft_ended"):
    """The background summary is ready, or was given up."""

    summary: Summary | None  # None if it failed, was cancelled, or no longer fits the branch


class ShellStarted(_Fact, frozen=True, tag="shell_started"):
    """A user's `!` command was started."""

    work: str
    command: str
    excluded: bool
    worker: str


class ShellsStopped(_Fact, frozen=True, tag="shells_stopped"):
    """The `!` commands that are running are to be cancelled."""


class ShellFinished(_Fact, frozen=True, tag="shell_finished"):
    """A user's `!` command ended. Its message waits here until it can become an entry."""

    work: str
    message: BashMessage = field(name="held")


class WorkspaceLeased(_Fact, frozen=True, tag="moored"):
    """The synced copy is on this executor, and has a slot there until the run settles."""

    worker: str
    machine: str = field(name="host")
    folder: str


class SyncedBack(_Fact, frozen=True, tag="returned"):
    """The oldest `changes` that were unsynced are now safe at the origin."""

    checkpoint: Checkpoint
    changes: int
    unapplied: ChangeSize | None = None  # if the checkpoint is a new one


class CopyTakenOver(_Fact, frozen=True, tag="taken_over"):
    """The synced copy's executor is gone, and this one has the same folder with all its changes. It has no slot yet."""

    worker: str


class LeaseLost(_Fact, frozen=True, tag="displaced"):
    """The synced copy was given up, with whatever had not been synced back. Its executor is not heard again."""


class SetupFailed(_Fact, frozen=True, tag="setup_failed"):
    """The command that sets up a new synced copy has failed, so the run pauses before its next request."""

    message: str  # with the end of the command's output


class ChangesApplied(_Fact, frozen=True, tag="changes_applied"):
    """All that was synced back is now in the user's files."""

    commit: Commit | None = None
    is_complete: bool = False  # it is all committed too, so the synced copy is given up


class ApplyConflicted(_Fact, frozen=True, tag="apply_conflicted"):
    """An `apply` changed nothing, because these paths have merge conflicts."""

    paths: tuple[str, ...]


class WorkspaceUpdated(_Fact, frozen=True, tag="workspace_updated"):
    """The synced copy starts again from the checkout as it is now, with whatever was not yet applied merged in."""

    copy: SyncedCopy
    unapplied: ChangeSize
    conflicts: tuple[str, ...] = ()  # the paths that the model has to resolve


class Discarded(_Fact, frozen=True, tag="discarded"):
    """The user dropped the synced copy, if there is one, and whatever the last run had left to do."""


LandingFact = ChangesApplied | ApplyConflicted | WorkspaceUpdated | Discarded


class FilesRecorded(_Fact, frozen=True, tag="files_recorded"):
    """The calls' changes to files are in the snapshots, or with `incomplete`, some of them."""

    incomplete: bool = False


class FilesRestored(_Fact, frozen=True, tag="files_restored"):
    """A rewind restored files."""

    turn: TurnId
    left: str | None  # the leaf before the rewind
    restoration: Restoration


class Notified(_Fact, frozen=True, tag="warned"):
    """A notification for the session's frontends."""

    message: str
    level: Literal["info", "warning", "error", "draft"] = "warning"  # a draft is text for the user's editor
    extension: str | None = None  # the path of the one that says it, or that failed
    event: str | None = None  # what it failed in


Fact = (
    Created
    | Configured
    | Accepted
    | Added
    | LeafMoved
    | Registered
    | Asked
    | Answered
    | Invoked
    | InvocationEnded
    | Queued
    | Dequeued
    | RunStarted
    | AttendanceChanged
    | AgentStarted
    | TurnStarted
    | ModelAsked
    | CallOpened
    | CallDispatched
    | TimerStarted
    | CallFinished
    | TurnEnded
    | AgentEnded
    | RetryScheduled
    | RetryEnded
    | CheckStarted
    | CheckFinished
    | AnswerRejected
    | WaitStarted
    | WaitEnded
    | AbortAsked
    | Settled
    | JobStarted
    | JobRetried
    | JobEnded
    | SummarySpent
    | BackgroundSummaryStarted
    | BackgroundSummaryEnded
    | ShellStarted
    | ShellsStopped
    | ShellFinished
    | WorkspaceLeased
    | SyncedBack
    | CopyTakenOver
    | LeaseLost
    | SetupFailed
    | LandingFact
    | FilesRecorded
    | FilesRestored
    | Notified
)


class Record(JsonStruct, frozen=True, array_like=True):
    """One item of a session's log."""

    seq: int  # counts from 1 within the session, without gaps
    at: int  # Unix milliseconds
    fact: Fact
