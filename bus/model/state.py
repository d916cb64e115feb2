"""A session's state after some record. `store.projections.fold` computes it; nothing else sets it."""

from typing import Literal

from msgspec import field

from inspan.bus.codec import JsonStruct
from inspan.bus.model.changes import Landing
from inspan.bus.model.checks import CheckResult
from inspan.bus.model.config import Config
from inspan.bus.model.conversation import ToolCall, Usage, text_of
from inspan.bus.model.inputs import Input
from inspan.bus.model.models import ModelRef
from inspan.bus.model.modes import Mode
from inspan.bus.model.placement import PinnedFolder, SharedCopy, SyncedCopy, is_remote
from inspan.bus.model.records import (
    Asked,
    BackgroundSummaryEnded,
    BackgroundSummaryStarted,
    CallDispatched,
    CallFinished,
    CheckStarted,
    Created,
    FilesRestored,
    Invoked,
    Registered,
    Settled,
    ShellFinished,
    ShellStarted,
    SummarySpent,
    WaitStarted,
    WorkspaceLeased,
)
from inspan.bus.model.tree_jobs import TreeJob
from inspan.common.ids import short_id
from inspan.common.json_values import JsonObject
from inspan.common.prompt_markup import prompt_line
from inspan.common.text import one_line

LINE_WIDTH = 160  # of a title, and of the first and last lines

# The points at which a run can wait:
#
#   start --> turn --> asking --> tools --> turn ... --> closing --> (settled)
#     ^                                       |            |
#     +--------------- backoff <--------------+            |
#     +------- more input, or overflow compacted <---------+
Stage = Literal["start", "turn", "asking", "tools", "backoff", "closing"]
Status = Literal["working", "paused", "idle"]


class UserAnswer(JsonStruct, frozen=True):
    """What the user said to a question about a call. It is kept until the call ends, in case its asker fails."""

    title: str  # of the question
    text: str
    asker: str  # an incarnation
    mode: Mode | None = None  # the session's, at the time


class Call(JsonStruct, frozen=True):
    """One tool call of the latest reply, and how far it has got."""

    asked: ToolCall
    opened: bool = False
    dispatched: CallDispatched | None = None
    wakes_at: int | None = None  # of a call of `sleep`
    finished: CallFinished | None = None
    asked_user: bool = False  # its tool put a question while it ran
    answer: UserAnswer | None = None  # to its latest question, if that takes free text

    @property
    def arguments(self) -> JsonObject:
        changed = self.dispatched.arguments if self.dispatched else None
        return self.asked.arguments if changed is None else changed


class Spent(JsonStruct, frozen=True):
    """How much a run has used of its limits."""

    turns: int
    cost: float


class Run(JsonStruct, frozen=True):
    """The state of the run in progress: everything from a prompt until the session settles."""

    since: int  # the seq at which it began
    detached: bool
    stage: Stage = "start"
    needs_reply: bool = field(default=False, name="owed")  # another request is due even if no input is queued
    replied: bool = False  # the model has answered since the agent last started
    request: str = ""  # the work id of the latest model request
    interrupted_requests: int = field(default=0, name="cutRequests")  # in a row, by restarts
    calls: tuple[Call, ...] = ()
    written: int = 0  # how many of their results are entries
    turns: int = 0
    cost: float = 0
    unattended_since: Spent | None = None  # what it had spent when its last frontend left; None while it has one
    retries: int = 0
    retry_at: int = 0
    overflowed: bool = False  # the one recovery from overflow is spent
    compacted_turn: int = -1  # there is at most one threshold compaction between two turns
    futile_compactions: int = 0  # in a row
    checking: CheckStarted | None = None
    checked: bool = False  # the check has run since the last model request
    check_attempts: int = 0  # since the user's last message
    lost_checks: int = 0  # in a row
    rejected_answers: int = 0  # by the output schema, since the user's last message
    aborted_at: int = 0
    leased: bool = field(default=False, name="moored")  # its synced copy has a slot on an executor

    @property
    def wakes_at(self) -> int | None:
        """When the model's sleep ends, if it is sleeping."""
        return max((call.wakes_at for call in self.calls if call.wakes_at and not call.finished), default=None)


class LastRun(JsonStruct, frozen=True):
    """What is kept of the run that settled last."""

    ended: int  # the seq at which it settled
    detached: bool
    spent: Spent
    unattended_since: Spent | None
    can_wake: bool  # it was neither stopped nor paused, so a background job's end may start another

    @property
    def was_attended(self) -> bool:
        """Whether a frontend was attached at its end, and so has shown how it ended."""
        return self.unattended_since is None


class UserShell(JsonStruct, frozen=True):
    """A user's `!` command that is running, or whose output is not yet an entry."""

    started: ShellStarted
    finished: ShellFinished | None = None
    stopped_at: int = 0


class BackgroundSummary(JsonStruct, frozen=True):
    """A summary that is written ahead of the compaction that will need it."""

    started: BackgroundSummaryStarted
    ended: BackgroundSummaryEnded | None = None


class Totals(JsonStruct, frozen=True):
    """A session's usage and message counts, over every branch."""

    usage: Usage = Usage()
    messages: int = 0
    user_messages: int = 0
    assistant_messages: int = 0
    tool_calls: int = 0
    tool_results: int = 0


class SessionState(JsonStruct, frozen=True):
    """All that a session's records fold to, apart from the entries themselves."""

    header: Created
    config: Config
    seq: int
    updated: int
    leaf: str | None = None
    background: bool = False  # it began as a background task, and no run has begun with a frontend attached
    has_foreign_ids: bool = field(default=False, name="borrowed")  # it has entries whose ids were made elsewhere
    model: ModelRef | None = None
    thinking: str | None = None
    name: str | None = None
    first_line: str = ""
    last_line: str = ""
    totals: Totals = Totals()
    queue: tuple[Input, ...] = ()
    run: Run | None = None
    settled: Settled = Settled()  # how the last run ended
    last_run: LastRun | None = None
    reply_problem: str | None = None  # why the latest run's last reply is no finished answer
    check: CheckResult | None = None  # the latest run's last attempt
    job: TreeJob | None = None
    # The one attempt before the next compaction
    background_summary: BackgroundSummary | None = field(default=None, name="draft")
    summary_spent: SummarySpent | None = None  # until an entry has that cost
    registrations: tuple[Registered, ...] = field(default=(), name="lenders")
    shells: tuple[UserShell, ...] = ()
    invocations: tuple[Invoked, ...] = ()
    waits: tuple[WaitStarted, ...] = ()
    questions: tuple[Asked, ...] = ()  # those that are open
    lease: WorkspaceLeased | None = field(default=None, name="mooring")  # where the synced copy was last
    # What may have changed the synced copy since its last checkpoint, in words for the model
    unsynced: tuple[str, ...] = field(default=(), name="unreturned")
    landing: Landing = Landing()
    # Calls may have changed files that are not in the snapshots yet
    snapshots_pending: bool = field(default=False, name="unrecorded")
    warned_of_snapshots: bool = field(default=False, name="toldOfSnapshots")  # that some could not be taken
    rewound: FilesRestored | None = None  # the last time

    @property
    def id(self) -> str:
        return self.header.id

    @property
    def title(self) -> str:
        """Its name, or else its first prompt, which may still be queued. It is printable, and on one line."""
        if title := self.name or self.first_line:
            return one_line(title, LINE_WIDTH)
        return prompt_line(text_of(self.queue[0].message.content), LINE_WIDTH) if self.queue else ""

    @property
    def failure(self) -> str | None:
        """Why the latest run's work is not done, if it was neither paused nor aborted."""
        return self.reply_problem or (self.check.problem if self.check else None)

    @property
    def cache_key(self) -> str:
        """What providers route its requests by. Forks share it, as they begin with the same prompt."""
        return self.header.forked_from or self.id

    @property
    def folder(self) -> str:
        """Where the tools run, on whichever machine that is."""
        place = self.config.placement
        if isinstance(place, SyncedCopy) and self.lease:
            return self.lease.folder
        return place.path if isinstance(place, PinnedFolder | SharedCopy) else self.config.cwd

    @property
    def machine(self) -> str | None:
        """The name of the remote machine that has the folder, if one does."""
        if isinstance(self.config.placement, PinnedFolder):
            return self.config.placement.machine
        return self.lease.machine if self.lease and is_remote(self.lease.worker) else None

    @property
    def branch_name(self) -> str:
        return branch_name_of(self.id)

    @property
    def busy(self) -> bool:
        return bool(self.run or self.job or self.shells or self.invocations)

    @property
    def has_work(self) -> bool:
        """Whether it is busy, or is waiting for something that will wake it."""
        return self.busy or bool(self.waits)

    @property
    def status(self) -> Status:
        return "working" if self.has_work else "paused" if self.settled.paused else "idle"

    @property
    def blank(self) -> bool:
        """Whether it was opened but never used, and so is not worth listing or continuing."""
        return not (self.totals.messages or self.queue or self.name)

    @property
    def works_under_way(self) -> set[str]:
        """The ids of the request, calls and commands that may report progress."""
        works = {shell.started.work for shell in self.shells if not shell.finished}
        if run := self.run:
            works.update(call.dispatched.work for call in run.calls if call.dispatched and not call.finished)
            if run.stage == "asking":
                works.add(run.request)
            if run.checking:
                works.add(run.checking.work)
        return works


def branch_name_of(session: str) -> str:
    """The name, after `inspan/`, of the git branch that a session's synced copy is synced back to."""
    return short_id(session).replace(".", "_")
