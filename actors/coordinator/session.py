"""One open session: the core, its journal and its errands, and whose environment it runs in."""

import asyncio
import logging
import os
from collections.abc import Callable

from msgspec.structs import replace

from inspan.actors.coordinator import core
from inspan.actors.coordinator.audience import Audience
from inspan.actors.coordinator.context import Context
from inspan.actors.coordinator.core import commands, loop
from inspan.actors.coordinator.core.effects import RunCall, RunUserShell
from inspan.actors.coordinator.core.kit import Kit, unknown_tools
from inspan.actors.coordinator.core.machine import Machine, World
from inspan.actors.coordinator.errands import Errands
from inspan.actors.coordinator.journal import Journal
from inspan.actors.coordinator.outfit import outfit, with_images_fitted
from inspan.bus import commands as asked
from inspan.bus.caller import Caller
from inspan.bus.entries import LabelEntry
from inspan.bus.errors import InspanError
from inspan.bus.queries import Hold, ReadEntry
from inspan.bus.records import Configured, JobEnded, Lent, Record, Settled, Warned
from inspan.bus.state import Run, SessionState
from inspan.store.branch import Branch
from inspan.store.ids import now_ms

_ABSENT_TICKS = 3  # a tick is a second
_UNLOAD_TICKS = 30
_NO_CALLER = "It needs your environment and keys again, which are never saved; open the session to go on."
_NO_WISH = asked.Wish()
log = logging.getLogger(__name__)


class Session:
    def __init__(
        self,
        context: Context,
        state: SessionState,
        branch: Branch,
        audience: Audience,
        copy: list[Record] | None,
        on_refused: Callable[[], None],
    ) -> None:
        life = os.urandom(5).hex()
        self.id, self.audience, self.machine = state.id, audience, Machine(state, branch, life)
        self.journal = Journal(context.store, state.id, context.epoch, life, copy, on_refused)
        self.errands = Errands(context, self.machine, self.journal, self.step)
        self.caller: Caller | None = None  # until there is one, nothing moves
        self._context = context
        self._turnstile = asyncio.Lock()  # commands take effect in the order they came
        self._alone_since: Run | None = None
        self._alone_ticks = self._unused_ticks = 0
        self._absent_lenders: dict[str, int] = {}
        self._closed = False

    @property
    def waiting(self) -> str | None:
        if problem := self.journal.problem:
            return str(problem)
        if not self.machine.state.busy:
            return None
        if not self.caller:
            return _NO_CALLER
        absent = [role for role in ("gateway", "executor") if not self._context.workers.available(role)]
        return f"It is waiting for the fleet's {' and '.join(absent)}." if absent else None

    def step(self, *, sync: bool = False) -> None:
        if self._closed:
            return
        machine = self._look()
        if self.caller:
            try:
                core.advance(machine)
            except Exception as error:
                log.exception("session %s is paused", self.id)
                core.halt(machine, f"Internal error ({type(error).__name__}); `inspan logs` has the details.")
        records, machine.records = machine.records, []
        begun = (effect for effect in machine.wanted if effect not in self.errands.tasks)
        sync = sync or any(isinstance(e, RunUserShell) or (isinstance(e, RunCall) and e.durable) for e in begun)
        self.journal.write(records, sync=sync or any(isinstance(r.fact, Settled | JobEnded) for r in records))
        self.errands.reconcile()

    async def open(self, request: asked.Open) -> asked.Opened:
        async with self._turnstile:
            machine, caller = self.machine, self._caller_for(request.caller)
            config = commands.changed(machine.state.config, request.change)
            changes = config != machine.state.config or request.wish != _NO_WISH
            if changes or caller is not self.caller:
                kit = await self._outfit(caller, request.wish, replace(machine.state, config=config))
                if config.tools != machine.state.config.tools and kit.surveyed.tools:
                    _refuse_unknown(
                        unknown_tools(config.tools, [*(t.name for t in kit.surveyed.tools), *request.lends])
                    )
                self._equip(caller, kit)
            if config != self._look().state.config:
                machine.log(Configured(config))
            if request.wish != _NO_WISH or not (machine.state.model or machine.kit.problem):
                loop.record_choices(machine)
            state = machine.state  # from before anything that opening sets going again
            self.step(sync=changes and not state.blank)
        await self._saved()
        return asked.Opened(state, machine.kit.model if machine.kit.model.id else None, machine.kit.problem)

    async def adopt(self, caller: Caller) -> None:
        """Gives a session that has no caller this one."""
        async with self._turnstile:
            if not self.caller:
                self._equip(caller, await self._outfit(caller))
            self.step()

    async def obey(self, command: asked.Command) -> asked.Receipt:
        if isinstance(command.action, asked.Abort) and self.caller and self.machine.state.busy:
            receipt = self._apply(command.id, command.action)  # stopping waits for nothing
        else:
            async with self._turnstile:
                receipt = self._apply(command.id, await self._prepared(command))
        await self._saved()
        return receipt

    def lend(self, lent: Lent) -> None:
        before = next((old for old in self.machine.state.lenders if old.lender == lent.lender), Lent(lent.lender))
        if lent != before:
            self._look().log(lent)

    def end_unwatched(self) -> None:
        """What a script started ends with its last frontend."""
        machine = self._look()
        if self.caller and not self.audience.attached and not (machine.state.run and machine.state.run.detached):
            if machine.state.run:
                commands.abort(machine)
            if not all(shell.stopped_at for shell in machine.state.shells):
                commands.abort(machine, "shell")
        self.step()

    def tick(self) -> bool:
        """Says whether the session is still in use."""
        state, attached = self.machine.state, self.audience.attached
        absent = (lent.lender for lent in state.lenders if lent.lender not in attached)
        self._absent_lenders = {lender: self._absent_lenders.get(lender, 0) + 1 for lender in absent}
        self._alone_ticks = 0 if attached or not self.caller else self._alone_ticks + 1
        if withdrawn := [lender for lender, ticks in self._absent_lenders.items() if ticks > _ABSENT_TICKS]:
            for lender in withdrawn:
                self.lend(Lent(lender))
        if withdrawn or (state.busy and self._alone_ticks > _ABSENT_TICKS):
            self.end_unwatched()
        self.audience.tell(self.waiting)
        used = attached or state.busy or self.errands.tasks or self._turnstile.locked() or not self.journal.is_empty
        self._unused_ticks = 0 if used else self._unused_ticks + 1
        return self._unused_ticks <= (_ABSENT_TICKS if state.header.ephemeral else _UNLOAD_TICKS)

    def hold(self) -> None:
        self._context.store.send(Hold(self.id, self.caller))

    def close(self) -> None:
        self._closed = True
        self.errands.close()
        self.journal.abandon(self.journal.problem or InspanError("The session changed meanwhile.", "stale"))

    def _look(self) -> Machine:
        """Brings the core's view of the world up to date."""
        run = self.machine.state.run
        self._alone_since = None if self.audience.attached else self._alone_since or run
        self.machine.world = World(now_ms(), self._context.workers.executor_for(self.id), self._alone_since)
        return self.machine

    def _caller_for(self, offered: Caller) -> Caller:
        return self.caller if self.caller and self.machine.state.run else offered

    async def _prepared(self, command: asked.Command) -> asked.Action:
        """Does all the waiting that a command needs, so that the core can then obey it in one go."""
        action, kit, caller = command.action, self.machine.kit, self._caller_for(command.caller)
        if isinstance(action, asked.Note) and isinstance(action.entry, LabelEntry):
            await self.journal.saved()
            await self._context.store.ask(ReadEntry(self.id, action.entry.target_id))
        starts = not isinstance(action, asked.Note | asked.ClearQueue | asked.Abort) and caller is not self.caller
        if renewed := starts or not self.caller or isinstance(action, asked.Choose | asked.Refresh):
            kit = await self._outfit(caller, action.wish if isinstance(action, asked.Choose) else _NO_WISH)
        if isinstance(action, asked.Submit):
            action = await with_images_fitted(self._context.workers, kit, action)
        if renewed:
            self._equip(caller, kit)
        return action

    def _apply(self, command: str, action: asked.Action) -> asked.Receipt:
        if self._closed or (self.journal.problem and not isinstance(action, asked.Abort)):
            assert self.journal.problem
            raise self.journal.problem
        before, self._unused_ticks, self._alone_ticks = self.machine.state.seq, 0, 0
        try:
            disposition = commands.obey(self._look(), command, action)
            return asked.Receipt(self.machine.state.seq, disposition)
        finally:
            self.step(sync=self.machine.state.seq > before)

    async def _saved(self) -> None:
        """A full disk is reported at once. What was asked is kept, and saved when there is room."""
        saved = self.journal.saved()
        while not (await asyncio.wait([saved], timeout=0.5))[0]:
            if self.journal.problem:
                saved.cancel()
                raise self.journal.problem
        saved.result()

    async def _outfit(self, caller: Caller, wish: asked.Wish = _NO_WISH, state: SessionState | None = None) -> Kit:
        context, machine = self._context, self.machine
        return await outfit(context.home, context.workers, state or machine.state, machine.kit, caller, wish)

    def _equip(self, caller: Caller, kit: Kit) -> None:
        machine = self._look()
        for warning in kit.surveyed.warnings:
            if warning not in machine.kit.surveyed.warnings:
                machine.log(Warned(warning))
        self.caller = self.errands.caller = caller.bound_to(kit.model.provider)
        machine.kit = kit
        self.hold()


def _refuse_unknown(names: list[str]) -> None:
    if names:
        raise InspanError(f"There is no tool called {', '.join(names)}; `inspan --help` lists the built-in ones.")
