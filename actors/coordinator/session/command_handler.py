"""Takes a session's commands in the order they came, and does the waiting that each needs."""

import asyncio
from collections import Counter

from msgspec.structs import replace

from inspan.actors.coordinator.core import events
from inspan.actors.coordinator.core.config import changed_config, with_mode
from inspan.actors.coordinator.core.events import AbortScope, Report
from inspan.actors.coordinator.core.refusals import require_idle
from inspan.actors.coordinator.core.run_context import RunContext
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.extensions.manager import ExtensionHostManager
from inspan.actors.coordinator.session.attached_clients import AttachedClients
from inspan.actors.coordinator.session.command_dedup import CommandDeduplicator
from inspan.actors.coordinator.session.context_loader import SAME_MODEL, ContextLoader, refuse_ambiguous, refuse_unknown
from inspan.actors.coordinator.session.input_preprocessor import (
    MODE_COMMAND,
    InputPreprocessor,
    command_in,
    mode_command,
    with_reload,
)
from inspan.actors.coordinator.session.log_writer import LogWriter
from inspan.actors.coordinator.workspace.landing import LandingRequests
from inspan.actors.coordinator.workspace.placement_options import resolve_placement
from inspan.actors.coordinator.workspace.router import WorkspaceRouter, local_caller
from inspan.bus.messages import commands
from inspan.bus.messages.commands import Action, Command, Receipt
from inspan.bus.model.bundled import with_bundled
from inspan.bus.model.caller import Caller
from inspan.bus.model.config import Config
from inspan.bus.model.modes import MODES
from inspan.bus.model.records import Notified
from inspan.common.errors import InspanError

_KEEP_CALLER = (commands.AppendEntry, commands.ClearQueue, commands.Abort)  # they start no work
_ALWAYS_LOAD = (commands.SetModel, commands.Reload)
_UNSAVED = "What you sent is not saved yet; it may still go ahead then, so look before you send it again."


class CommandHandler:
    """One session's way in for commands and for `Open`.

    While no run is under way, each of them brings its own caller, and the run context is loaded again for that.
    During a run, the caller that started it stays.
    """

    def __init__(
        self,
        deps: CoordinatorDeps,
        core: SessionCore,
        *,
        log: LogWriter,
        loader: ContextLoader,
        host: ExtensionHostManager,
        router: WorkspaceRouter,
        clients: AttachedClients,
        report: Report,
    ) -> None:
        self._deps = deps
        self._core = core
        self._log = log
        self._loader = loader
        self._host = host
        self._router = router
        self._clients = clients
        self._report = report
        self._dedup = CommandDeduplicator(deps.store, core.state, report)
        self._lock = asyncio.Lock()
        self._aborts = Counter[AbortScope]()  # how many have gone ahead of waiting commands
        self.landing = LandingRequests(deps.workers, core, log, report, self._lock)

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    async def open(self, request: commands.Open) -> commands.Opened:
        """Apply the configuration and model that a frontend opens the session with."""
        core = self._core
        names_model = request.selector != SAME_MODEL
        async with self._lock:
            is_new_caller = not self._run_keeps_caller
            caller = self._caller_for(request.caller)
            before = core.state.config
            config = changed_config(core.state.config, request.change)
            config = await resolve_placement(
                self._deps, self._router, core.state, config, request.change.placement, caller
            )
            if is_new_caller or names_model or config != core.state.config:
                if core.run_context.caller and config.resources != core.state.config.resources:
                    require_idle(core.state)
                unused = not (self._clients or core.state.has_work)
                run_context = await self._loader.load(caller, request.selector, config, reload=unused)
                refuse_unknown(config, before, run_context, self._host.manifest, request.own_tools)
                refuse_ambiguous(request.change.built_in_flags, self._host.manifest)
                self._loader.apply(run_context)
            if config.placement == before.placement:  # a synced copy may have come back meanwhile
                config = replace(config, placement=core.state.config.placement)
            if request.change.mode is None:  # an extension may have set it meanwhile
                config = with_mode(config, core.state.config.mode)
            self._report(events.ConfigChosen(config, names_model))
            await self._host.send_flags(request.change.resources)
            state = core.state  # from before anything that opening sets going again
            self._report(events.WorldChanged())
        await self._log.saved_or_refused()
        run_context = core.run_context
        return commands.Opened(
            state=state,
            model=run_context.model if run_context.model.id else None,
            problem=run_context.problem,
            catalog=self._clients.catalog,
            warnings=(*map(Notified, run_context.warnings), *self._host.warnings),
        )

    async def adopt(self, caller: Caller) -> None:
        """Give the session this caller if it has none, as after a restart, and let it go on."""
        async with self._lock:
            if not self._core.run_context.caller:
                self._loader.apply(await self._loader.load(self._caller_for(caller)))
            self._report(events.WorldChanged())

    async def reload_context(self) -> None:
        """Load the run context again for the same caller, between two commands."""
        async with self._lock:
            caller = self._core.run_context.caller
            assert caller
            self._loader.apply(await self._loader.load(caller))

    async def handle(self, command: Command) -> Receipt:
        """Apply a frontend's command, and answer once that is on the disk."""
        if self._is_urgent(command.action):
            receipt = await self._apply_at_once(command)
        else:
            receipt = await self._apply_in_order(command)
        try:
            await self._log.saved_or_refused()
        except InspanError as error:
            if error.code != "unsaved":
                raise
            raise InspanError(f"{error} {_UNSAVED}", error.code) from error
        return receipt

    async def handle_from_extension(self, command_id: str, action: Action) -> Receipt:
        """Apply a command from the extension host without taking the command lock.

        The lock's holder may be waiting for this host, which would deadlock.
        """
        caller = self._core.run_context.caller or self._host.caller
        if isinstance(action, commands.SetModel):
            self._report(await self._loader.resolve_model(caller, action.selector))
        await self._load_for_mode(action, caller)
        action = await self._preprocess(command_id, action, self._core.run_context, caller)
        return self._apply(events.CommandReceived(command_id, action))

    @property
    def _run_keeps_caller(self) -> bool:
        return bool(self._core.run_context.caller and self._core.state.run)

    def _caller_for(self, offered: Caller) -> Caller:
        current = self._core.run_context.caller
        return current if current and self._run_keeps_caller else local_caller(offered, current)

    def _is_urgent(self, action: Action) -> bool:
        """Whether it waits for no other command: an answer, or an abort that has something to stop."""
        if isinstance(action, commands.Abort):
            state = self._core.state
            return bool(self._core.run_context.caller and (state.has_work or state.questions))
        return isinstance(action, commands.AnswerQuestion)

    async def _apply_at_once(self, command: Command) -> Receipt:
        await self._dedup.recall(command.after)
        if isinstance(command.action, commands.Abort) and not self._core.has_accepted(command.id):
            self._aborts[command.action.only] += 1
        return self._apply(events.CommandReceived(command.id, command.action))

    async def _apply_in_order(self, command: Command) -> Receipt:
        """Apply a command after those that came before it. An abort that overtakes it meanwhile still covers it."""
        earlier_aborts = self._aborts.copy()
        async with self._lock:
            await self._dedup.recall(command.after)
            action = await self._prepare(command)
            return self._apply(events.CommandReceived(command.id, action, frozenset(self._aborts - earlier_aborts)))

    async def _prepare(self, command: Command) -> Action:
        """Load the run context if that is due, and preprocess the action, so that the core can apply it in one go."""
        action = with_reload(command.action)
        run_context = self._core.run_context
        caller = self._caller_for(command.caller)
        reload = isinstance(action, commands.Reload) and action.reload
        if reload:
            require_idle(self._core.state)
        is_new_caller = not (self._run_keeps_caller or isinstance(action, _KEEP_CALLER))
        must_load = is_new_caller or not run_context.caller or isinstance(action, _ALWAYS_LOAD)
        if must_load:
            selector = action.selector if isinstance(action, commands.SetModel) else SAME_MODEL
            run_context = await self._loader.load(caller, selector, reload=reload)
        if self._needs_bundled(action, run_context) and not self._core.has_accepted(command.id):
            if must_load:
                self._loader.apply(run_context)
            action = await self._load_bundled_for(action, caller)
            return await self._preprocess(command.id, action, self._core.run_context, caller)
        action = await self._preprocess(command.id, action, run_context, caller)
        if must_load:
            self._loader.apply(run_context)
        return action

    def _needs_bundled(self, action: Action, run_context: RunContext) -> bool:
        """Whether it changes the mode, or is a command that the session offers without a loaded extension."""
        name, _ = command_in(action) or ("", "")
        offered = self._loader.unloaded_commands(run_context) if name else ()
        return isinstance(action, commands.SetMode) or any(command.name == name for command in offered)

    async def _load_bundled_for(self, action: Action, caller: Caller) -> Action:
        """Load the bundled extension that the action needs. `/mode` is turned into what it does."""
        name, arguments = command_in(action) or ("", "")
        if name == MODE_COMMAND.name:
            action = mode_command(arguments, self._core.state.config.mode or self._clients.catalog.default_mode)
        elif name:
            await self._load_bundled(name, caller)
        await self._load_for_mode(action, caller)
        return action

    async def _load_for_mode(self, action: Action, caller: Caller) -> None:
        """Load what enforces a mode, which has to be there before the mode is logged."""
        if isinstance(action, commands.SetMode) and action.mode and (name := MODES[action.mode].extension):
            await self._load_bundled(name, caller)

    async def _load_bundled(self, name: str, caller: Caller) -> None:
        """Give the session a bundled extension for good. That works during a run, and restarts no other extension."""

        def extended() -> Config:
            config = self._core.state.config
            return replace(config, resources=with_bundled(config.resources, name))

        if self._host.paths:
            await self._host.add_bundled(name)
        else:
            run_context = await self._loader.load(caller, config=extended())
            if run_context.problem and not (name in self._host.paths and self._host.registered):
                raise InspanError(f"{name} could not be loaded. {run_context.problem.message}")
            self._loader.apply(run_context)
        self._report(events.ConfigChosen(extended(), names_model=False))

    async def _preprocess(self, command_id: str, action: Action, run_context: RunContext, caller: Caller) -> Action:
        if self._core.has_accepted(command_id):
            return action
        preprocessor = InputPreprocessor(
            self._deps, self._core.state, run_context, caller, log=self._log, host=self._host, router=self._router
        )
        return await preprocessor.preprocess(action)

    def _apply(self, command: events.CommandReceived) -> Receipt:
        if self._log.problem and not isinstance(command.action, commands.Abort):
            raise self._log.problem
        receipt = self._report(command)
        assert receipt
        return receipt
