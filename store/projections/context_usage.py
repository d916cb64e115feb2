"""The projection from a branch to what fills the model's window."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from inspan.bus.codec import encode
from inspan.bus.model.conversation import (
    AssistantMessage,
    BashMessage,
    BranchSummaryMessage,
    CompactionSummaryMessage,
    CustomMessage,
    Image,
    Message,
    SystemMessage,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    as_blocks,
    text_of,
)
from inspan.store.projections.branch import Branch
from inspan.store.projections.messages import CHARS_PER_TOKEN, estimate_tokens
from inspan.store.projections.system_prompt_patches import SystemPrompt

_SECTION_KINDS = {"project_context": "Instruction files", "skills": "List of skills"}
_BLOCK_KINDS = {Text: "Replies", Thinking: "Thinking", ToolCall: "Tool calls"}


class ContextPart(NamedTuple):
    """One thing in the context, with an estimate of its tokens."""

    kind: str
    tokens: int
    about: str | ToolCall  # the start of its text, its name, or the call that it is or answers


def context_parts(branch: Branch) -> list[ContextPart]:
    """All that the model is sent. The estimates are scaled to add up to the provider's last count."""
    parts = list(_prompt_parts(branch.prompt))
    calls: dict[str, ToolCall] = {}
    for message in branch.messages:
        if isinstance(message, AssistantMessage):
            calls = {call.id: call for call in message.tool_calls}
        parts += _message_parts(message, calls)
    scale = branch.tokens / (sum(part.tokens for part in parts) or 1)
    totals = [round(total * scale) for total in accumulate((part.tokens for part in parts), initial=0)]
    sizes = (after - before for before, after in pairwise(totals))  # rounding each by itself would change the sum
    return [part._replace(tokens=size) for part, size in zip(parts, sizes, strict=True) if part.tokens]


def _prompt_parts(prompt: SystemPrompt) -> Iterator[ContextPart]:
    for name, text in [("", prompt.content), *prompt.sections.items()]:
        yield ContextPart(_SECTION_KINDS.get(name, "System prompt"), len(text) // CHARS_PER_TOKEN, name)
    for tool in prompt.tools.values():
        yield ContextPart("Tool declarations", len(encode(tool)) // CHARS_PER_TOKEN, tool.name)


def _message_parts(message: Message, calls: dict[str, ToolCall]) -> Iterator[ContextPart]:
    match message:
        case SystemMessage():
            pass  # the system prompt is the sum of these
        case AssistantMessage():
            for block in message.content:
                tokens = estimate_tokens(replace(message, content=(block,)))
                about = block if isinstance(block, ToolCall) else text_of((block,))
                yield ContextPart(_BLOCK_KINDS[type(block)], tokens, about)
        case BashMessage():
            yield ContextPart("Your commands", estimate_tokens(message), message.command)
        case CompactionSummaryMessage() | BranchSummaryMessage():
            yield ContextPart("Summaries", estimate_tokens(message), message.summary)
        case ToolResultMessage():
            yield from _text_and_images("Tool results", message, calls.get(message.tool_call_id, message.tool_name))
        case CustomMessage():
            yield from _text_and_images("Notes to the model", message, message.custom_type)
        case UserMessage():
            yield from _text_and_images("Your messages", message, text_of(message.content))


def _text_and_images(
    kind: str, message: UserMessage | CustomMessage | ToolResultMessage, about: str | ToolCall
) -> Iterator[ContextPart]:
    images = tuple(block for block in as_blocks(message.content) if isinstance(block, Image))
    image_tokens = estimate_tokens(replace(message, content=images))
    yield ContextPart(kind, estimate_tokens(message) - image_tokens, about)
    yield ContextPart("Images", image_tokens, about)
