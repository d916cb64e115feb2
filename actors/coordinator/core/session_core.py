"""The core as the shell sees it: one method that takes events, and properties to read."""

from collections.abc import Collection
from typing import Any, assert_never

from msgspec import Struct

from inspan.actors.coordinator.core import events
from inspan.actors.coordinator.core.effects import Effect, must_be_logged_first
from inspan.actors.coordinator.core.events import Event, World
from inspan.actors.coordinator.core.run_context import ActiveTools, RunContext
from inspan.actors.coordinator.core.transitions import (
    cache_warming,
    commands,
    compaction,
    cost_limit,
    environment,
    extension_commands,
    landing,
    loop,
    navigation,
    placement,
    setup,
    user_shell,
    waits,
)
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.messages.commands import Receipt
from inspan.bus.model.records import BackgroundSummaryEnded, Created, JobEnded, Record, Settled
from inspan.bus.model.state import SessionState
from inspan.common.errors import internal_error_message
from inspan.store.projections.branch import Branch
from inspan.store.projections.fold import fold

_PARTS = (
    compaction.advance,
    navigation.advance,
    user_shell.advance,
    extension_commands.advance,
    waits.advance,
    placement.advance,
    loop.advance,
    cache_warming.advance,
)


class Step(Struct, frozen=True):
    """What came of one event. The effects that are wanted now are in `SessionCore.wanted`."""

    records: list[Record]
    sync: bool  # they must reach the disk at once
    receipt: Receipt | None = None  # for a command
    refusal: Exception | None = None  # why the event was not applied, for whoever caused it
    bug: Exception | None = None  # it made the session halt


class SessionCore:
    """One session's state machine. `handle` is the only way to change it."""

    def __init__(self, state: SessionState, branch: Branch, load_id: str) -> None:
        """`load_id` is new each time a session is loaded, so work ids never repeat, even if records were lost."""
        self._machine = SessionMachine(state, branch, load_id)

    @classmethod
    def create(cls, header: Created, now: int, load_id: str) -> "SessionCore":
        """A new session. Its header comes with the first step, so one that is refused at once is never saved."""
        first = Record(1, now, header)
        core = cls(fold(None, first), Branch(), load_id)
        core._machine.records.append(first)
        return core

    def handle(self, event: Event, world: World) -> Step:
        """Apply the event, and then log all that follows from it."""
        machine = self._machine
        machine.world = world
        machine.leased_in_step = False
        before = machine.state
        wanted_before = machine.wanted
        receipt = refusal = bug = None
        try:
            receipt = _apply(machine, event)
        except Exception as error:
            refusal = error
        sync = machine.state is not before and _is_acknowledged(event, before)
        if machine.run_context.caller and not world.loading_extensions and not isinstance(event, events.SetupEvent):
            try:
                _advance(machine)
            except Exception as error:
                bug = error
                _halt(machine, internal_error_message(error))
            machine.forget_unwanted_answers()
        records = machine.take_records()
        sync = (
            sync
            or any(isinstance(record.fact, Settled | JobEnded) for record in records)
            or any(must_be_logged_first(effect) and effect not in wanted_before for effect in machine.wanted)
        )
        return Step(records, sync, receipt, refusal, bug)

    @property
    def load_id(self) -> str:
        return self._machine.load_id

    @property
    def state(self) -> SessionState:
        return self._machine.state

    @property
    def branch(self) -> Branch:
        return self._machine.branch

    @property
    def run_context(self) -> RunContext:
        return self._machine.run_context

    @property
    def active_tools(self) -> ActiveTools:
        return self._machine.active_tools

    @property
    def wanted(self) -> Collection[Effect[Any]]:
        """The effects that the session is waiting for, in the order in which to start them."""
        return self._machine.wanted

    @property
    def budget(self) -> float | None:
        """The dollars that the run may still spend, if there is a limit."""
        return cost_limit.budget(self._machine)

    def has_accepted(self, command_id: str) -> bool:
        return command_id in self._machine.accepted

    def has_described(self, folder: str) -> bool:
        """Whether the model has been told about the environment of this folder."""
        return environment.is_described(self._machine, folder)


def _apply(machine: SessionMachine, event: Event) -> Receipt | None:
    match event:
        case events.WorldChanged():
            pass
        case events.EffectFinished():
            if event.effect in machine.wanted:
                machine.answers[event.effect] = event.answer
        case events.CommandReceived():
            disposition = commands.apply(machine, event)
            return Receipt(machine.state.seq, disposition)
        case events.LandingFinished():
            landing.record(machine, event)
        case events.FrontendsLeft():
            commands.abort_if_unattended(machine)
        case events.SummaryProgressed():
            compaction.log_progress(machine, event)
        case events.QuestionAsked():
            extension_commands.ask(machine, event.question)
        case events.ExtensionHostCrashed():
            extension_commands.log_crash(machine, event)
        case events.ContextLoaded():
            setup.use_context(machine, event.run_context)
        case events.ModelResolved():
            setup.use_model(machine, event)
        case events.SecretsAdded():
            setup.add_secrets(machine, event.secrets)
        case events.ConfigChosen():
            setup.configure(machine, event)
        case events.RegistrationChanged():
            setup.register(machine, event.registered)
        case events.ParentAttached():
            placement.share_parents_copy(machine, event.lease)
        case events.CommandsRecalled():
            for command_id in event.ids:
                machine.accepted[command_id] = None
        case _:
            assert_never(event)
    return None


def _is_acknowledged(event: Event, before: SessionState) -> bool:
    """Whether someone is told that what the event logged is safe. A session that was never used has nothing to lose."""
    return isinstance(event, events.AwaitedEvent) or (isinstance(event, events.ConfigChosen) and not before.blank)


def _advance(machine: SessionMachine) -> None:
    """Go on until nothing more can be logged. What the last pass wanted is left in `machine.wanted`."""
    seq = -1
    while machine.state.seq != seq:
        seq = machine.state.seq
        machine.wanted = {}
        for part in _PARTS:
            part(machine)


def _halt(machine: SessionMachine, reason: str) -> None:
    """End everything under way, for a session whose own data makes `_advance` fail."""
    state = machine.state
    machine.wanted = {}
    machine.cached_prompt = None
    machine.refresh = None
    if state.job:
        machine.log(JobEnded(state.job, error_message=reason))
    if state.background_summary and not state.background_summary.ended:
        machine.log(BackgroundSummaryEnded(None))
    extension_commands.abort(machine)
    waits.cancel(machine)
    if state.run:
        machine.log(Settled(paused=reason))
