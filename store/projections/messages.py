"""What an entry says to the model, and roughly how many tokens that takes."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec.structs import replace

from inspan.bus.codec import encode
from inspan.bus.model.conversation import (
    AssistantMessage,
    BashMessage,
    BranchSummaryMessage,
    CompactionSummaryMessage,
    Content,
    CustomMessage,
    Image,
    Message,
    ModelMessage,
    ReplyBlock,
    SystemMessage,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    text_of,
)
from inspan.bus.model.entries import BranchSummaryEntry, CustomMessageEntry, Entry, MessageEntry, Replacement
from inspan.common.text import fenced

CHARS_PER_TOKEN = 4
_CHARS_PER_IMAGE = 4800
EDITABLE = (UserMessage, AssistantMessage, ToolResultMessage, CustomMessage)


def entry_time(entry: Entry) -> int:
    try:
        return round(datetime.fromisoformat(entry.timestamp).timestamp() * 1000)
    except ValueError:
        return 0


def message_in(entry: Entry) -> Message | None:
    """The message that an entry adds to the conversation. A compaction has none, as its effect depends on the path."""
    match entry:
        case MessageEntry():
            return entry.message
        case CustomMessageEntry():
            at = entry_time(entry)
            return CustomMessage(
                entry.custom_type, entry.content, entry.display, entry.details, entry.view, timestamp=at
            )
        case BranchSummaryEntry() if entry.summary:
            return BranchSummaryMessage(entry.summary, entry.from_id, timestamp=entry_time(entry))
    return None


def edited_message_in(entry: Entry, edits: Mapping[str, Replacement | None]) -> Message | None:
    """The entry's message after its context edit, if `edits` has one. An edit that makes no sense changes nothing."""
    message = message_in(entry)
    if message and entry.id in edits:
        with suppress(msgspec.ValidationError):
            return edited(message, edits[entry.id])
    return message


def edited(message: Message, replacement: Replacement | None) -> Message | None:
    """The message with new content, or None if it is hidden. Raises msgspec.ValidationError for unsuitable content."""
    if not isinstance(message, EDITABLE):
        return message
    if replacement is None:
        return None
    content = replacement.content
    if not isinstance(content, str):
        shape = tuple[ReplyBlock, ...] if isinstance(message, AssistantMessage) else Content
        content = msgspec.convert(msgspec.to_builtins(content), shape)
    elif isinstance(message, AssistantMessage | ToolResultMessage):
        content = (Text(content),)
    return replace(message, content=content)


def for_model(message: Message) -> ModelMessage | None:
    """The message in a form that a provider can be sent, or None if the model is not to see it."""
    content: str | Content
    match message:
        case BashMessage():
            if message.exclude_from_context:
                return None
            content = _command_report(message)
        case CustomMessage():
            content = message.content
        case BranchSummaryMessage():
            content = f"Another branch of this conversation was tried and left. In short:\n\n{_tagged(message.summary)}"
        case CompactionSummaryMessage():
            content = f"This stands in for the earlier part of the conversation:\n\n{_tagged(message.summary)}"
        case _:
            return message
    return UserMessage(content, timestamp=message.timestamp)


def _tagged(summary: str) -> str:
    return f"<summary>\n{summary}\n</summary>"


def _command_report(ran: BashMessage) -> str:
    lines = [f"I ran `{ran.command}`", fenced(ran.output) if ran.output else "It printed nothing."]
    if ran.cancelled:
        lines.append("I cancelled it.")
    elif ran.exit_code:
        lines.append(f"It exited with code {ran.exit_code}.")
    if ran.truncated and ran.full_output_path:
        lines.append(f"That is only part of its output; all of it is in {ran.full_output_path}")
    return "\n".join(lines)


def estimate_tokens(message: Message) -> int:
    return -(-_characters(message) // CHARS_PER_TOKEN)


def text_tokens(text: str) -> int:
    return -(-len(text) // CHARS_PER_TOKEN)


def call_tokens(call: ToolCall) -> int:
    return _block_characters(call) // CHARS_PER_TOKEN


def _characters(message: Message) -> int:
    match message:
        case SystemMessage():
            sections = sum(len(text or "") for text in (message.sections or {}).values())
            return len(message.content) + sections + sum(len(encode(tool)) for tool in message.tools_added)
        case BashMessage():
            return 0 if message.exclude_from_context else len(message.command) + len(message.output)
        case AssistantMessage() if message.failed:  # only the text of an interrupted reply is sent
            return len(text_of(message.content)) if message.stop_reason == "aborted" else 0
        case BranchSummaryMessage() | CompactionSummaryMessage():
            return len(message.summary)
    content = message.content
    return len(content) if isinstance(content, str) else sum(map(_block_characters, content))


def _block_characters(block: ReplyBlock | Image) -> int:
    if isinstance(block, Text):
        return len(block.text)
    if isinstance(block, Thinking):
        return len(block.thinking)
    return _CHARS_PER_IMAGE if isinstance(block, Image) else len(block.name) + len(encode(block.arguments))
