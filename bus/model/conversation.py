"""The messages of a conversation. Their JSON form is Pi's, so session files and events move over."""

from typing import Any, Literal, get_args

from msgspec.structs import astuple

from inspan.bus.codec import JsonStruct
from inspan.common.json_values import JsonObject

ThinkingLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
THINKING_LEVELS: tuple[ThinkingLevel, ...] = get_args(ThinkingLevel)
StopReason = Literal["pending", "stop", "toolUse", "length", "error", "aborted", "deferred"]
# Only `rateLimit`, `transient` and `empty` are worth retrying; `overflow` calls for compaction.
ErrorKind = Literal["overflow", "rateLimit", "transient", "empty", "quota", "auth", "refusal", "other"]
_IMPLAUSIBLE = 1e12


class Text(JsonStruct, frozen=True, tag="text"):
    """A block of text."""

    text: str
    text_signature: str | None = None


class Image(JsonStruct, frozen=True, tag="image"):
    """A block with one image."""

    data: str  # base64
    mime_type: str


class Thinking(JsonStruct, frozen=True, tag="thinking"):
    """A block of the model's reasoning."""

    thinking: str
    thinking_signature: str | None = None
    redacted: bool = False


THINK_TAG = "think_tag"  # the signature of thinking that came as a `<think>` element, and goes back as one


class ToolCall(JsonStruct, frozen=True, tag="toolCall"):
    """A block in which the model calls a tool."""

    id: str
    name: str
    arguments: JsonObject
    thought_signature: str | None = None
    arguments_error: str | None = None  # why the model's text was not a JSON object


Content = tuple[Text | Image, ...]
ReplyBlock = Text | Thinking | ToolCall


class Span(JsonStruct, frozen=True):
    """A run of text in one style, within a line of a `View`."""

    text: str
    style: str = ""  # any of: bold italic underline strike accent success warning error muted heading code


View = tuple[tuple[Span, ...], ...]  # lines that an extension has drawn, for any frontend to show


class Cost(JsonStruct, frozen=True, omit_defaults=False):
    """What a request cost, in US dollars."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0
    total: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.total + other.total,
        )


class Usage(JsonStruct, frozen=True, omit_defaults=False):
    """The tokens that a request used. `input` leaves out cached ones; `reasoning` is part of `output`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    total_tokens: int = 0
    cost: Cost = Cost()

    @property
    def prompt_tokens(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def context_tokens(self) -> int:
        return self.total_tokens or self.prompt_tokens + self.output

    @property
    def is_plausible(self) -> bool:
        """Whether the figures are small enough to add up. Others could overflow what JSON or SQLite can hold."""
        figures: tuple[float, ...] = (*astuple(self)[:-1], *astuple(self.cost))
        return min(figures) > -_IMPLAUSIBLE and max(figures) < _IMPLAUSIBLE

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.reasoning + other.reasoning,
            self.context_tokens + other.context_tokens,
            self.cost + other.cost,
        )


class ToolDeclaration(JsonStruct, frozen=True):
    """A tool as the model is told of it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: JsonObject


class ToolName(JsonStruct, frozen=True):
    """A reference to a tool by its name."""

    name: str


class FileStamp(JsonStruct, frozen=True):
    """Which version of a file the model has seen, so that it cannot overwrite a newer one."""

    path: str
    stamp: str


class CallFailure(JsonStruct, frozen=True):
    """How a tool call failed, for frontends. The last line of the tool's text tells the model the same."""

    kind: Literal["exit", "aborted", "lost"]
    exit_code: int | None = None


class _Message(JsonStruct, frozen=True, tag_field="role", kw_only=True):
    timestamp: int  # Unix milliseconds


class SystemMessage(_Message, frozen=True, tag="system"):
    """A change to the system prompt and tools. The first one in a session holds all of both."""

    content: str
    sections: dict[str, str | None] | None = None  # None as a value removes the section
    tools_added: tuple[ToolDeclaration, ...] = ()
    tools_removed: tuple[ToolName, ...] = ()


class UserMessage(_Message, frozen=True, tag="user"):
    """A prompt."""

    content: str | Content


class AssistantMessage(_Message, frozen=True, tag="assistant"):
    """One reply of a model, whether it ended well or failed."""

    content: tuple[ReplyBlock, ...]
    api: str
    provider: str
    model: str
    usage: Usage
    stop_reason: StopReason
    error_message: str | None = None
    error_kind: ErrorKind | None = None
    retry_after_ms: int | None = None
    thinking_level: str | None = None
    response_model: str | None = None
    response_id: str | None = None
    raw_stop_reason: str | None = None
    duration_ms: int | None = None

    @property
    def failed(self) -> bool:
        return self.stop_reason in ("error", "aborted")

    @property
    def problem(self) -> str | None:
        """Why it is not a finished answer."""
        if self.failed:
            return self.error_message or "The request failed."
        return "The answer was cut off by the model's output limit." if self.stop_reason == "length" else None

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [block for block in self.content if isinstance(block, ToolCall)]


class ToolResultMessage(_Message, frozen=True, tag="toolResult"):
    """The result of one tool call."""

    tool_call_id: str
    tool_name: str
    content: Content
    is_error: bool
    details: Any = None  # for display; never sent to the model
    usage: Usage | None = None
    duration_ms: int | None = None
    file_stamp: FileStamp | None = None
    view: View | None = None  # shown in place of the content
    failure: CallFailure | None = None
    loaded_tools: tuple[str, ...] = ()  # deferred tools that are declared from here on
    quotes_user: bool = False  # these two are as in `ToolResult`
    pinned: bool = False


class BashMessage(_Message, frozen=True, tag="bashExecution"):
    """A command that the user ran with `!` or `!!`."""

    command: str
    output: str
    cancelled: bool
    truncated: bool
    exit_code: int | None = None
    full_output_path: str | None = None
    full_output_error: str | None = None
    exclude_from_context: bool = False


class CustomMessage(_Message, frozen=True, tag="custom"):
    """A message from an extension. The model gets it as a user message."""

    custom_type: str
    content: str | Content
    display: bool
    details: Any = None
    view: View | None = None


class BranchSummaryMessage(_Message, frozen=True, tag="branchSummary"):
    """The summary of a branch that the user navigated away from."""

    summary: str
    from_id: str


class CompactionSummaryMessage(_Message, frozen=True, tag="compactionSummary"):
    """The summary that replaces the compacted part of a conversation."""

    summary: str
    tokens_before: int


# What a provider can be sent. Every other message is first turned into a user message, or left out.
ModelMessage = SystemMessage | UserMessage | AssistantMessage | ToolResultMessage
Message = ModelMessage | BashMessage | CustomMessage | BranchSummaryMessage | CompactionSummaryMessage


def as_blocks(content: str | Content) -> Content:
    return (Text(content),) if isinstance(content, str) else content


def text_of(content: str | Content | tuple[ReplyBlock, ...]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block.text for block in content if isinstance(block, Text) and block.text)


def lines_of(view: View) -> list[str]:
    return ["".join(span.text for span in line) for line in view]
