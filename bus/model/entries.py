"""The entries of a session tree, in the shape of Pi's version 3 files.

An entry is stored as the bytes it came in, so unknown fields and types survive. These are views of it.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from inspan.bus.codec import JsonStruct, decoder
from inspan.bus.model.conversation import AssistantMessage, Content, Message, SystemMessage, Usage, View
from inspan.common.json_values import JsonObject


class _Entry(JsonStruct, frozen=True, kw_only=True):
    """What every entry has. One with an empty `id` is a draft, which the coordinator has yet to put in the tree."""

    id: str = ""
    parent_id: str | None = ""
    timestamp: str = ""  # ISO 8601


class MessageEntry(_Entry, frozen=True, tag="message"):
    """An entry that holds a message."""

    message: Message


class CustomMessageEntry(_Entry, frozen=True, tag="custom_message"):
    """An extension's message to the model."""

    custom_type: str
    content: str | Content
    display: bool
    details: Any = None
    view: View | None = None


class CompactionEntry(_Entry, frozen=True, tag="compaction"):
    """A summary that replaces everything on its path before the first kept entry."""

    summary: str
    first_kept_entry_id: str
    tokens_before: int
    system_message: SystemMessage | None = None
    details: Any = None
    usage: Usage | None = None
    from_hook: bool = False
    pinned: dict[str, str] = {}  # by tool, the text of the pinned results that it replaces


class BranchSummaryEntry(_Entry, frozen=True, tag="branch_summary"):
    """A summary of the branch that ended at `from_id`, which the user navigated away from."""

    from_id: str
    summary: str
    details: Any = None
    usage: Usage | None = None
    from_hook: bool = False


class Replacement(JsonStruct, frozen=True):
    """The new content that a context edit gives a message."""

    content: Any  # a string, or blocks that suit the target's role


class BatchEnd(JsonStruct, frozen=True):
    """What holds for a whole batch of pruning. Its last edit has it."""

    stable_before: str  # an entry. Later batches leave all before it alone, for as long as the provider has that cached
    drops_thinking: bool = False  # all so far, which the provider had bound to the text that the batch changed


class Pruned(JsonStruct, frozen=True):
    """Marks a context edit as part of a batch of pruning, whose edits are consecutive entries."""

    tokens: int  # an estimate of how many the edit takes out of the context
    trace: str = ""  # names the calls that were removed, from the entry `first` to this edit's target
    first: str = ""
    end: BatchEnd | None = None


class ContextEditEntry(_Entry, frozen=True, tag="context_edit"):
    """Changes or hides an earlier message for the model. The log keeps the original."""

    target_id: str
    replacement: Replacement | None  # None hides the target from the model
    pruned: Pruned | None = None


class ModelChangeEntry(_Entry, frozen=True, tag="model_change"):
    """Selects the model from here on."""

    provider: str
    model_id: str


class ThinkingLevelEntry(_Entry, frozen=True, tag="thinking_level_change"):
    """Selects the thinking level from here on."""

    thinking_level: str


CACHE_WARM = "cache_warm"  # the kind of a `UsageEntry` for a refresh of the prompt cache


class UsageEntry(_Entry, frozen=True, tag="usage"):
    """Tokens that were spent other than on a reply, such as by a child session."""

    kind: str
    provider: str
    model: str
    usage: Usage
    note: str | None = None


class CustomEntry(_Entry, frozen=True, tag="custom"):
    """An extension's own data. The model never sees it."""

    custom_type: str
    data: Any = None
    view: View | None = None  # without one, it is not shown


class LabelEntry(_Entry, frozen=True, tag="label"):
    """Sets or clears the label of another entry."""

    target_id: str
    label: str | None = None


class SessionInfoEntry(_Entry, frozen=True, tag="session_info"):
    """Sets or clears the session's name."""

    name: str | None = None


class OpaqueEntry(_Entry, frozen=True):
    """An entry that this version cannot read. It keeps its place in the tree and is left out of the context."""

    type: str = ""


KnownEntry = (
    MessageEntry
    | CustomMessageEntry
    | CompactionEntry
    | BranchSummaryEntry
    | ContextEditEntry
    | ModelChangeEntry
    | ThinkingLevelEntry
    | UsageEntry
    | CustomEntry
    | LabelEntry
    | SessionInfoEntry
)
Entry = KnownEntry | OpaqueEntry


def read_entry(raw: bytes | msgspec.Raw) -> Entry:
    """Decodes an entry. It never fails for a JSON object, as other programs omit or null what we always write."""
    entry: Entry
    try:
        entry = decoder(KnownEntry).decode(raw)
    except msgspec.ValidationError:
        fields = msgspec.json.decode(raw)
        try:
            entry = msgspec.convert(_completed(fields), KnownEntry, strict=False)
        except (msgspec.ValidationError, TypeError, AttributeError, KeyError):
            entry = OpaqueEntry(str(fields.get("type")), id=fields.get("id", ""), parent_id=fields.get("parentId"))
    return entry


def usage_of(entry: Entry) -> Usage | None:
    usage: Usage | None = getattr(entry.message if isinstance(entry, MessageEntry) else entry, "usage", None)
    return usage if usage and usage.is_plausible else None


def reply_in(entry: Entry) -> AssistantMessage | None:
    if isinstance(entry, MessageEntry) and isinstance(entry.message, AssistantMessage):
        return entry.message
    return None


_BLANK_ENTRY: JsonObject = {"content": "", "display": True, "summary": "", "firstKeptEntryId": "", "tokensBefore": 0}
_BLANK_MESSAGE: JsonObject = {
    **dict.fromkeys(("content", "api", "provider", "model", "toolName", "command", "output", "customType"), ""),
    **dict.fromkeys(("isError", "cancelled", "truncated", "display"), False),
    "timestamp": 0,
    "usage": {},
    "stopReason": "stop",
}
_BLANK_BLOCK: JsonObject = {"text": "", "thinking": "", "arguments": {}}


def _completed(fields: JsonObject) -> JsonObject:
    entry: JsonObject = _BLANK_ENTRY | {"parentId": None, "replacement": None, "fromId": "root"} | _present(fields)
    entry["timestamp"] = str(entry.get("timestamp", ""))
    if "usage" in entry:
        entry["usage"] = _figures(entry["usage"])
    if entry["type"] != "message":
        return entry
    message = _BLANK_MESSAGE | _present(entry["message"])
    message["usage"] = _figures(message["usage"])
    if not isinstance(message["timestamp"], int):
        message["timestamp"] = 0
    content = message["content"]
    role = message["role"]
    if isinstance(content, list):
        kinds = ("text", "thinking", "toolCall") if role == "assistant" else ("text", "image")
        message["content"] = [_BLANK_BLOCK | _present(block) for block in content if block.get("type") in kinds]
    elif role in ("assistant", "toolResult"):
        message["content"] = [{"type": "text", "text": content}] if content else []
    return entry | {"message": message}


def _figures(usage: JsonObject) -> JsonObject:
    """Usage without the figures that make no sense, such as the null that JavaScript writes for NaN."""
    prices = usage["cost"] if isinstance(usage.get("cost"), dict) else {}
    return {name: int(count) for name, count in _numbers(usage)} | {"cost": dict(_numbers(prices))}


def _numbers(fields: JsonObject) -> Iterator[tuple[str, float]]:
    for name, value in fields.items():
        with suppress(TypeError, ValueError, OverflowError):
            number = float(value)
            if math.isfinite(number):
                yield name, number


def _present(fields: JsonObject) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}
