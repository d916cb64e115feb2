"""What handlers are told by a session's hooks, and what they may answer. docs/extensions.md has the table."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from inspan.bus.model.conversation import (
    AssistantMessage,
    Image,
    Message,
    ModelMessage,
    Span,
    ToolResultMessage,
    View,
    text_of,
)
from inspan.bus.model.models import Model
from inspan.bus.model.modes import Mode
from inspan.bus.model.tools import ToolResult
from inspan.common.json_values import JsonObject
from inspan.common.text import printable, well_formed

Drawing = str | Iterable[str | Span | Iterable[str | Span]]  # text, or lines that are each text or spans


class SessionStart(Struct, frozen=True):
    """The event `session_start`: the extensions have been loaded."""

    reason: Literal["startup", "reload", "restart"]


class SessionShutdown(Struct, frozen=True):
    """The event `session_shutdown`: the extensions are about to be unloaded."""


class FlagGiven(Struct, frozen=True):
    """The event `flag_given`: an extension's flag was on the command line."""

    name: str
    value: str | bool


class ProjectTrust(Struct, frozen=True):
    """The event `project_trust`: may this project's own files be loaded?"""

    cwd: str
    paths: tuple[str, ...]  # what the project would load


class Input(Struct, frozen=True):
    """The event `input`: the user has sent a prompt."""

    text: str
    images: tuple[Image, ...]
    busy: bool


class UserBash(Struct, frozen=True):
    """The event `user_bash`: a `!` command is about to run."""

    command: str


class BeforeAgentStart(Struct, frozen=True):
    """The event `before_agent_start`: a run is about to start."""

    prompt: str


class ModelContext(Struct, frozen=True):
    """The event `context`: the messages that the model is about to be sent."""

    messages: list[ModelMessage]  # without the system prompt


class ProviderRequest(Struct, frozen=True):
    """The event `before_provider_request`: an HTTP request is about to be sent."""

    model: Model
    headers: dict[str, str]
    payload: JsonObject


class ProviderResponse(Struct, frozen=True):
    """The event `after_provider_response`: the status and headers have arrived."""

    model: Model
    status: int
    headers: dict[str, str]


class ToolUse(Struct, frozen=True):
    """The event `tool_call`: a tool is about to run."""

    id: str
    name: str
    arguments: JsonObject
    read_only: bool
    mode: Mode | None = None  # None: nobody has chosen one


class ToolOutcome(Struct, frozen=True):
    """The event `tool_result`: a tool has run, and its result is not yet logged."""

    id: str
    name: str
    arguments: JsonObject
    result: ToolResult

    @property
    def text(self) -> str:
        return text_of(self.result.content)


class TurnEnd(Struct, frozen=True):
    """The event `turn_end`: a reply and its tool calls are finished."""

    message: AssistantMessage
    tool_results: tuple[ToolResultMessage, ...]


class BeforeSettle(Struct, frozen=True):
    """The event `agent_before_settle`: the model has answered, and the run is about to end."""

    answer: str


class BeforeCompact(Struct, frozen=True):
    """The event `session_before_compact`: a compaction is about to start."""

    reason: str
    instructions: str | None
    messages: tuple[Message, ...]  # what the summary stands in for
    previous_summary: str | None
    tokens: int


class BeforeTree(Struct, frozen=True):
    """The event `session_before_tree`: the session is about to navigate to another entry."""

    old_leaf: str | None
    new_leaf: str | None
    wants_summary: bool
    instructions: str | None
    messages: tuple[Message, ...]  # those that are left behind


class Block(Struct, frozen=True):
    """Refuses a prompt, a tool call or a `!` command, or cancels a compaction or a navigation."""

    reason: str = ""
    terminate: bool = False  # for a tool call: the model is not asked again


class Handled(Struct, frozen=True):
    """The input has been dealt with, and the model never sees it."""


class Continue(Struct, frozen=True):
    """Sends the model this message, and has it answer."""

    text: str


class ToolError(Exception):
    """A refusal that a tool or a command means to make. Its message is passed on, and nothing is reported as a bug."""


def as_view(drawing: Any) -> View:
    def span(part: str | Span) -> Span:
        text, style = (part.text, part.style) if isinstance(part, Span) else (part, "")
        return Span(printable(well_formed(str(text))).replace("\n", " "), style)

    lines = drawing.split("\n") if isinstance(drawing, str) else drawing
    return tuple(tuple(map(span, [line] if isinstance(line, str | Span) else line)) for line in lines)
