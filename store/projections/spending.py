"""The projection from a session's entries to what each request cost, and why it missed the provider's cache.

A miss is what a request paid to send again of the prompt before it. Providers do not say why they missed, so the cause
is read from the entries between the two requests.
"""

from collections.abc import Iterable

from msgspec import Struct

from inspan.bus.messages.store_admin import CacheMiss, MissCause, Purpose, Spending
from inspan.bus.model.conversation import AssistantMessage, SystemMessage, Usage
from inspan.bus.model.entries import (
    CACHE_WARM,
    BranchSummaryEntry,
    CompactionEntry,
    ContextEditEntry,
    Entry,
    MessageEntry,
    ThinkingLevelEntry,
    UsageEntry,
    reply_in,
    usage_of,
)
from inspan.store.projections.messages import entry_time

_SHORTEST_LIFETIME_MS = 5 * 60 * 1000  # of any provider's cache
_ROUNDING_TOKENS = 2048  # providers cache in blocks, and nothing under a minimum size
# Of several changes, the one that reaches furthest back into the prompt explains the miss.
_BY_REACH: tuple[MissCause, ...] = (
    "compaction",
    "pruning",
    "tools",
    "instructions",
    "thinking",
    "context_edit",
    "branch",
)


class SpendingTracker(Struct):
    """Reads one session's entries in the order they were added. Its fields are all that it remembers."""

    last_entry: str | None = None
    model: str = "unknown"  # of the last reply
    cached_tokens: int = 0  # of the last prompt, less what was pruned since
    cached_at: int = 0  # when a request or a refresh last used it
    model_caches: bool = False  # the model has reported a read or a write
    read_rate: float = 0  # dollars for a token, as last billed
    pruned_tokens: int = 0  # that would otherwise be in the context
    changes: set[MissCause] = set()  # since the last reply

    def add(self, entry: Entry) -> Spending | None:
        """What the entry cost, if anything."""
        self._note_changes(entry)
        usage = usage_of(entry)
        if not usage or not (usage.prompt_tokens or usage.output or usage.cost.total):
            return None
        if reply := reply_in(entry):
            return self._reply(reply, entry_time(entry))
        if isinstance(entry, UsageEntry):
            return self._other_request(entry)
        # A summary names no model: it was made by the one that last replied.
        purpose: Purpose = "summary" if isinstance(entry, CompactionEntry | BranchSummaryEntry) else "extension"
        return Spending(entry_time(entry), self.model, usage, purpose)

    def _note_changes(self, entry: Entry) -> None:
        if entry.parent_id != self.last_entry:
            self.changes.add("branch")
            self.pruned_tokens = 0
        self.last_entry = entry.id
        match entry:
            case CompactionEntry():
                self.changes.add("compaction")
                self.pruned_tokens = 0
            case ContextEditEntry() if entry.pruned:
                self.changes.add("pruning")
                self.pruned_tokens += entry.pruned.tokens
                self.cached_tokens -= entry.pruned.tokens
            case ContextEditEntry() if entry.target_id != entry.parent_id:  # the latest entry is not cached yet
                self.changes.add("context_edit")
            case ThinkingLevelEntry():
                self.changes.add("thinking")
            case MessageEntry(message=SystemMessage() as patch):
                self.changes.add("tools" if patch.tools_added or patch.tools_removed else "instructions")

    def _other_request(self, entry: UsageEntry) -> Spending:
        at = entry_time(entry)
        model = f"{entry.provider}/{entry.model}"
        if entry.kind == CACHE_WARM:
            self.cached_at = at
            return Spending(at, model, entry.usage, "refresh", saved=self.pruned_tokens * self.read_rate)
        if entry.kind in ("compaction", "branch_summary"):
            return Spending(at, model, entry.usage, "summary")
        return Spending(at, model, entry.usage, "child" if entry.kind == "child" else "extension")

    def _reply(self, reply: AssistantMessage, at: int) -> Spending:
        usage = reply.usage
        model = f"{reply.provider}/{reply.model}"
        if not usage.prompt_tokens:  # some providers count the prompt only at the end of a whole reply
            return Spending(at, model, usage)
        used_cache = bool(usage.cache_read or usage.cache_write)
        self.model_caches = used_cache or (self.model_caches and model == self.model)
        if usage.cache_read:
            self.read_rate = usage.cost.cache_read / usage.cache_read
        miss = self._miss(reply, model, at)
        spending = Spending(at, model, usage, miss=miss, saved=self._saved(usage, miss))
        self.model = model
        self.cached_tokens = usage.prompt_tokens
        self.cached_at = reply.timestamp
        self.changes.clear()
        return spending

    def _miss(self, reply: AssistantMessage, model: str, at: int) -> CacheMiss | None:
        usage = reply.usage
        tokens = min(self.cached_tokens, usage.prompt_tokens) - usage.cache_read
        if tokens <= _ROUNDING_TOKENS or not self.model_caches:
            return None
        idle_ms = max(0, reply.timestamp - self.cached_at)
        cause = self._cause(model, idle_ms, found_any=usage.cache_read > 0)
        return CacheMiss(at, cause, tokens, tokens * _uncached_rate(usage), idle_ms)

    def _cause(self, model: str, idle_ms: int, *, found_any: bool) -> MissCause:
        if model != self.model:
            return "model"
        change = next((cause for cause in _BY_REACH if cause in self.changes), None)
        # A change to a cache that is still there leaves the start of the prompt to be read.
        if idle_ms > _SHORTEST_LIFETIME_MS and not (change and found_any):
            return "pause"
        return change or "unknown"

    def _saved(self, usage: Usage, miss: CacheMiss | None) -> float:
        """What the pruned tokens would have added to this request, less what writing the cache again cost."""
        if miss and miss.cause == "pruning":
            return (self.pruned_tokens + miss.tokens) * self.read_rate - miss.cost
        would_be_read = usage.cache_read and not miss
        return self.pruned_tokens * (self.read_rate if would_be_read else _uncached_rate(usage))


def spending_of(entries: Iterable[Entry]) -> list[Spending]:
    """What each request of a session cost, from all of its entries in the order they were added."""
    tracker = SpendingTracker()
    return [spending for entry in entries if (spending := tracker.add(entry))]


def _uncached_rate(usage: Usage) -> float:
    """The dollars that a request paid for each token of its prompt that it did not read from the cache."""
    return (usage.cost.input + usage.cost.cache_write) / (usage.input + usage.cache_write or 1)
