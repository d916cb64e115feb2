"""Which entries a frontend's `/tree` lists, and the words that stand for each."""

from collections.abc import Callable

from inspan.bus.model.conversation import AssistantMessage, SystemMessage, ToolResultMessage, text_of
from inspan.bus.model.entries import CompactionEntry, Entry, reply_in
from inspan.common.text import one_line
from inspan.frontends.shared.entry_summary import Calls, headline, subject_of
from inspan.store.projections.messages import message_in
from inspan.store.projections.tree import Tree, lineage, prompt_in
from inspan.store.search.entry_text import EntryText, entry_text

_SEARCHED_WIDTH = 200


def outline_entries(tree: Tree, leaf: str | None) -> set[str]:
    """The entries worth a line in a tree: what was said, what is labelled, and the leaf."""
    kept = {entry.id for entry in tree.entries.values() if _is_said(entry)} | (tree.labels.keys() & tree.entries)
    return kept | {leaf} if leaf else kept


_FILTERS: dict[str, Callable[[Tree, str | None], set[str]]] = {
    "default": lambda tree, _: (
        {entry_id for entry_id, entry in tree.entries.items() if _has_own_row(entry)} | set(tree.labels)
    ),
    "no-tools": outline_entries,
    "user-only": lambda tree, _: {entry_id for entry_id, entry in tree.entries.items() if prompt_in(entry) is not None},
    "labeled-only": lambda tree, _: set(tree.labels),
    "all": lambda tree, _: set(tree.entries),
}


def shown_entries(whole: Tree, mode: str, leaf: str | None) -> set[str]:
    """The ids of the entries that a filter shows."""
    return _FILTERS[mode](whole, leaf) & whole.entries.keys()


def row_text(whole: Tree, entry: Entry, width: int) -> EntryText:
    """What stands for an entry. A call is named once, in the row of its result."""
    result = message_in(entry)
    if isinstance(result, ToolResultMessage) and (call := Calls(whole, [entry]).asked_by.get(entry.id)):
        return EntryText(one_line(call.name, 40), "✗ " * result.is_error + subject_of(call))
    if (reply := reply_in(entry)) and reply.tool_calls and not reply.failed:
        said = text_of(reply.content).strip() or f"calls {', '.join(call.name for call in reply.tool_calls)}"
        return EntryText("assistant", one_line(said, width))
    return headline(entry, width)


def searched_text(whole: Tree, entry_id: str) -> str:
    """All that a search of the tree finds an entry by, in lower case."""
    passage = entry_text(whole.entries[entry_id]) or headline(whole.entries[entry_id])
    label = whole.labels.get(entry_id)
    is_result = isinstance(message_in(whole.entries[entry_id]), ToolResultMessage)
    call = row_text(whole, whole.entries[entry_id], _SEARCHED_WIDTH).text if is_result else ""
    return f"{label.text if label else ''} {passage.kind} {call} {passage.text}".lower()


def leaves_content(whole: Tree, leaf: str | None, target: str | None) -> bool:
    """Whether going from the leaf to `target` leaves anything behind that a summary could tell of."""
    kept = set(lineage(whole.parents, target))
    return any(_is_content(whole.entries[each]) for each in lineage(whole.parents, leaf) if each not in kept)


def _is_said(entry: Entry) -> bool:
    message = message_in(entry)
    if isinstance(message, AssistantMessage):
        return message.failed or bool(text_of(message.content).strip())
    return isinstance(entry, CompactionEntry) or not isinstance(message, SystemMessage | ToolResultMessage | None)


def _has_own_row(entry: Entry) -> bool:
    reply = reply_in(entry)
    only_calls = reply and reply.tool_calls and not reply.failed and not text_of(reply.content).strip()
    return _is_content(entry) and not only_calls


def _is_content(entry: Entry) -> bool:
    passage = entry_text(entry, thinking=False)
    return bool(passage and passage.kind not in ("name", "label"))
