"""How the edits of pruning show in the model's context."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from inspan.bus.model.conversation import AssistantMessage, CustomMessage, Message, Text, Thinking, text_of
from inspan.bus.model.entries import ContextEditEntry, Entry
from inspan.store.projections.messages import entry_time

PRUNED = "inspan.pruned"  # the custom type of a trace


class Pruning(NamedTuple):
    """What the batches on one path add up to."""

    edits: dict[str, ContextEditEntry]  # by target, unless another kind of edit has overruled it
    stable_before: list[str]  # of the last two batches
    thinking_from: int  # the replies before this entry have lost their thinking

    @classmethod
    def of(cls, entries: Sequence[Entry], since: int) -> "Pruning":
        """`since` is the index of the latest compaction, which has changed the prefix that earlier batches left."""
        edits = {}
        stable_before = []
        thinking_from = 0
        for index, entry in enumerate(entries):
            if not isinstance(entry, ContextEditEntry):
                continue
            edits[entry.target_id] = entry
            if end := entry.pruned and entry.pruned.end:
                stable_before += [end.stable_before] if index >= since else []
                thinking_from = index if end.drops_thinking else thinking_from
        return cls({target: edit for target, edit in edits.items() if edit.pruned}, stable_before[-2:], thinking_from)


def trace_text(what: str, entry_id: str) -> str:
    return f"[Pruned {what}. recall id={entry_id}]"


def trace_of(edit: ContextEditEntry) -> CustomMessage | None:
    """The message that stands for removed calls. It is not in the model's voice, so the model does not imitate it."""
    if not (edit.pruned and edit.pruned.trace):
        return None
    return CustomMessage(PRUNED, trace_text(edit.pruned.trace, edit.id), False, timestamp=entry_time(edit))


def is_trace(message: Message) -> bool:
    return isinstance(message, CustomMessage) and message.custom_type == PRUNED


def unpruned(entries: Iterable[Entry]) -> list[Entry]:
    """The entries as if nothing had been pruned."""
    return [entry for entry in entries if not (isinstance(entry, ContextEditEntry) and entry.pruned)]


def without_thinking(message: Message) -> Message:
    if not isinstance(message, AssistantMessage):
        return message
    return replace(message, content=tuple(block for block in message.content if not isinstance(block, Thinking)))


def joined(first: AssistantMessage, second: AssistantMessage) -> AssistantMessage:
    """Two replies that have lost their calls as one, since nothing stands between them now."""
    return replace(first, content=(Text(f"{text_of(first.content)}\n\n{text_of(second.content)}"),))
