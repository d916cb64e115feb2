"""Where to cut a branch for compaction: never between a call and its result."""

from collections.abc import Iterable
from itertools import dropwhile, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from inspan.bus.messages.compactor import SummaryInput
from inspan.bus.model.conversation import (
    AssistantMessage,
    CompactionSummaryMessage,
    CustomMessage,
    Message,
    SystemMessage,
    Text,
    ToolResultMessage,
    UserMessage,
    text_of,
)
from inspan.store.projections.branch import Branch, BranchItem, as_edited
from inspan.store.projections.messages import message_in
from inspan.store.projections.pruned import is_trace, unpruned

_RESULT_CHARACTERS = 2000


class Cut(NamedTuple):
    """Where a compaction divides a branch into what is summarised and what is kept."""

    first_kept: str | None  # None keeps nothing


def find_cut(branch: Branch, keep_tokens: int, room_tokens: int) -> Cut | None:
    """A cut that keeps about `keep_tokens` of the end, or nothing if even the last step is over `room_tokens`."""
    items = _conversation(branch)
    starts = [index for index, item in enumerate(items) if not _answers_calls(item.message)]
    if not starts:
        return None
    reach = _reach(items, keep_tokens)
    cut = next((index for index in starts if index >= reach), starts[-1])
    if sum(item.tokens for item in items[cut:]) > room_tokens:
        return Cut(None)
    return Cut(_with_bookkeeping(branch, items[cut].entry_id)) if cut else None


def summary_input_before(branch: Branch, first_kept: str | None) -> SummaryInput:
    """What a summary must cover if the branch is cut at `first_kept`."""
    items = _conversation(branch)
    cut = len(items) - len(_kept(branch, first_kept))
    messages = [item.message for item in items]
    splits_a_turn = cut < len(items) and not _opens_a_turn(messages[cut])
    turn = next((index for index in reversed(range(cut)) if splits_a_turn and _opens_a_turn(messages[index])), cut)
    previous = branch.compaction
    return SummaryInput(
        tuple(messages[:turn]),
        tuple(messages[turn:cut]),
        previous.summary if previous else None,
        previous.details if previous and not previous.from_hook else None,
        _files_touched(branch, first_kept),
    )


def abridged(messages: Iterable[Message]) -> tuple[Message, ...]:
    """The messages cut down to what a summary is written from: no images, and the start of each tool result."""
    return tuple(map(_abridged, messages))


def _abridged(message: Message) -> Message:
    match message:
        case ToolResultMessage():
            text = text_of(message.content)
            rest = len(text) - _RESULT_CHARACTERS
            start = f"{text[:_RESULT_CHARACTERS]}\n[{rest} more characters]" if rest > 0 else text
            return replace(message, content=(Text(start),), details=None, view=None)
        case UserMessage() | CustomMessage():
            return replace(message, content=text_of(message.content))
    return message


def tokens_from(branch: Branch, first_kept: str) -> int:
    """The estimate for what a cut at `first_kept` would keep."""
    return sum(item.tokens for item in _kept(branch, first_kept))


def _conversation(branch: Branch) -> list[BranchItem]:
    return [item for item in branch.items if not isinstance(item.message, SystemMessage | CompactionSummaryMessage)]


def _kept(branch: Branch, first_kept: str | None) -> list[BranchItem]:
    ids = set(dropwhile(lambda entry_id: entry_id != first_kept, (entry.id for entry in branch.entries)))
    return [item for item in _conversation(branch) if item.entry_id in ids]


def _reach(items: list[BranchItem], keep_tokens: int) -> int:
    total = 0
    for index in reversed(range(len(items))):
        total += items[index].tokens
        if total >= keep_tokens:
            return index
    return 0


def _opens_a_turn(message: Message) -> bool:
    return not (isinstance(message, AssistantMessage) or _answers_calls(message))


def _answers_calls(message: Message) -> bool:
    return isinstance(message, ToolResultMessage) or is_trace(message)


def _files_touched(branch: Branch, first_kept: str | None) -> tuple[tuple[str, str], ...]:
    """From the entries, since the context has lost the calls that were pruned."""
    summarised = takewhile(lambda entry: entry.id != first_kept, branch.entries)
    ids = {entry.id for entry in summarised}
    return files_named_in(message for entry, message in as_edited(unpruned(branch.entries)) if entry.id in ids)


def files_named_in(messages: Iterable[Message | None]) -> tuple[tuple[str, str], ...]:
    """The tool and the path of each call that has a path."""
    calls = (call for reply in messages if isinstance(reply, AssistantMessage) for call in reply.tool_calls)
    return tuple((call.name, path) for call in calls if isinstance(path := call.arguments.get("path"), str))


def _with_bookkeeping(branch: Branch, entry_id: str) -> str:
    """Moves a cut back over the entries that say nothing to the model, so they stay with what follows."""
    entries = branch.entries
    index = next(index for index, entry in enumerate(entries) if entry.id == entry_id)
    while index and entries[index - 1] is not branch.compaction and message_in(entries[index - 1]) is None:
        index -= 1
    return entries[index].id
