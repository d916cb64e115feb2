"""An entry or a tool call in a line of plain text, for an export or a drawing of the tree."""

from collections.abc import Iterable, Iterator

import msgspec

from inspan.bus.codec import encode
from inspan.bus.model.conversation import ToolCall, ToolResultMessage
from inspan.bus.model.entries import (
    ContextEditEntry,
    Entry,
    ModelChangeEntry,
    OpaqueEntry,
    Pruned,
    ThinkingLevelEntry,
    reply_in,
)
from inspan.common.text import one_line
from inspan.store.projections.activity import describe_call
from inspan.store.projections.messages import message_in
from inspan.store.projections.tree import Tree, lineage
from inspan.store.search.entry_text import EntryText, entry_text

_WIDTH = 120


class Calls:
    """Pairs calls with results, so that each pair can be shown as one."""

    def __init__(self, tree: Tree, entries: Iterable[Entry]) -> None:
        self.asked_by: dict[str, ToolCall] = {}  # by the id of the result's entry
        self._answered: set[tuple[str, str]] = set()
        for entry in entries:
            if isinstance(result := message_in(entry), ToolResultMessage):
                for ancestor in lineage(tree.parents, entry.id):
                    if reply := reply_in(tree.entries[ancestor]):
                        for call in reply.tool_calls:
                            if call.id == result.tool_call_id:
                                self.asked_by[entry.id] = call
                                self._answered.add((ancestor, call.id))
                        break

    def unanswered(self, entry_id: str, call: ToolCall) -> bool:
        return (entry_id, call.id) not in self._answered


def subject_of(call: ToolCall) -> str:
    """What a call is about, on one line."""
    return describe_call(call.arguments, _WIDTH)


def arguments_of(call: ToolCall) -> Iterator[tuple[str, str]]:
    """The name and text of each argument that the subject does not show in full."""
    subject = subject_of(call)
    for name, value in call.arguments.items():
        text = value if isinstance(value, str) else msgspec.json.format(encode(value)).decode()
        if text != subject:
            yield name, text


def note_on(entry: Entry) -> str | None:
    """A line about an entry that is no message but changes how the conversation continues."""
    match entry:
        case ModelChangeEntry():
            return f"Model: {entry.provider}/{entry.model_id}"
        case ThinkingLevelEntry():
            return f"Thinking: {entry.thinking_level}"
        case ContextEditEntry(pruned=Pruned() as pruned):
            return "Old tool calls were pruned from the model's context" if pruned.end else None
        case ContextEditEntry():
            return f"Entry {entry.target_id} was {'changed for' if entry.replacement else 'hidden from'} the model"
    return None


def headline(entry: Entry, width: int = _WIDTH) -> EntryText:
    """The kind and the text, on one line, that stand for any entry in a tree."""
    if passage := entry_text(entry, thinking=False):
        return EntryText(one_line(passage.kind, 40), one_line(passage.text, width))
    kind = entry.type if isinstance(entry, OpaqueEntry) else str(entry.__struct_config__.tag)
    return EntryText("system" if message_in(entry) else one_line(kind, 40), one_line(note_on(entry) or "", width))
