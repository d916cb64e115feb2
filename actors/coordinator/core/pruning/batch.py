"""The context edits that take stale calls out, and the traces that they leave.

A call goes whole or stays whole: a model would imitate one with placeholder arguments. Providers sign a reply's calls
and thinking together, so a reply loses all of them or none. Where one call must stay, the others lose only their
results.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from inspan.actors.coordinator.core.pruning.selection import Call, Step
from inspan.bus.model.conversation import Text, text_of
from inspan.bus.model.entries import BatchEnd, ContextEditEntry, Pruned, Replacement
from inspan.common.text import one_line
from inspan.store.projections.messages import text_tokens
from inspan.store.projections.pruned import trace_text

_PATH_WIDTH = 120
_MAX_STRETCH = 40  # steps under one trace, so that `recall` can show the start of each call at once


class Batch(NamedTuple):
    """The edits of one batch of pruning, which are yet to be logged."""

    edits: list[ContextEditEntry]
    stable_before: str  # the first reply that a later batch may edit

    @property
    def tokens(self) -> int:
        return _tokens(self.edits)

    def entries(self, dropped_thinking: int | None) -> list[ContextEditEntry]:
        """The edits, with the end marked on the last. `dropped_thinking` is its tokens, if all thinking is to go."""
        *others, last = self.edits
        assert last.pruned
        end = BatchEnd(self.stable_before, drops_thinking=dropped_thinking is not None)
        tokens = last.pruned.tokens + (dropped_thinking or 0)
        return [*others, replace(last, pruned=replace(last.pruned, tokens=tokens, end=end))]


def batch_for(steps: Sequence[Step]) -> Batch | None:
    """The batch that prunes each call that is not kept. None if it would make the context no smaller."""
    edits: list[ContextEditEntry] = []
    for stretch in _stretches([step for step in steps if is_stale(step)]):
        removal = _removal(stretch)
        if _tokens(removal) > 0:
            edits += removal
    for step in steps:
        if not is_stale(step):
            edits += filter(None, (_masking(call) for call in step.calls if not call.keep))
    if not edits:
        return None
    waiting = (step for step in steps if any(call.keep == "for now" for call in step.calls))
    return Batch(edits, next(waiting, steps[-1]).item.entry_id)


def is_stale(step: Step) -> bool:
    return not any(call.keep for call in step.calls)


def _tokens(edits: Sequence[ContextEditEntry]) -> int:
    return sum(edit.pruned.tokens for edit in edits if edit.pruned)


def _stretches(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """The runs of steps that have nothing between them."""
    stretch: list[Step] = []
    for step in steps:
        if stretch and (stretch[-1].span.stop != step.span.start or len(stretch) == _MAX_STRETCH):
            yield stretch
            stretch = []
        stretch.append(step)
    if stretch:
        yield stretch


def _removal(stretch: Sequence[Step]) -> list[ContextEditEntry]:
    """Leaves only the replies' prose, and then one trace in place of the last result."""
    edits = []
    for step in stretch:
        prose = text_of(step.reply.content).strip()
        removed = Pruned(step.item.tokens - text_tokens(prose))
        edits.append(ContextEditEntry(step.item.entry_id, Replacement([Text(prose)]) if prose else None, removed))
        for call in step.calls:
            edits.append(ContextEditEntry(call.result_item.entry_id, None, Pruned(call.result_item.tokens)))
    last = stretch[-1].calls[-1].result_item
    trace = _described([call for step in stretch for call in step.calls])
    tokens = last.tokens - text_tokens(trace_text(trace, last.entry_id))
    edits[-1] = replace(edits[-1], pruned=Pruned(tokens, trace, first=stretch[0].item.entry_id))
    return edits


def _masking(call: Call) -> ContextEditEntry | None:
    item = call.result_item
    trace = trace_text("result", item.entry_id)
    tokens = item.tokens - text_tokens(trace)
    return ContextEditEntry(item.entry_id, Replacement(trace), Pruned(tokens)) if tokens > 0 else None


def _described(calls: Sequence[Call]) -> str:
    """The files that were changed, those that were only read, and how often each other tool was called."""
    changed = {call.path: _shown_path(call) for call in calls if call.changes_file}
    read = {call.path: _shown_path(call) for call in calls if call.path and call.path not in changed}
    others = Counter(f"{'failed ' * call.result.is_error}{call.asked.name}" for call in calls if not call.path)
    parts = [f"{verb} {', '.join(paths.values())}" for verb, paths in (("read", read), ("changed", changed)) if paths]
    parts += [f"{count} {tool}" for tool, count in others.items()]
    return f"calls: {'; '.join(parts)}"


def _shown_path(call: Call) -> str:
    return one_line(call.asked.arguments["path"], _PATH_WIDTH)
