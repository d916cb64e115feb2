"""The blocks that an entry of the log makes, and those of a reply that is still arriving."""

import re

from inspan.bus.messages.workers import Delta
from inspan.bus.model import conversation
from inspan.bus.model.conversation import as_blocks, lines_of, text_of
from inspan.bus.model.entries import CompactionEntry, Entry
from inspan.frontends.client.extensions import view_of
from inspan.frontends.shared.formatting import count
from inspan.frontends.shared.transcript.blocks import (
    Block,
    Collapsible,
    ExtensionEntry,
    Note,
    Prompt,
    Prose,
    ShellBlock,
    Thought,
    ToolCallBlock,
)
from inspan.frontends.shared.transcript.pieces import Piece, split
from inspan.frontends.shared.typed_prompt import collapse_skill
from inspan.store.projections.messages import message_in

_ARGUMENT = re.compile(r'"(path|command|pattern)"\s*:\s*"((?:[^"\\]|\\.)*)')
_ARGUMENTS_READ = 1000  # characters, in which to look for what a call is about
Calls = dict[str, ToolCallBlock]  # by the id that the model gave


def blocks_of(entry: Entry, calls: Calls) -> list[Block]:
    """The blocks of one entry. New tool calls are also put in `calls`, where their results will look for them."""
    blocks = _blocks_of(entry, calls)
    for place, block in enumerate(blocks):
        block.entry = entry.id
        block.place = place
    return blocks


def _blocks_of(entry: Entry, calls: Calls) -> list[Block]:
    if isinstance(entry, CompactionEntry):
        return [Collapsible(entry.summary, f"Compacted {count(entry.tokens_before)} tokens into a summary")]
    message = message_in(entry)
    view = view_of(entry)
    is_hidden = isinstance(message, conversation.CustomMessage) and not message.display
    if view is not None and not is_hidden:
        return [ExtensionEntry("\n".join(lines_of(view)), view)]
    match message:
        case conversation.UserMessage():
            images = tuple(part for part in as_blocks(message.content) if isinstance(part, conversation.Image))
            text, skill = collapse_skill(text_of(message.content))
            return [Prompt(text, images, skill)]
        case conversation.AssistantMessage():
            return _reply(message, calls)
        case conversation.BashMessage():
            return [ShellBlock(message.output, message.command, message.exclude_from_context, message)]
        case conversation.CustomMessage(display=True):
            return [Collapsible(text_of(message.content), message.custom_type, unfolded=True)]
        case conversation.BranchSummaryMessage():
            return [Collapsible(message.summary, "Summary of the branch that was left")]
    return []


def _reply(reply: conversation.AssistantMessage, calls: Calls) -> list[Block]:
    made: list[Block] = []
    for part in reply.content:
        if isinstance(part, conversation.Text):
            made += StreamedText("text", part.text).blocks()
        elif isinstance(part, conversation.Thinking):
            made += StreamedText("thinking", "Withheld by the provider." if part.redacted else part.thinking).blocks()
        elif not reply.failed:
            follows_a_read = bool(made) and isinstance(made[-1], ToolCallBlock) and made[-1].name == "read"
            calls[part.id] = ToolCallBlock("", part.name, part.arguments, gap=not follows_a_read)
            made.append(calls[part.id])
    endings = {
        "error": Note(reply.error_message or "The request failed.", "error", "✗"),
        "aborted": Note("Interrupted", "warning", "■"),
        "length": Note("The reply was cut off by the model's output limit.", "warning", "■"),
    }
    return [*made, endings[reply.stop_reason]] if reply.stop_reason in endings else made


class StreamedText:
    """Text or thinking that grows. It is cut into pieces when it is next drawn, not for every delta."""

    def __init__(self, kind: str, text: str = "") -> None:
        self._thinking = kind == "thinking"
        self._unread = [text]
        self._blocks: list[Block] = []

    def add(self, text: str) -> None:
        self._unread.append(text)

    def blocks(self) -> list[Block]:
        if more := "".join(self._unread):
            self._unread.clear()
            last = self._blocks.pop() if self._blocks else Block("")
            for piece in split(Piece(last.text + more, last.gap)):
                head = next((first for first in self._blocks[:1] if isinstance(first, Thought)), None)
                block = Thought(piece.text, head) if self._thinking else Prose(piece.text)
                block.gap = piece.gap
                block.unfolded = last.unfolded
                self._blocks.append(block)
        return self._blocks


class StreamedCall:
    """A tool call whose arguments are still arriving."""

    def __init__(self, first: Delta) -> None:
        self._call = ToolCallBlock("", first.tool_name)
        self._start = ""

    def add(self, text: str) -> None:
        call = self._call
        call.received += len(text)
        call.revision += 1
        if len(self._start) < _ARGUMENTS_READ:
            self._start += text[:_ARGUMENTS_READ]
            found = _ARGUMENT.findall(self._start)
            call.arguments = {name: value.replace("\\n", "\n").replace('\\"', '"') for name, value in found}

    def blocks(self) -> list[Block]:
        return [self._call]
