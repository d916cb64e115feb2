"""Which tool calls are stale, and which must stay for now or for good."""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, takewhile
from typing import Literal, NamedTuple

from msgspec import Struct

from inspan.actors.coordinator.core.pruning.instructions import instruction_reads
from inspan.bus.model.conversation import AssistantMessage, ToolCall, ToolResultMessage
from inspan.bus.model.entries import reply_in
from inspan.store.projections.branch import Branch, BranchItem
from inspan.store.projections.messages import call_tokens

_RECENT_RESULTS = 10
_RECENT_TOKENS = 5_000  # of the latest calls stay too, as ten small results do not reach far back
_WORKING_REQUESTS = 25  # a file is being worked on for this many requests after its last change
_WORKING_TOKENS = 5_000  # for the views of such files, beyond those that the last ten calls changed


class Call(Struct):
    """A tool call in the context, with its result."""

    asked: ToolCall
    result: ToolResultMessage
    result_item: BranchItem
    path: str | None  # of the file that it read or changed
    keep: Literal["always", "for now"] | None = None

    @property
    def tokens(self) -> int:
        return call_tokens(self.asked) + self.result_item.tokens

    @property
    def changes_file(self) -> bool:
        return self.path is not None and self.asked.name != "read"


class Step(NamedTuple):
    """A reply that called tools, with their results."""

    reply: AssistantMessage
    item: BranchItem
    calls: list[Call]
    span: range  # among the branch's items
    age: int  # how many replies have come since


class Protected(NamedTuple):
    """What tells the calls that are never pruned."""

    folder: str
    instructions: Sequence[str]  # the paths of the skills and instruction files


def select(branch: Branch, start: int, protected: Protected) -> list[Step]:
    """The steps from the item at `start` on, with `keep` set on each call that is not stale."""
    steps = list(_steps(branch, start, protected.folder))
    calls = [call for step in steps for call in step.calls]
    for call in calls[-recent_count(calls) :]:
        call.keep = "for now"
    _keep_latest_views(steps, just_changed={call.path for call in calls[-_RECENT_RESULTS:] if call.changes_file})
    latest_pinned = {call.asked.name: call for call in calls if call.result.pinned}
    for call in latest_pinned.values():
        call.keep = "for now"
    instructions = set(instruction_reads(branch.items, protected.folder, protected.instructions))
    for call in calls:
        if call.result_item.entry_id in instructions or call.result.quotes_user:
            call.keep = "always"
    return steps


def recent_count(calls: Sequence[Call]) -> int:
    """How many of the last calls are recent, and so stay whole."""
    totals = accumulate(call.tokens for call in reversed(calls))
    return max(_RECENT_RESULTS, len(list(takewhile(lambda tokens: tokens <= _RECENT_TOKENS, totals))))


def _steps(branch: Branch, start: int, folder: str) -> Iterator[Step]:
    items = branch.items
    ages = _ages(branch, items[start].entry_id) if start < len(items) else {}
    for index in range(start, len(items)):
        reply = items[index].message
        if not isinstance(reply, AssistantMessage) or reply.failed:
            continue
        asked = reply.tool_calls
        span = range(index, index + 1 + len(asked))
        calls = [
            Call(call, item.message, item, _file_of(call, item.message, folder))
            for call, item in zip(asked, items[index + 1 : span.stop], strict=False)
            if isinstance(item.message, ToolResultMessage) and item.message.tool_call_id == call.id
        ]
        if asked and len(calls) == len(asked):  # an imported or edited history may be in any state
            yield Step(reply, items[index], calls, span, ages[items[index].entry_id])


def _ages(branch: Branch, oldest: str) -> dict[str, int]:
    """For each reply back to the entry `oldest`, how many have come since. Those that were pruned count."""
    ages: dict[str, int] = {}
    for entry in reversed(branch.entries):
        if reply_in(entry):
            ages[entry.id] = len(ages)
        if entry.id == oldest and entry is not branch.compaction:
            break
    return ages


def _file_of(call: ToolCall, result: ToolResultMessage, folder: str) -> str | None:
    path = call.arguments.get("path")
    if call.name not in ("read", "edit", "write") or result.is_error or not isinstance(path, str):
        return None
    return posixpath.normpath(posixpath.join(folder, path))


def _keep_latest_views(steps: Sequence[Step], just_changed: Collection[str | None]) -> None:
    """Keep what shows the present text of the files being worked on: the last whole view, and all since.

    Reading a file again costs about as much as keeping it for a few dozen requests. So the files that the recent calls
    changed stay at any size, and of the others only what is small, the latest first.
    """
    working = {call.path for step in steps if step.age < _WORKING_REQUESTS for call in step.calls if call.changes_file}
    superseded: set[object] = set()  # files that were seen whole since, and parts that were read again
    room = _WORKING_TOKENS
    for call in (call for step in reversed(steps) for call in reversed(step.calls)):
        part = (call.path, str(call.asked.arguments.get("offset")), str(call.asked.arguments.get("limit")))
        is_read = call.asked.name == "read"
        if call.path not in working or call.path in superseded or (is_read and part in superseded):
            continue
        if is_read:
            superseded.add(part)
        if _shows_whole_file(call):
            superseded.add(call.path)
        if call.keep or call.path in just_changed:
            call.keep = "for now"
        elif call.tokens <= room:
            call.keep = "for now"
            room -= call.tokens


def _shows_whole_file(call: Call) -> bool:
    if call.asked.name != "read":
        return call.asked.name == "write"
    arguments = call.asked.arguments
    is_truncated = isinstance(call.result.details, dict) and "truncation" in call.result.details
    return not (is_truncated or arguments.get("offset") or arguments.get("limit"))
