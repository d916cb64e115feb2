"""The current branch as Markdown. Replies are Markdown already; all other text is fenced or escaped."""

import re
from collections.abc import Iterator

from msgspec import Raw

from inspan.bus.model.conversation import (
    AssistantMessage,
    BashMessage,
    BranchSummaryMessage,
    CompactionSummaryMessage,
    Content,
    CustomMessage,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    as_blocks,
)
from inspan.bus.model.entries import CompactionEntry, Entry, read_entry
from inspan.bus.model.state import SessionState
from inspan.common.text import fenced, printable
from inspan.frontends.export import prose
from inspan.frontends.shared.entry_summary import Calls, arguments_of, note_on, subject_of
from inspan.frontends.shared.formatting import edit_diff
from inspan.frontends.shared.session_summary import facts_of, title_of
from inspan.store.projections.messages import message_in
from inspan.store.projections.tree import Tree


def render(state: SessionState, entries: list[Raw]) -> Iterator[str]:
    tree = Tree(map(read_entry, entries))
    path = tree.path(state.leaf)
    calls = Calls(tree, path)
    yield f"# {_escaped(title_of(state))}\n\n"
    yield from (printable(f"- {name}: {_escaped(value)}\n") for name, value in facts_of(state))
    speaker = None
    for entry in path:
        message = message_in(entry)
        if isinstance(message, UserMessage | AssistantMessage) and type(message) is not speaker:
            speaker = type(message)
            yield "\n## User\n" if speaker is UserMessage else "\n## Assistant\n"
        if label := tree.labels.get(entry.id):
            yield printable(f"\n*Label: {_escaped(label.text)}*\n")
        yield from (f"\n{printable(paragraph)}\n" for paragraph in _paragraphs(entry, calls) if paragraph.strip())


def _paragraphs(entry: Entry, calls: Calls) -> Iterator[str]:
    message = message_in(entry)
    if isinstance(entry, CompactionEntry):
        yield from ("**Compacted to this summary**", _quoted(entry.summary))
    elif note := note_on(entry):
        yield f"*{_escaped(note)}*"
    match message:
        case UserMessage():
            yield _prose(_text(message.content))
        case AssistantMessage():
            for block in message.content:
                if isinstance(block, Text):
                    yield _prose(block.text)
                elif isinstance(block, Thinking):
                    yield _quoted(f"*Thinking*\n\n{block.thinking}") if block.thinking else ""
                elif calls.unanswered(entry.id, block):
                    yield from _call(block, " (no result)")
            if message.failed:
                yield f"**{message.stop_reason.title()}** {_escaped(message.error_message or '')}"
        case ToolResultMessage():
            call = calls.asked_by.get(entry.id) or ToolCall("", message.tool_name, {})
            yield from _call(call, " (failed)" if message.is_error else "")
            yield _fenced(diff, "diff") if (diff := edit_diff(message.details)) else _fenced(_text(message.content))
        case BashMessage():
            yield from ("**Run by the user**", _fenced(f"$ {message.command}\n{message.output}", "console"))
        case BranchSummaryMessage() | CompactionSummaryMessage():
            yield from ("**Summary of another branch**", _quoted(message.summary))
        case CustomMessage() if message.display:
            yield from (f"**{_escaped(message.custom_type)}**", _quoted(_text(message.content)))


def _call(call: ToolCall, outcome: str) -> Iterator[str]:
    yield f"**{_escaped(call.name)}** {_escaped(subject_of(call))}{outcome}"
    for name, text in arguments_of(call):
        yield from (f"{_escaped(name)}:", _fenced(text))


def _text(content: str | Content) -> str:
    return "\n\n".join(block.text if isinstance(block, Text) else "(an image)" for block in as_blocks(content))


def _prose(text: str) -> str:
    text = printable(text)
    return text if prose.is_contained(text) else _fenced(text)


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in _prose(text).split("\n"))


def _fenced(text: str, language: str = "") -> str:
    text = printable(text).rstrip("\n")
    return fenced(text, language) if text else ""


def _escaped(line: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&~|#]", r"\\\g<0>", " ".join(printable(line).split()))
