"""The events of JSON mode, RPC mode and the SDK. Their JSON form is Pi's."""

from typing import Any, Literal

from inspan.bus.codec import JsonStruct
from inspan.bus.model.checks import CheckResult
from inspan.bus.model.conversation import AssistantMessage, Content, Message, ToolCall, ToolResultMessage, Usage, View
from inspan.bus.model.entries import Entry
from inspan.bus.model.modes import Mode
from inspan.bus.model.questions import MessageFormat
from inspan.bus.model.tasks import Task
from inspan.bus.model.tree_jobs import Compacted
from inspan.common.json_values import JsonObject


def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)[1:]


class Event(JsonStruct, frozen=True, tag=_snake_case):
    """The base of all events. Its `type` in JSON is the class's name in snake case."""


class SessionHeader(Event, frozen=True, tag="session"):
    """The first line of JSON mode, which identifies the session."""

    version: int
    id: str
    timestamp: str
    cwd: str
    parent_session: str | None = None


class AgentStart(Event, frozen=True):
    """The agent has started to work on a prompt."""


class AgentEnd(Event, frozen=True):
    """The agent has stopped, with the messages that it added. A retry may follow."""

    messages: list[Message]
    will_retry: bool


class AgentSettled(Event, frozen=True):
    """The run is over, and nothing more happens without a command."""

    aborted: bool
    paused: str | None = None


class TurnStart(Event, frozen=True):
    """A turn has started: one model request and its tool calls."""


class TurnEnd(Event, frozen=True):
    """A turn has ended, with its reply and tool results."""

    message: AssistantMessage | None
    tool_results: list[ToolResultMessage]


class MessageStart(Event, frozen=True):
    """A message has started."""

    message: Message


class MessageEnd(Event, frozen=True):
    """A message is complete."""

    message: Message


class BlockEvent(JsonStruct, frozen=True):
    """The start, a delta or the end of one block of a streamed reply."""

    type: str  # `text_`, `thinking_` or `toolcall_`, then `start`, `delta` or `end`
    content_index: int
    delta: str | None = None
    content: str | None = None
    tool_call: ToolCall | None = None
    id: str | None = None
    tool_name: str | None = None


class MessageUpdate(Event, frozen=True):
    """More of a streamed reply."""

    assistant_message_event: BlockEvent
    usage: Usage

    @property
    def text(self) -> str:
        """More of the answer, or "" if this is about something else."""
        block = self.assistant_message_event
        return block.delta or "" if block.type == "text_delta" else ""


class Result(JsonStruct, frozen=True):
    """A tool's result, whole or so far."""

    content: Content
    details: Any = None
    structured_content: Any = None
    usage: Usage | None = None
    terminate: bool = False
    view: View | None = None


class ToolExecutionStart(Event, frozen=True):
    """A tool call has started."""

    tool_call_id: str
    tool_name: str
    args: JsonObject


class ToolExecutionUpdate(Event, frozen=True):
    """A running tool call has more output."""

    tool_call_id: str
    tool_name: str
    args: JsonObject
    partial_result: Result


class ToolExecutionEnd(Event, frozen=True):
    """A tool call has ended."""

    tool_call_id: str
    tool_name: str
    result: Result
    is_error: bool
    duration_ms: int | None = None


class QueueUpdate(Event, frozen=True):
    """The queue has changed, and now holds these texts."""

    steering: list[str]
    follow_up: list[str]


class CompactionStart(Event, frozen=True):
    """A compaction has started."""

    reason: str


class CompactionEnd(Event, frozen=True):
    """A compaction has succeeded, failed or been aborted."""

    reason: str
    aborted: bool
    will_retry: bool
    result: Compacted | None = None
    error_message: str | None = None


class AutoRetryStart(Event, frozen=True):
    """A model request has failed, and will be retried after a delay."""

    attempt: int
    max_attempts: int
    delay_ms: int
    error_message: str


class AutoRetryEnd(Event, frozen=True):
    """The retries have succeeded, or been given up."""

    success: bool
    attempt: int
    final_error: str | None = None


class CheckStart(Event, frozen=True):
    """The session's check has started."""

    command: str


class CheckEnd(Event, frozen=True):
    """The check has ended. It has no result if it was aborted, or its executor was lost."""

    result: CheckResult | None = None


class AnswerRejected(Event, frozen=True):
    """The model's answer does not fit the output schema."""

    attempt: int
    problem: str


class SummarizationRetryScheduled(Event, frozen=True):
    """A request for a summary has failed, and will be retried after a delay."""

    attempt: int
    max_attempts: int
    delay_ms: int
    error_message: str


class SummarizationRetryAttemptStart(Event, frozen=True):
    """A retry of a request for a summary has started."""

    source: Literal["compaction", "branchSummary"]
    reason: str | None = None


class SummarizationRetryFinished(Event, frozen=True):
    """The retries of a request for a summary are over."""


class EntryAppended(Event, frozen=True):
    """An entry that is not a message was added."""

    entry: Entry


class SessionInfoChanged(Event, frozen=True):
    """The session's name has changed."""

    name: str | None = None


class PermissionModeChanged(Event, frozen=True):
    """The permission mode has changed."""

    mode: Mode | None  # None: the settings decide again


class ThinkingLevelChanged(Event, frozen=True):
    """The thinking level has changed."""

    level: str


class BashExecutionUpdate(Event, frozen=True):
    """A shell command of the user's has more output."""

    delta: str
    id: Any = None


class LeafChanged(Event, frozen=True):
    """The session has navigated to another entry."""

    leaf_id: str | None


class TaskUpdate(Event, frozen=True):
    """A task has appeared or changed. Only a client that follows the list of tasks gets it."""

    task: Task
    alert: bool  # this is the moment to tell the user


class TaskRemoved(Event, frozen=True):
    """A task has left the list with no last update, as when its session was deleted."""

    task_id: str


class Notification(Event, frozen=True):
    """A warning from inspan."""

    message: str


class ExtensionError(Event, frozen=True):
    """An extension's handler has failed."""

    extension_path: str
    event: str
    error: str


class ExtensionUiRequest(Event, frozen=True):
    """A question, which waits for an answer, or something to show. `method` says which fields apply."""

    id: str
    method: str
    title: str | None = None
    message: str | None = None
    options: tuple[str, ...] | None = None
    placeholder: str | None = None
    prefill: str | None = None
    timeout: int | None = None
    format: MessageFormat = "text"  # of a question's message
    free_text: bool = False  # a selection also takes text that is none of its options
    notify_type: str | None = None
    text: str | None = None
    status_key: str | None = None
    status_text: str | None = None
    widget_key: str | None = None
    widget_lines: list[str] | None = None
    widget_placement: str | None = None


class ExtensionUiResolved(Event, frozen=True):
    """A question was answered or dismissed, by any frontend."""

    id: str
    value: str | bool | None = None
