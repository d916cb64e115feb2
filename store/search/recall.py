"""The `recall` tool, with which a model reads what compaction or pruning took out of its context."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from typing import NamedTuple

from msgspec.structs import replace

from inspan.bus.model.conversation import (
    AssistantMessage,
    BashMessage,
    Image,
    Message,
    Text,
    ToolCall,
    ToolDeclaration,
    ToolResultMessage,
)
from inspan.bus.model.entries import CompactionEntry, ContextEditEntry, Entry, Replacement, read_entry
from inspan.bus.model.tools import Tool, ToolResult
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.store.projections.messages import edited_message_in
from inspan.store.search.entry_text import EntryText, message_text
from inspan.store.search.query import Query, folded

RECALL = Tool(
    ToolDeclaration(
        "recall",
        "Search or read the original messages of this conversation, including those that were summarised or pruned. "
        "Give `query` to find entries, or `id` to read one in full.",
        {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "Words to look for"},
                "id": {"type": "string", "description": "An entry id from a search or a [Pruned] note"},
                "offset": {"type": "integer", "description": "Characters to skip in a long entry"},
            },
        },
    ),
    guidelines=(
        "If you need a detail that was summarised or pruned, use recall instead of guessing or asking again; "
        "for a file's present text, read it again",
    ),
    read_only=True,
)

_MAX_HITS = 12
_MAX_CHARS = 16_000


class _Original(NamedTuple):
    """An entry as the model was meant to see it."""

    entry: Entry
    text: EntryText | None
    images: tuple[Image, ...] = ()


def recall(latest_first: Iterable[bytes], arguments: JsonObject) -> ToolResult:
    """Answers a call from the JSON of a path's entries. It needs no index, so it sees every session alike."""
    originals = _originals(latest_first)
    offset = arguments.get("offset")
    if wanted := str(arguments.get("id") or "").strip("[] "):
        return _read(originals, wanted, max(0, offset) if isinstance(offset, int) else 0)
    try:
        query = Query(str(arguments.get("query") or ""))
    except InspanError as error:
        return ToolResult.error(str(error))
    texts = ((original.entry.id, original.text) for original in originals if original.text)
    return _search(texts, query) if query.terms else ToolResult.error("Give `query` to search, or `id` to read.")


def _originals(latest_first: Iterable[bytes]) -> Iterator[_Original]:
    """Each entry, without the text of a `!!` command or what an edit took out. What was only pruned is there."""
    edits: dict[str, Replacement | None] = {}
    for entry in map(read_entry, latest_first):
        if isinstance(entry, ContextEditEntry) and not entry.pruned:
            edits.setdefault(entry.target_id, entry.replacement)
        message = edited_message_in(entry, edits)
        if isinstance(entry, CompactionEntry):
            yield _Original(entry, EntryText("summary", entry.summary))
        elif message and (shown := _without_recall(message)):
            blocks = shown.content if isinstance(shown, ToolResultMessage) else ()
            images = tuple(block for block in blocks if isinstance(block, Image))
            yield _Original(entry, message_text(shown, thinking=False), images)
        else:
            yield _Original(entry, None)


def _without_recall(message: Message) -> Message | None:
    """The message without `recall` calls and results, or each search would find the ones before it."""
    if isinstance(message, AssistantMessage) and message.stop_reason == "toolUse":
        kept = (block for block in message.content if not (isinstance(block, ToolCall) and block.name == RECALL.name))
        return replace(message, content=tuple(kept))
    if isinstance(message, ToolResultMessage) and message.tool_name == RECALL.name:
        return None
    return None if isinstance(message, BashMessage) and message.exclude_from_context else message


def _read(originals: Iterator[_Original], wanted: str, offset: int) -> ToolResult:
    found = next((original for original in originals if original.entry.id == wanted), None)
    if found and isinstance(found.entry, ContextEditEntry) and found.entry.pruned and found.entry.pruned.first:
        return _read_stretch(originals, found.entry.pruned.first, found.entry.target_id)
    if not (found and found.text):
        return ToolResult.error(f"This conversation has no entry {wanted[:80]!r}. Search with `query` to find ids.")
    return ToolResult((Text(_page(wanted, found.text, offset, _MAX_CHARS)), *(() if offset else found.images)))


def _page(entry_id: str, text: EntryText, offset: int, size: int) -> str:
    end = offset + size
    left = len(text.text) - end
    rest = f"\n\n[{left} more characters; go on with offset={end}]" if left > 0 else ""
    return f"[{entry_id}] {text.kind}:\n{text.text[offset:end]}{rest}"


def _read_stretch(originals: Iterator[_Original], first: str, last: str) -> ToolResult:
    """The calls and results that one trace stands for. Those that are long share the room that the others leave."""
    texts: dict[str, EntryText] = {}
    for original in dropwhile(lambda original: original.entry.id != last, originals):
        if original.text and original.text.text:
            texts[original.entry.id] = original.text
        if original.entry.id == first:
            break
    pages: dict[str, str] = {}
    room = _MAX_CHARS
    for entry_id in sorted(texts, key=lambda entry_id: len(texts[entry_id].text)):
        share = room // (len(texts) - len(pages))
        pages[entry_id] = _page(entry_id, texts[entry_id], 0, share)
        room -= min(share, len(texts[entry_id].text))
    in_order = [pages[entry_id] for entry_id in reversed(texts)]
    return ToolResult.text("\n\n".join([*in_order, "Give an entry's own `id` to read it in full, with any image."]))


def _search(texts: Iterable[tuple[str, EntryText]], query: Query) -> ToolResult:
    """Lists the best matches.

    A model guesses at words, so any term, even within a word, will do; rare ones count more.
    """
    terms = [term.text for term in query.terms]
    groups: dict[tuple[str, ...], _Group] = {}  # by the terms that an entry has
    holders = Counter[str]()
    total = 0
    for age, (entry_id, found_text) in enumerate(texts):
        text = folded(found_text.text)
        total += 1
        if found := tuple(term for term in terms if term in text):
            holders.update(found)
            group = groups.setdefault(found, _Group([], deque(maxlen=_MAX_HITS)))
            kept = group.latest if len(group.latest) < _MAX_HITS // 3 else group.earliest
            kept.append((age, entry_id, found_text))
    if not groups:
        return ToolResult.text("No entry has any of these words. Try others, or parts of them.")
    hits: list[tuple[int, str, EntryText]] = []
    for found in sorted(groups, key=lambda found: -sum(math.log(1 + total / holders[term]) for term in found)):
        latest, earliest = groups[found]
        # The start of a conversation is what a summary is likeliest to have lost.
        hits += sorted([*latest, *reversed(earliest)][: _MAX_HITS - len(hits)], reverse=True)
    lines = [
        f"[{entry_id}] {found_text.kind[:40]}: {query.snippet(found_text.text, loose=True)[0]}"
        for _, entry_id, found_text in hits
    ]
    return ToolResult.text("\n".join([*lines, "", "Best matches first. Give `id` to read one in full."]))


class _Group(NamedTuple):
    latest: list[tuple[int, str, EntryText]]
    earliest: deque[tuple[int, str, EntryText]]
