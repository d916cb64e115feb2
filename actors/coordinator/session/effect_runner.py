"""Does what one session's core wants done. Each effect is a task, which is cancelled if the core stops wanting it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from inspan.actors.coordinator.core import effects
from inspan.actors.coordinator.core.effects import Effect, Failed
from inspan.actors.coordinator.core.events import EffectFinished, Report, SummaryProgressed
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.extensions.manager import ExtensionHostManager
from inspan.actors.coordinator.session.attached_clients import AttachedClients
from inspan.actors.coordinator.session.log_writer import LogWriter
from inspan.actors.coordinator.session.model_client import ModelClient
from inspan.actors.coordinator.session.progress_buffer import ProgressBuffer
from inspan.actors.coordinator.workers.resend import ask_again_if_gone
from inspan.actors.coordinator.workspace.router import WorkspaceRouter
from inspan.actors.coordinator.workspace.snapshots import SnapshotTracker, restore
from inspan.bus.messages.compactor import (
    SummariseBranch,
    Summarised,
    SummariseHistory,
    SummaryOptions,
    SummaryProgress,
)
from inspan.bus.messages.executor import FinishSnapshots, FitImages, Release, RunShell, RunTool
from inspan.bus.messages.extensions import RunCommand
from inspan.bus.messages.store import ReadAbandoned, Recall
from inspan.bus.messages.workers import Progress
from inspan.bus.model.caller import Caller
from inspan.bus.model.conversation import Image
from inspan.bus.model.entries import read_entry
from inspan.bus.model.registrants import EXTENSION_HOST, is_extension_host
from inspan.bus.model.tools import ToolResult
from inspan.bus.transport.sockets import Peer
from inspan.bus.transport.wire import Answer, Request
from inspan.common.errors import InspanError, internal_error_message
from inspan.common.ids import now_ms
from inspan.common.json_values import refuse_deep
from inspan.runtime.branch_reader import read_branch
from inspan.store.projections.branch import abandoned_messages
from inspan.store.projections.cut_points import abridged, summary_input_before
from inspan.store.projections.messages import estimate_tokens

if TYPE_CHECKING:
    from inspan.actors.coordinator.workspace.sync import WorkspaceSync

_LOST = ("gone", "stale")
_CLOCK_SECONDS = 10  # how often a timer reads the clock, as the loop's own stands still while a laptop sleeps
_WORKER_GONE = "the process that should have answered is gone."


class EffectRunner:
    """Keeps one task for each effect that the core wants, and reports its answer."""

    def __init__(
        self,
        deps: CoordinatorDeps,
        core: SessionCore,
        *,
        log: LogWriter,
        clients: AttachedClients,
        host: ExtensionHostManager,
        router: WorkspaceRouter,
        snapshots: SnapshotTracker,
        progress: ProgressBuffer,
        report: Report,
        reload_context: Callable[[], Awaitable[None]],
    ) -> None:
        self._deps = deps
        self._workers = deps.workers
        self._store = deps.store
        self._core = core
        self._session = core.state.id
        self._log = log
        self._host = host
        self._router = router
        self._snapshots = snapshots
        self._progress = progress
        self._report = report
        self._reload_context = reload_context
        self._model = ModelClient(deps.workers, core, clients, self._on_reply_progress)
        self._tasks: dict[Effect[Any], asyncio.Task[None]] = {}
        self._sync_warnings: set[str] = set()

    def reconcile(self) -> None:
        """Start and cancel tasks to match what the core wants. The log writer must have the core's records first."""
        wanted = self._core.wanted
        for effect in [effect for effect in self._tasks if effect not in wanted]:
            self._withdraw(effect)
        for effect in wanted:
            if effect not in self._tasks:
                self._tasks[effect] = asyncio.create_task(self._run(effect))

    def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        self._model.close()

    @property
    def _caller(self) -> Caller:
        caller = self._core.run_context.caller
        assert caller, "the core wants nothing until it has a caller"
        return caller

    def _withdraw(self, effect: Effect[Any]) -> None:
        self._tasks.pop(effect).cancel()
        self._progress.drop(effect.work)
        if isinstance(effect, effects.RunCall | effects.RunUserShell | effects.RunInvocation):
            self._log.saved(hurry=False).add_done_callback(partial(self._release, effect.worker, effect.work))

    def _release(self, worker: str, work: str, saved: asyncio.Future[None]) -> None:
        if not saved.exception():
            self._workers.tell(worker, Release((work,)))

    async def _run(self, effect: Effect[Any]) -> None:
        try:
            answer = await self._perform(effect)
        except InspanError as error:
            answer = Failed(str(error), lost=error.code in _LOST)
        except Exception as error:
            logging.getLogger(__name__).exception("an effect of session %s failed", self._session)
            answer = Failed(internal_error_message(error))
        self._report(EffectFinished(effect, answer))

    async def _perform(self, effect: Effect[Any]) -> object:
        epoch = self._deps.epoch
        match effect:
            case effects.AskModel():
                if self._log.lags:  # a reply that could not be kept would be paid for twice
                    await self._log.saved()
                self._snapshots.prewarm(self._caller)
                return await self._model.ask(effect, self._caller)
            case effects.RefreshCache():
                return await self._model.refresh(effect)
            case effects.RunCall():
                return await self._run_call(effect)
            case effects.RunUserShell(work, worker, command):
                await self._log.saved()
                workspace = self._router.workspace(self._caller)
                return await self._dispatch(worker, work, RunShell(work, epoch, worker, workspace, command))
            case effects.CallHook():
                worker = self._host.incarnation if effect.registrant == EXTENSION_HOST else effect.registrant
                return await self._dispatch(worker, effect.work, replace(effect.question, work=effect.work))
            case effects.RunInvocation(work, worker, name, arguments):
                await self._log.saved()
                await self._dispatch(worker, work, RunCommand(work, epoch, worker, name, arguments))
            case effects.Summarise():
                return await self._summarise_history(effect)
            case effects.SummariseAbandoned():
                return await self._summarise_abandoned(effect)
            case effects.FetchPath():
                await self._log.saved()
                return await read_branch(self._store, self._session, effect.leaf)
            case effects.RenewWorkspace():
                return await self._workspace_sync().renew()
            case effects.AcquireWorkspace():
                return await self._workspace_sync().acquire(effect.worker)
            case effects.TakeOverWorkspace():
                return await self._workspace_sync().take_over()
            case effects.SyncBack():
                return await self._workspace_sync().sync_back(effect.worker, self._sync_warnings)
            case effects.ReloadContext():
                await self._reload_context()
            case effects.AwaitSnapshots():
                return await self._router.ask(FinishSnapshots(self._session)) or ""
            case effects.RestoreFiles() if job := self._core.state.job:
                await self._log.saved()
                return await restore(self._store, self._router, self._core, self._caller, job)
            case effects.Stop():
                self._workers.cancel(effect.work)
            case effects.Timer():
                while (left := effect.at - now_ms()) > 0:
                    await asyncio.sleep(min(left / 1000, _CLOCK_SECONDS))
        return None

    async def _run_call(self, effect: effects.RunCall) -> ToolResult:
        core = self._core
        assert core.state.run
        call = core.state.run.calls[effect.index]
        if effect.durable or effect.worker == effects.STORE:
            await self._log.saved()
        if effect.worker == effects.STORE:
            return await self._store.ask(Recall(self._session, core.state.leaf, call.arguments))
        routed = core.active_tools.active.get(call.asked.name)
        checks_stamps = bool(routed and routed.tool.checks_stamps)
        earlier = core.state.run.calls[: effect.index] if checks_stamps else ()
        read_paths = (each.arguments.get("path") for each in earlier if each.asked.name == "read")
        workspace = self._router.workspace(self._caller)
        if call.dispatched and call.dispatched.changes:
            workspace = self._snapshots.with_snapshots(workspace)
        request = RunTool(
            effect.work,
            self._deps.epoch,
            effect.worker,
            workspace,
            name=call.asked.name,
            arguments=call.arguments,
            seen=core.branch.stamps if checks_stamps else {},
            being_read=tuple(path for path in read_paths if isinstance(path, str)),
        )
        result = await self._dispatch(effect.worker, effect.work, request)
        if routed and routed.worker and any(isinstance(block, Image) for block in result.content):
            # An executor's own tools have fitted theirs.
            fit = FitImages(result.content, core.run_context.image_limits)
            return replace(result, content=await self._workers.ask("executor", fit))
        return result

    async def _dispatch(self, worker: str, work: str, request: Request[Answer]) -> Answer:
        """Send work to this worker and no other, again on each new connection: its ledger makes repeats harmless."""

        async def connect() -> Peer:
            is_host = is_extension_host(worker)
            if peer := await (self._host.connect(worker) if is_host else self._router.await_worker(worker)):
                return peer
            raise InspanError((self._host.crash_message if is_host else None) or _WORKER_GONE, "gone")

        async def send(peer: Peer) -> Answer:
            if effects.Stop(work) in self._core.wanted:
                asyncio.get_running_loop().call_soon(self._workers.cancel, work)
            return await self._workers.assign(peer, work, request, self._progress.publish_output)

        answer = await ask_again_if_gone(connect, send)
        refuse_deep(answer, "The result")
        return answer

    async def _summarise_history(self, effect: effects.Summarise) -> Summarised:
        whole = summary_input_before(self._core.branch, effect.first_kept)
        summary_input = replace(whole, history=abridged(whole.history), prefix=abridged(whole.prefix))
        transcript_tokens = sum(map(estimate_tokens, (*summary_input.history, *summary_input.prefix)))
        cached = self._model.cached_conversation(transcript_tokens)
        request = SummariseHistory(self._summary_options(effect.work), summary_input, effect.focus, cached)
        return await self._workers.ask("compactor", request, effect.work, self._on_summary_progress)

    async def _summarise_abandoned(self, effect: effects.SummariseAbandoned) -> Summarised:
        abandoned = await self._store.ask(ReadAbandoned(self._session, self._core.state.leaf, effect.leaf))
        reserve = self._core.run_context.settings.branch_summary.reserve_tokens
        messages = abridged(abandoned_messages([read_entry(raw) for raw in abandoned]))
        request = SummariseBranch(self._summary_options(effect.work), messages, reserve, effect.focus)
        return await self._workers.ask("compactor", request, effect.work, self._on_summary_progress)

    def _summary_options(self, work: str) -> SummaryOptions:
        run_context = self._core.run_context
        threshold, _ = run_context.settings.compaction.sizes(run_context.model)
        return SummaryOptions(
            work,
            self._caller,
            run_context.model,
            run_context.thinking,
            run_context.settings.retry,
            threshold,
            overrides=run_context.overrides,
        )

    def _workspace_sync(self) -> "WorkspaceSync":
        from inspan.actors.coordinator.workspace.sync import WorkspaceSync

        return WorkspaceSync(self._deps, self._core, self._router, self._caller)

    def _on_reply_progress(self, progress: Progress) -> None:
        self._progress.publish_reply(progress)
        self._snapshots.prewarm(self._caller, progress)

    def _on_summary_progress(self, progress: SummaryProgress) -> None:
        self._report(SummaryProgressed(progress.work, progress.fact))
