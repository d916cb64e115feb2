"""Where a session's time went, turn by turn, worked out from its records."""

from collections.abc import Iterable

from msgspec import Struct

from inspan.bus.model import records as facts
from inspan.bus.model.conversation import AssistantMessage, ToolResultMessage
from inspan.bus.model.entries import MessageEntry
from inspan.bus.model.records import Record


class TurnTiming(Struct, rename="camel"):
    """Where one turn's time went, in milliseconds. It lasts until the next; a run's first starts at its prompt."""

    at: int
    model: int = 0
    tools: int = 0
    waiting: int = 0  # for a retry, a summary or the end of a sleep
    harness: int = 0  # all the rest
    calls: list[str] = []

    @property
    def total(self) -> int:
        return self.model + self.tools + self.waiting + self.harness


def trace(records: Iterable[Record]) -> list[TurnTiming]:
    turns: list[TurnTiming] = []
    turn = None
    asked = False  # whether this turn has made its model request
    spending = "harness"  # the field of the turn that the time since the last record goes to
    since = 0
    in_calls = 0  # the time that this turn's tools measured themselves
    for record in records:
        if turn:
            setattr(turn, spending, getattr(turn, spending) + max(0, record.at - since))
        since = record.at
        match record.fact:
            case facts.RunStarted() | facts.TurnStarted() if asked or not turn:
                turn = TurnTiming(record.at)
                turns.append(turn)
                asked = False
                spending = "harness"
                in_calls = 0
            case facts.ModelAsked():
                asked = True
                spending = "model"
            case facts.CallDispatched() | facts.CheckStarted():
                spending = "tools"
            case facts.RetryScheduled() | facts.JobStarted() | facts.TimerStarted():
                spending = "waiting"
            case facts.AgentStarted() | facts.JobEnded() | facts.CheckFinished():
                spending = "harness"
            case facts.Added(entry=MessageEntry(AssistantMessage() as reply)) if turn:
                spending = "harness"
                _keep(turn, "model", reply.duration_ms)
            case facts.Added(entry=MessageEntry(ToolResultMessage() as result)) if turn:
                turn.calls.append(result.tool_name)
                in_calls += result.duration_ms or 0
            case facts.TurnEnded() if turn:
                spending = "harness"
                _keep(turn, "tools", in_calls)
            case facts.Settled():
                turn = None
                asked = False
    return turns


def _keep(turn: TurnTiming, kind: str, measured: int | None) -> None:
    """Keeps only the time that the worker measured under `kind`. The rest was the harness's."""
    if measured is not None and (extra := getattr(turn, kind) - measured) > 0:
        setattr(turn, kind, measured)
        turn.harness += extra
