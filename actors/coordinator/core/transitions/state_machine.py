"""One session's state, and the verbs that the core's transitions are written in."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.coordinator.core.effects import Answer, AskModel, Effect, Failed, RefreshCache, Stop, Timer
from inspan.actors.coordinator.core.events import World
from inspan.actors.coordinator.core.redaction import masked
from inspan.actors.coordinator.core.run_context import ActiveTools, RunContext, active_tools
from inspan.bus.model.conversation import CustomMessage, Message, ModelMessage, ThinkingLevel, Usage
from inspan.bus.model.entries import ContextEditEntry, CustomMessageEntry, KnownEntry, MessageEntry, UsageEntry
from inspan.bus.model.models import ModelRef
from inspan.bus.model.placement import ExecutorStatus
from inspan.bus.model.records import Added, Fact, Notified, Record
from inspan.bus.model.state import Run, SessionState
from inspan.common.ids import iso_time, long_entry_id, short_entry_id
from inspan.common.lru import LruCache
from inspan.store.projections.branch import Branch
from inspan.store.projections.fold import fold

STOP_GRACE_MS = 2000
_REMEMBERED_COMMANDS = 10_000


class CachedPrompt(Struct, frozen=True):
    """The latest model request, which the provider has cached."""

    request: AskModel
    model: ModelRef
    thinking: ThinkingLevel
    history: Sequence[ModelMessage]  # the branch's list, which is replaced when anything but its end changes
    tokens: int
    asked_at: int
    used_at: int  # when it was last read or written
    cost_ceiling: float | None  # the session's cost at which the limit of its run is reached
    refreshes: int = 0
    given_up: bool = False


class SessionMachine:
    """The mutable state behind a `SessionCore`: the fold of the log, what is not logged, and the effects wanted."""

    def __init__(self, state: SessionState, branch: Branch, load_id: str) -> None:
        self.state = state
        self.branch = branch
        self.load_id = load_id
        self.run_context = RunContext()
        self.world = World(state.updated)
        self.leased_in_step = False  # so `world` describes an earlier lease
        self.answers: dict[Effect[Any], Any] = {}
        self.wanted: dict[Effect[Any], None] = {}
        self.accepted: LruCache[str, None] = LruCache(_REMEMBERED_COMMANDS)  # their ids, so that a repeat does nothing
        self.records: list[Record] = []  # logged, and not yet given to the shell
        self.cached_prompt: CachedPrompt | None = None
        self.refresh: RefreshCache | None = None  # under way
        self._active_tools: tuple[object, ActiveTools] | None = None

    @property
    def run(self) -> Run:
        assert self.state.run
        return self.state.run

    @property
    def executor(self) -> str | None:
        """The executor that can take a call now. One that has just granted a lease can."""
        return self.state.lease.worker if self.leased_in_step and self.state.lease else self.world.executor

    @property
    def lease_status(self) -> ExecutorStatus:
        return "here" if self.leased_in_step else self.world.lease_status

    @property
    def active_tools(self) -> ActiveTools:
        compacted = self.branch.compaction is not None
        basis = (self.run_context, self.state.config, self.state.registrations, compacted, self.branch.is_pruned)
        if not self._active_tools or self._active_tools[0] != basis:
            self._active_tools = basis, active_tools(*basis)
        return self._active_tools[1]

    def log(self, fact: Fact) -> None:
        if isinstance(fact, Notified) and fact.level != "draft":  # it may quote a server's or a command's error
            fact = masked(fact, self.run_context.secrets)
        record = Record(self.state.seq + 1, self.world.now, fact)
        self.state = fold(self.state, record)
        self.records.append(record)

    def take_records(self) -> list[Record]:
        records = self.records
        self.records = []
        return records

    @property
    def next_entry_id(self) -> str:
        seq = self.state.seq + 1
        if self.state.has_foreign_ids:
            return long_entry_id(self.state.id, seq, self.state.updated)
        return short_entry_id(self.state.id, seq)

    def append_entry(self, entry: KnownEntry) -> None:
        """Log an entry as the new leaf, filling in its id, parent and time."""
        entry = replace(entry, id=self.next_entry_id, parent_id=self.state.leaf, timestamp=iso_time(self.world.now))
        self.log(Added.of(entry))
        self.branch.add(entry)

    def append_message(self, message: Message) -> None:
        if isinstance(message, CustomMessage):
            entry = CustomMessageEntry(
                message.custom_type, message.content, message.display, message.details, message.view
            )
            self.append_entry(entry)
        else:
            self.append_entry(MessageEntry(message))

    def drop_last_reply(self) -> None:
        """Take the latest reply out of the model's context. It stays in the log."""
        self.append_entry(ContextEditEntry(self.branch.last_reply_id, None))

    def count_usage(self, kind: str, usage: Usage | None, model: ModelRef | None = None) -> None:
        """Log the cost of a request that no other entry will carry. The model is the session's unless one is given."""
        model = model or self.run_context.model.ref
        if usage and (usage.context_tokens or usage.cost.total):
            self.append_entry(UsageEntry(kind, model.provider, model.id, usage))

    def new_work_id(self) -> str:
        return f"{self.load_id}.{self.state.seq + 1}"

    def began_since_load(self, work: str) -> bool:
        """Whether `new_work_id` made this id. False for work that was begun before a restart."""
        return work.startswith(self.load_id)

    def request_effect(self, effect: Effect[Answer]) -> Answer | Failed | None:
        """Want the effect, which starts it if it is new. Returns its answer, or None until there is one."""
        self.wanted[effect] = None
        return self.answers.get(effect)

    def request_stoppable(self, effect: Effect[Answer], stopped_at: int) -> Answer | Failed | None:
        """Like `request_effect`. Once stopped, the work gets a moment to hand in what it has, and is then given up."""
        answer = self.request_effect(effect)
        if answer is None and stopped_at:
            self.request_effect(Stop(effect.work))
            if self.wait_until(stopped_at + STOP_GRACE_MS):
                return Failed("It did not answer the request to stop.", lost=True)
        return answer

    def wait_until(self, time: int) -> bool:
        """Want a timer, unless the time has come. Returns whether it has."""
        if self.world.now < time:
            self.request_effect(Timer("", time))
        return self.world.now >= time

    def forget_unwanted_answers(self) -> None:
        if self.answers:
            self.answers = {effect: answer for effect, answer in self.answers.items() if effect in self.wanted}
