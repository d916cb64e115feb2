"""The projection from one path of the tree to what the model sees.

Adding a message costs only that message. A compaction or a context edit projects the path again.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from inspan.bus.codec import encode
from inspan.bus.model.conversation import (
    AssistantMessage,
    CompactionSummaryMessage,
    Message,
    ModelMessage,
    SystemMessage,
    ToolResultMessage,
    text_of,
)
from inspan.bus.model.entries import (
    CompactionEntry,
    ContextEditEntry,
    Entry,
    OpaqueEntry,
    read_entry,
    reply_in,
)
from inspan.store.projections.messages import edited_message_in, entry_time, estimate_tokens, for_model, message_in
from inspan.store.projections.pruned import Pruning, joined, trace_of, unpruned, without_thinking
from inspan.store.projections.size_limits import within_bounds
from inspan.store.projections.system_prompt_patches import SystemPrompt

_UNCHECKED_BYTES = 32 << 20


class BranchItem(NamedTuple):
    """One message of the model's context, with its entry's id and an estimate of its tokens."""

    entry_id: str
    message: Message
    tokens: int


class Branch:
    """One path of the tree as the model sees it: after compactions and edits, with its system prompt and size."""

    def __init__(self, path: Iterable[Entry] = ()) -> None:
        """`path` may start anywhere at or before the first entry that its latest compaction keeps."""
        self._unchecked = 0  # bytes added since the path was last brought within bounds
        self._project(list(path))

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        self._unchecked += len(encode(entry))
        if self._unchecked > _UNCHECKED_BYTES:
            self._unchecked = 0
            self._project(_bounded(self.entries))
        elif isinstance(entry, ContextEditEntry) and entry.pruned and not entry.pruned.end:
            return  # the whole batch is projected at its end
        elif isinstance(entry, CompactionEntry | ContextEditEntry):
            self._project(self.entries)
        elif message := message_in(entry):
            self._show(entry.id, message)
            self._note_reply(message)

    @property
    def messages(self) -> list[Message]:
        return [item.message for item in self.items]

    @property
    def tokens(self) -> int:
        """The context's size: the provider's last count, if that still holds, and an estimate of the rest."""
        return self.estimated + self._correction

    @property
    def last_message(self) -> Message | None:
        """The latest message of the context."""
        return self.items[-1].message if self.items else None

    @property
    def last_reply(self) -> AssistantMessage | None:
        """The latest reply as it came, whatever has edited or hidden it since."""
        return next(filter(None, map(reply_in, reversed(self.entries))), None)

    @property
    def last_reply_id(self) -> str:
        """The entry id of `last_reply`. It is empty if there is none."""
        return next((entry.id for entry in reversed(self.entries) if reply_in(entry)), "")

    @property
    def prompt_tokens(self) -> int:
        return estimate_tokens(self.prompt.checkpoint(0))

    @property
    def awaits_reply(self) -> bool:
        """Whether the conversation ends in something that the model has yet to answer or finish."""
        for message in reversed(self.model_messages):
            if isinstance(message, AssistantMessage) and not message.failed:
                return bool(message.tool_calls) or message.stop_reason == "length"
            if not isinstance(message, SystemMessage | AssistantMessage):
                return True
        return False

    def pinned_before(self, first_kept: str) -> dict[str, str]:
        """By tool, the text of the latest pinned result, if a compaction that keeps from this entry on drops it."""
        pinned = dict(self.compaction.pinned) if self.compaction else {}
        is_kept = False
        for entry, message in as_edited(self.entries):
            is_kept |= entry.id == first_kept
            if isinstance(message, ToolResultMessage) and message.pinned:
                pinned[message.tool_name] = "" if is_kept else text_of(message.content)
        return {tool: text for tool, text in pinned.items() if text}

    def _project(self, path: list[Entry]) -> None:
        self.items: list[BranchItem] = []
        self.model_messages: list[ModelMessage] = []
        self.prompt = SystemPrompt()
        self.stamps: dict[str, str] = {}  # the version of each file that the model has seen
        self._new_stamps: dict[str, str] = {}  # from results that it has yet to be sent
        self.loaded_tools: dict[str, None] = {}  # the deferred tools that results have loaded, the latest last
        self.estimated = 0
        self._correction = 0  # from the estimate to the provider's last count
        self.entries, self.compaction, kept = _from_first_kept(path)
        if compaction := self.compaction:
            if compaction.system_message:
                self._show(compaction.id, compaction.system_message)
            self._show(compaction.id, _summary_message(compaction))
        pruning = Pruning.of(self.entries, since=kept)
        self.is_pruned = bool(pruning.edits)
        self.cache_points: tuple[int, ...] = ()  # how many model messages each of the last two batches left stable
        self.stable_items = 0  # and how many items the last one did
        for index, (entry, message) in enumerate(as_edited(self.entries)):
            self._note_if_stable(entry.id, pruning.stable_before)
            if isinstance(entry, ContextEditEntry):
                self._correction = 0
            elif edit := pruning.edits.get(entry.id):
                self._show_pruned(entry, message, edit)
            elif message and (index >= kept or not isinstance(message, SystemMessage)):
                self._show(entry.id, without_thinking(message) if index < pruning.thinking_from else message)
                if index >= kept:
                    self._note_reply(message)

    def _note_if_stable(self, entry_id: str, stable_before: list[str]) -> None:
        if entry_id in stable_before and self.model_messages:
            self.cache_points += (len(self.model_messages),)
            if entry_id == stable_before[-1]:
                self.stable_items = len(self.items)

    def _show_pruned(self, entry: Entry, left: Message | None, edit: ContextEditEntry) -> None:
        """Show what pruning has left of an entry. The model has still seen the files that it read."""
        self._note_stamps(message_in(entry))
        if shown := left or trace_of(edit):
            self._show(entry.id, shown)
        match self.model_messages[-2:]:
            case [AssistantMessage() as first, AssistantMessage() as second] if (
                left and not first.failed and not first.tool_calls
            ):
                self.model_messages[-2:] = [joined(first, second)]

    def _show(self, entry_id: str, message: Message) -> None:
        item = BranchItem(entry_id, message, estimate_tokens(message))
        self.items.append(item)
        self.estimated += item.tokens
        if sent := for_model(message):
            self.model_messages.append(sent)
        if isinstance(message, SystemMessage):
            self.prompt = self.prompt.apply(message)
        for name in message.loaded_tools if isinstance(message, ToolResultMessage) else ():
            self.loaded_tools.pop(name, None)
            self.loaded_tools[name] = None
        self._note_stamps(message)

    def _note_stamps(self, message: Message | None) -> None:
        if isinstance(message, ToolResultMessage) and message.file_stamp:
            self._new_stamps[message.file_stamp.path] = message.file_stamp.stamp
        elif isinstance(message, AssistantMessage):
            self.stamps |= self._new_stamps
            self._new_stamps.clear()

    def _note_reply(self, message: Message) -> None:
        if isinstance(message, AssistantMessage) and not message.failed and message.usage.is_plausible:
            counted = message.usage.context_tokens
            self._correction = counted - self.estimated if counted else self._correction


def _bounded(path: list[Entry]) -> list[Entry]:
    kept = zip(reversed(path), within_bounds(map(encode, reversed(path))), strict=False)
    return [entry if isinstance(entry, OpaqueEntry) else read_entry(raw) for entry, raw in kept][::-1]


def abandoned_messages(entries: list[Entry]) -> tuple[Message, ...]:
    """What a summary of an abandoned stretch of the tree has to cover."""
    messages = (
        _summary_message(entry) if isinstance(entry, CompactionEntry) else message
        for entry, message in as_edited(unpruned(entries))
    )
    return tuple(each for each in messages if each and not isinstance(each, SystemMessage | ToolResultMessage))


def _summary_message(compaction: CompactionEntry) -> CompactionSummaryMessage:
    pinned = (f"The last result of {tool} up to here:\n{text}" for tool, text in compaction.pinned.items())
    text = "\n\n".join((compaction.summary, *pinned))
    return CompactionSummaryMessage(text, compaction.tokens_before, timestamp=entry_time(compaction))


def as_edited(entries: list[Entry]) -> Iterator[tuple[Entry, Message | None]]:
    """Each entry, with its message as the context edits among them leave it."""
    edits = {entry.target_id: entry.replacement for entry in entries if isinstance(entry, ContextEditEntry)}
    return ((entry, edited_message_in(entry, edits)) for entry in entries)


def _from_first_kept(path: list[Entry]) -> tuple[list[Entry], CompactionEntry | None, int]:
    """The part of the path that counts, its latest compaction, and how many entries precede that."""
    for index in reversed(range(len(path))):
        compaction = path[index]
        if isinstance(compaction, CompactionEntry):
            start = next((i for i in range(index) if path[i].id == compaction.first_kept_entry_id), index)
            return path[start:], compaction, index - start
    return path, None, 0
