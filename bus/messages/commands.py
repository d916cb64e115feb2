"""What frontends ask of the coordinator: opening and attaching to sessions, commands, and the fleet's status.

A command is answered once it is on disk. What comes of it is in the log.
"""

from typing import Literal

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.session_ui import SessionCatalog
from inspan.bus.messages.workers import Process
from inspan.bus.model.caller import Caller
from inspan.bus.model.conversation import CustomMessage, ThinkingLevel, UserMessage
from inspan.bus.model.entries import KnownEntry
from inspan.bus.model.inputs import Lane
from inspan.bus.model.models import Model
from inspan.bus.model.modes import Mode
from inspan.bus.model.placement import Sandbox, SyncedCopy
from inspan.bus.model.records import Created, Notified
from inspan.bus.model.registrants import Hook
from inspan.bus.model.resources import Resources
from inspan.bus.model.snapshots import Restoration, Selection, TurnId
from inspan.bus.model.state import SessionState
from inspan.bus.model.tasks import SessionPresence
from inspan.bus.model.tools import Tool
from inspan.bus.transport.wire import ErrorReply, Notification, Request
from inspan.common.json_values import JsonObject

PARENT_FRONTEND = "parent"  # the kind of frontend with which an extension drives a child session


class PlacementOptions(JsonStruct, frozen=True):
    """Where tools are to run, as the flags say it."""

    on: str | None = None  # a label, `MACHINE:/path`, or `here`
    worktree: bool = False
    sandbox: Sandbox | None = None
    no_sandbox: bool = False


class ConfigChange(JsonStruct, frozen=True):
    """The parts of a session's configuration that someone named. None leaves a part as it is."""

    cwd: str | None = None
    tools: tuple[str, ...] | None = None
    exclude_tools: tuple[str, ...] | None = None
    builtin_tools: bool | None = None
    system_prompt: str | None = None
    append_system_prompt: tuple[str, ...] | None = None
    context_files: bool | None = None
    model_scope: tuple[str, ...] | None = None
    max_turns: int | None = None  # 0 lifts the limit, here and for the cost
    max_cost: float | None = None
    resources: Resources | None = None  # added to the session's; a kind in `without` starts afresh
    drop_extensions: tuple[str, ...] = ()  # of those that were named for it
    placement: PlacementOptions = PlacementOptions()
    check: str | None = None  # the command; an empty one lifts the check
    check_rounds: int | None = None  # for the output schema too
    output_schema: JsonObject | None = None  # an empty one lifts it
    mode: Mode | None = None
    built_in_flags: tuple[str, ...] = ()  # that a command line gave; one that an extension declares too is refused


class ModelSelector(JsonStruct, frozen=True):
    """A model and thinking level as a person names them, before they are resolved."""

    pattern: str | None = None
    provider: str | None = None
    thinking: ThinkingLevel | None = None


class Opened(JsonStruct, frozen=True):
    """The answer to `Open`."""

    state: SessionState
    model: Model | None
    problem: ErrorReply | None = None  # why a prompt would be refused
    catalog: SessionCatalog | None = None
    warnings: tuple[Notified, ...] = ()  # about what was loaded


class Open(Request[Opened], frozen=True):
    """Loads or creates a session, and applies the given configuration and model."""

    session: str
    caller: Caller
    view: str  # `filesystem_view()` of the frontend
    create: Created | None = None  # used if the session does not exist
    change: ConfigChange = ConfigChange()
    selector: ModelSelector = ModelSelector()
    own_tools: tuple[str, ...] = ()  # the tools that the frontend is about to attach with, which `change` may name
    folders: dict[str, str] = {}  # `identify_folders` of the agent directory and the project, to the frontend


class Attach(Request[None], frozen=True):
    """Attaches this connection to a session as a frontend, with any tools and hooks, until it detaches or ends."""

    session: str
    frontend: str  # unique; it is also the incarnation of the calls to its tools
    kind: str
    caller: Caller
    tools: tuple[Tool, ...] = ()
    hooks: tuple[Hook, ...] = ()
    answers: bool = False  # it can put a question to someone

    @property
    def is_parent(self) -> bool:
        return self.kind == PARENT_FRONTEND


class Detach(Request[None], frozen=True):
    """Ends what `Attach` began."""

    session: str
    frontend: str


class Presence(Notification, frozen=True):
    """Tells a session's frontends who is attached and what the session waits for. Neither is in the log."""

    session: str
    frontends: tuple[str, ...]  # their kinds
    waiting: str | None = None  # what holds the session up


class Receipt(JsonStruct, frozen=True):
    """The answer to a `Command`."""

    seq: int  # everything the command did at once is at or before this record
    disposition: Literal["started", "queued", "handled"] = "handled"


class Submit(JsonStruct, frozen=True, tag=True):
    """Sends a prompt, or queues it if the session is busy."""

    message: UserMessage | CustomMessage
    when_busy: Lane | None = None  # None refuses
    wake: bool = True  # when idle, start a run; otherwise only queue
    detach: bool = False
    verbatim: bool = False  # no input hook sees it, and a leading slash means nothing


class Resume(JsonStruct, frozen=True, tag=True):
    """Goes on with what was left: a paused or failed run, or queued input."""

    detach: bool = False


class Abort(JsonStruct, frozen=True, tag=True):
    """Stops what the session is doing, or only its retry or its `!` commands."""

    only: Literal["retry", "shell"] | None = None


class ClearQueue(JsonStruct, frozen=True, tag=True):
    """Takes back all queued input."""


class SetModel(JsonStruct, frozen=True, tag=True):
    """Changes the model or the thinking level, from the next request on."""

    selector: ModelSelector


class SetMode(JsonStruct, frozen=True, tag=True):
    """Changes the permission mode, for every call that has not started yet. None leaves it to the settings."""

    mode: Mode | None


class Reload(JsonStruct, frozen=True, tag=True):
    """Reads settings, instruction files, skills and templates again."""

    reload: bool = False  # the extensions too


class AppendEntry(JsonStruct, frozen=True, tag=True):
    """Adds a draft entry that is not a message: a name, a label, a context edit, usage or custom data."""

    entry: KnownEntry


class Compact(JsonStruct, frozen=True, tag=True):
    """Compacts the conversation now."""

    instructions: str | None = None


class Navigate(JsonStruct, frozen=True, tag=True):
    """Makes another entry the leaf, and may summarise the branch that is left or restore the files."""

    leaf: str | None
    summarise: bool = False
    instructions: str | None = None
    files: bool = False  # restore them too
    undoes: TurnId | None = None  # by taking back only this earlier restoration
    include: Selection = Selection()


class RunUserCommand(JsonStruct, frozen=True, tag=True):
    """Runs a user's `!` command. The model does not see an `excluded` one (`!!`)."""

    command: str
    excluded: bool = False


class Invoke(JsonStruct, frozen=True, tag=True):
    """Runs an extension's command or shortcut at once, even during a run."""

    name: str
    arguments: str = ""
    detach: bool = False


class AnswerQuestion(JsonStruct, frozen=True, tag=True):
    """Answers an open question. The first answer counts, and later ones are refused."""

    question: str
    value: str | bool | None = None


class Wake(JsonStruct, frozen=True, tag=True):
    """Tells the model of something that has happened in the background, and wakes it if it is idle."""

    message: CustomMessage


class SetWait(JsonStruct, frozen=True, tag=True):
    """Says that the agent is waiting for something, or with no `subject`, that this wait is over."""

    key: str
    subject: str | None = None


class Notify(JsonStruct, frozen=True, tag=True):
    """Logs a notification for the session's frontends."""

    notification: Notified | None = None


Action = (
    Submit
    | Resume
    | Abort
    | ClearQueue
    | SetModel
    | SetMode
    | Reload
    | AppendEntry
    | Compact
    | Navigate
    | RunUserCommand
    | Invoke
    | AnswerQuestion
    | Wake
    | SetWait
    | Notify
)


class Command(Request[Receipt], frozen=True):
    """One action on one session. It takes effect once, however often it is sent."""

    session: str
    id: str  # also the id of the input, job or shell command that it starts
    caller: Caller
    action: Action
    after: int | None = None  # the session's seq as the sender last saw it; a repeat is looked for from there


class PreviewRewind(Request[Restoration], frozen=True):
    """Asks what a `Navigate` with `files` would do to them."""

    session: str
    leaf: str | None
    undoes: TurnId | None = None


class SnapshotCheckout(Request[SyncedCopy], frozen=True):
    """Records a checkout as it is now, for several sessions to start from."""

    cwd: str
    label: str | None
    caller: Caller


class ReloadAccess(Request[None], frozen=True):
    """Reads `access.json` again. It is answered once the fleet listens, and admits, as the file now says."""


class FleetStatus(JsonStruct, frozen=True):
    """The fleet's processes and open sessions."""

    processes: list[Process]
    sessions: dict[str, SessionPresence]  # those that are open


class DescribeFleet(Request[FleetStatus], frozen=True):
    """Asks for the fleet's status."""
