"""The hooks: what a session's extensions, or a frontend that registered one, are asked at each point of a run."""

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.compactor import SummaryInput
from inspan.bus.model.conversation import CustomMessage, ModelMessage, UserMessage
from inspan.bus.model.modes import Mode
from inspan.bus.model.tools import ToolResult
from inspan.bus.model.tree_jobs import Summary, TreeJob
from inspan.bus.transport.wire import Request
from inspan.common.json_values import JsonObject


class HookRequest(JsonStruct, frozen=True, kw_only=True):
    """The base of every call to a hook. It may be sent again, and is withdrawn with `Cancel`."""

    work: str = ""


class ToolCallDecision(JsonStruct, frozen=True):
    """Whether a tool call may run, and with which arguments."""

    block: str | None = None  # the reason
    arguments: JsonObject | None = None  # replaces the call's, without another validation
    terminate: bool = False


class BeforeTool(Request[ToolCallDecision], HookRequest, frozen=True):
    """Asks whether a tool call may run."""

    session: str
    call_id: str
    name: str
    arguments: JsonObject
    read_only: bool = False
    mode: Mode | None = None


class AfterTool(Request[ToolResult], HookRequest, frozen=True):
    """Lets a hook change a tool call's result."""

    session: str
    call_id: str
    name: str
    arguments: JsonObject
    result: ToolResult


class InputResult(JsonStruct, frozen=True):
    """A prompt as the input hooks left it."""

    message: UserMessage | None  # None: an extension has dealt with it


class OnInput(Request[InputResult], HookRequest, frozen=True):
    """Lets a hook change a prompt, or handle it instead of the model."""

    message: UserMessage
    busy: bool


class OnUserCommand(Request[str], HookRequest, frozen=True):
    """Lets a hook change a user's `!` command. The answer is the command to run, and a failure refuses it."""

    command: str


class DecideTrust(Request[bool | None], HookRequest, frozen=True):
    """Asks whether to trust the project. None leaves that to the user."""

    needs_trust: tuple[str, ...]


class InjectedMessages(JsonStruct, frozen=True):
    """The messages that hooks add to the conversation."""

    messages: tuple[CustomMessage, ...] = ()
    resume: bool = False  # the model is to answer them


class BeforeRun(Request[InjectedMessages], HookRequest, frozen=True):
    """Lets hooks add messages before the model sees a prompt."""

    prompt: str


class AfterTurn(Request[InjectedMessages], HookRequest, frozen=True):
    """Lets hooks add messages after a turn."""

    messages: tuple[ModelMessage, ...]  # the reply, and the results of its calls


class BeforeSettling(Request[InjectedMessages], HookRequest, frozen=True):
    """Lets hooks add messages, and keep the run going, once the model has finished."""

    answer: str


class TransformContext(Request[tuple[ModelMessage, ...] | None], HookRequest, frozen=True):
    """Lets hooks change the messages of one model request. None leaves them as they are."""

    messages: tuple[ModelMessage, ...]


class SummaryDecision(JsonStruct, frozen=True):
    """Whether a compaction or a navigation goes ahead, and with which summary."""

    cancel: bool = False
    summary: Summary | None = None  # used in place of the compactor's


class BeforeCompaction(Request[SummaryDecision], HookRequest, frozen=True):
    """Lets a hook cancel a compaction, or write its summary."""

    job: TreeJob
    summary_input: SummaryInput
    tokens: int


class BeforeNavigation(Request[SummaryDecision], HookRequest, frozen=True):
    """Lets a hook cancel a navigation, or write its summary."""

    job: TreeJob
    old_leaf: str | None
