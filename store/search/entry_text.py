"""What an entry says as plain text, for searching, recalling and listing."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from inspan.bus.model.conversation import (
    AssistantMessage,
    BashMessage,
    BranchSummaryMessage,
    CompactionSummaryMessage,
    CustomMessage,
    Message,
    ReplyBlock,
    SystemMessage,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    text_of,
)
from inspan.bus.model.entries import CompactionEntry, Entry, LabelEntry, SessionInfoEntry
from inspan.store.projections.messages import message_in


class EntryText(NamedTuple):
    """An entry's plain text, and its kind: `user`, `assistant`, `tool bash` and so on."""

    kind: str
    text: str


def entry_text(entry: Entry, *, thinking: bool = True) -> EntryText | None:
    """An entry's text. None for bookkeeping, and for the system prompt, which is much the same in every session."""
    if message := message_in(entry):
        return message_text(message, thinking=thinking)
    match entry:
        case CompactionEntry():
            return EntryText("summary", entry.summary)
        case SessionInfoEntry() if entry.name:
            return EntryText("name", entry.name)
        case LabelEntry() if entry.label:
            return EntryText("label", entry.label)
    return None


def message_text(message: Message, *, thinking: bool) -> EntryText | None:
    match message:
        case SystemMessage():
            return None
        case AssistantMessage():
            blocks = (block for block in message.content if thinking or not isinstance(block, Thinking))
            parts = map(_block_text, blocks)
            return EntryText("assistant", "\n".join(filter(None, (*parts, message.error_message))))
        case ToolResultMessage():
            return EntryText(f"tool {message.tool_name}", text_of(message.content))
        case BashMessage():
            return EntryText("shell", f"{message.command}\n{message.output}")
        case BranchSummaryMessage() | CompactionSummaryMessage():
            return EntryText("summary", message.summary)
        case CustomMessage():
            return EntryText(message.custom_type or "custom", text_of(message.content))
    return EntryText("user", text_of(message.content))


def _block_text(block: ReplyBlock) -> str:
    if isinstance(block, ToolCall):
        return call_text(block)
    return block.text if isinstance(block, Text) else block.thinking


def call_text(call: ToolCall) -> str:
    """A tool call as text. Its arguments are not in JSON, where an escaped line feed would join the next word."""
    return f"{call.name}: {' '.join(_values(call.arguments))}"


def _values(arguments: Any) -> Iterator[str]:
    stack = [arguments]
    while stack:
        value = stack.pop()
        if isinstance(value, dict | list):
            stack += reversed(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            yield str(value)
